package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func (c *cluster) evicted(pod *corev1.Pod) error {
	Check(c.t, c.Get(c.t.Context(), client.ObjectKeyFromObject(pod), pod))
	if pod.DeletionTimestamp == nil {
		return errors.New("pod " + pod.Name + " was not evicted")
	}
	return nil
}

func TestADrainEvictsEachPodOnceAndNeverOurs(t *testing.T) {
	r := newRollout(t, "a", "b")
	tolerant := func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	web, stubborn := r.pod("web", "a", nil), r.pod("stubborn", "a", tolerant)
	ours := r.pod("ours", "a", func(pod *corev1.Pod) { pod.Labels, pod.OwnerReferences = component.Labels(component.Shell), nil })
	r.serve()
	r.start("u", "")
	Eventually(t, func() error { return errors.Join(r.evicted(web), r.evicted(stubborn)) })
	r.remove(stubborn)
	back := r.pod("stubborn", "a", tolerant)
	r.stays("u", "Running a=Draining,cordoned b=Staged", "waiting for pod mono-system/web to stop")
	// A sibling whose binding was already under way when the cordon came is evicted all the same.
	late := r.pod("late", "", func(pod *corev1.Pod) { pod.OwnerReferences = web.OwnerReferences })
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: late.Name}, Target: corev1.ObjectReference{Name: "a"}}
	Check(t, r.Typed.CoreV1().Pods(namespace).Bind(t.Context(), binding, metav1.CreateOptions{}))
	Eventually(t, func() error { return r.evicted(late) })
	r.remove(late)
	Check(t, EditStatus(t.Context(), r.Client, web, func() { web.Status.Phase = corev1.PodFailed }))
	r.stays("u", "Running a=Draining,cordoned b=Staged", "waiting for pod mono-system/web to stop")
	r.remove(web)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	if r.evicted(back) == nil || r.evicted(ours) == nil {
		t.Error("a pod that came back, or one of ours, was evicted")
	}
}

func TestOneNodeIsNotDrained(t *testing.T) {
	r := newRollout(t, "master")
	bare := r.pod("bare", "master", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded master=Succeeded")
	if r.evicted(bare) == nil {
		t.Error("the pod was evicted")
	}
}

func TestAPodThatMayNotBeEvictedKeepsTheCordonOff(t *testing.T) {
	r := newRollout(t, "a", "b")
	bare := r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Staged b=Staged", "mono-system/bare", "drain.force")
	r.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"spec":{"drain":{"force":true}}}`).Want(0)
	Eventually(t, func() error { return r.evicted(bare) })
}

func TestADisruptionBudgetIsNamedAndHolds(t *testing.T) {
	r := newRollout(t, "a", "b")
	web := r.pod("web", "a", nil)
	r.kubectl("create", "pdb", "strict", "--selector=app=web", "--min-available=1").Want(0)
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged", "mono-system/web", "budget strict")
	r.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"spec":{"drain":{"timeout":"1s"}}}`).Want(0)
	r.await("u", "Failed a=Failed b=Staged", "not drained within 1s", "budget strict")
	if r.evicted(web) == nil {
		t.Error("the pod was evicted")
	}
}
