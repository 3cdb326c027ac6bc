package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// static creates the mirror pod of a static pod, which a drain does not evict.
func (c *cluster) static(name, node string) *corev1.Pod {
	return c.pod(name, node, func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: name} })
}

func (c *cluster) setPodReady(pod *corev1.Pod, ready bool) {
	Check(c.t, EditStatus(c.t.Context(), c.Client, pod, func() {
		pod.Status.Conditions[0].Status = map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	}))
}

func (c *cluster) setUnschedulable(pod *corev1.Pod) {
	Check(c.t, EditStatus(c.t.Context(), c.Client, pod, func() {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionFalse},
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}
	}))
}

// replica creates a ready pod with the same owner and labels as the given pod.
func (c *cluster) replica(of *corev1.Pod, n int, node string) *corev1.Pod {
	return c.pod(fmt.Sprint(of.Name, n), node, func(pod *corev1.Pod) { pod.OwnerReferences, pod.Labels = of.OwnerReferences, of.Labels })
}

// breaks creates a pod that is ready only while its node runs the old version.
func (r *rollout) breaks(node string) *corev1.Pod {
	pod := r.static("cni-"+node, node)
	r.faults.Store(node, fault(func(report *v1alpha1.AgentStatus) bool {
		if report.State == v1alpha1.AgentBooted {
			r.setPodReady(pod.DeepCopy(), report.RunningVersion == OldVersion)
		}
		return true
	}))
	return pod
}

const quickGate = "gate: {timeout: 3s}"

func TestAnImageThatBreaksAPodGoesBackAndReachesNoOtherNode(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.breaks("a")
	r.serve()
	r.start("u", quickGate)
	r.stays("u", "Failed a=RolledBack b=Staged", "after 3s, pod mono-system/cni-a is not ready; the node went back to "+OldVersion)
	r.run("nodes").Want(0, "!"+NewVersion)

	r.faults.Delete("a")
	r.editSpec(`"gate":{"timeout":"1h"}`)
	r.run("upgrade", "retry").Want(0)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

func TestAFailedGateOnlyHaltsWhereGoingBackIsNotSafe(t *testing.T) {
	for name, test := range map[string]struct {
		node, version, spec, why string
	}{
		"on request":       {node: "a", version: NewVersion, spec: "gate: {timeout: 3s, onFailure: Halt}"},
		"etcd and a minor": {node: "etcd", version: "v1.35.0", spec: quickGate + ", allowSkew: true", why: "never rolled back automatically to another minor version"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, test.node)
			pod := r.breaks(test.node)
			r.serve()
			r.startTo("u", test.version, test.spec)
			r.await("u", "Failed "+test.node+"=Failed", "cni-"+test.node+" is not ready", test.why)

			// A retry must not bypass the gate. The long timeout keeps the node in Verifying until the test has seen that phase.
			r.editSpec(`"gate":{"timeout":"1h"}`)
			r.run("upgrade", "retry").Want(0)
			r.await("u", "Running "+test.node+"=Verifying")
			r.editSpec(`"gate":{"timeout":"3s"}`)
			r.await("u", "Failed "+test.node+"=Failed", "is not ready")
			r.setPodReady(pod, true)
			r.run("upgrade", "retry").Want(0)
			r.await("u", "Succeeded "+test.node+"=Succeeded")
		})
	}
}

func TestTheGateDoesNotCryWolf(t *testing.T) {
	r := newRollout(t, "a", "b")
	revision := func(hash string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Labels["controller-revision-hash"], pod.Labels["stays"] = hash, "true"
		}
	}
	r.setPodReady(r.static("broken", "a"), false)
	job := r.pod("job", "a", func(pod *corev1.Pod) { pod.Spec.RestartPolicy, pod.Labels["stays"] = corev1.RestartPolicyNever, "true" })
	redeployed, deleted := r.pod("db-0", "a", revision("1")), r.static("deleted", "a")
	grown, shrunk, homeless := r.pod("grown", "a", nil), r.pod("shrunk", "a", nil), r.pod("homeless", "a", nil)
	replica := r.replica
	r.serve()
	r.start("u", "skipNodes: [b], drain: {podSelector: {matchExpressions: [{key: stays, operator: DoesNotExist}]}}")
	Eventually(t, func() error { return r.evicted(homeless) })
	if r.evicted(redeployed) == nil {
		t.Fatalf("pod %s was evicted at %v, want it to stay, because it is outside drain.podSelector", redeployed.Name, redeployed.DeletionTimestamp)
	}

	r.setPodReady(job, false)
	r.remove(deleted)
	r.remove(redeployed)
	r.setPodReady(r.pod("db-0", "a", revision("2")), false)
	replica(grown, 1, "b")
	r.setPodReady(replica(grown, 2, "a"), false)
	waiting := replica(homeless, 1, "")
	r.setUnschedulable(waiting)
	for _, pod := range []*corev1.Pod{grown, shrunk, homeless} {
		Eventually(t, func() error { return r.evicted(pod) })
		r.remove(pod)
	}
	r.await("u", "Running a=Verifying b=Skipped", "pod mono-system/homeless1 is not ready")
	Check(t, r.Typed.CoreV1().Pods(namespace).Bind(t.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: waiting.Name}, Target: corev1.ObjectReference{Name: "a"}}, metav1.CreateOptions{}))
	r.setPodReady(waiting, true)
	r.await("u", "Succeeded a=Succeeded b=Skipped")
}

func TestAReplicaThatFailsElsewhereHaltsAndBlamesNoNode(t *testing.T) {
	r := newRollout(t, "a", "b")
	web := r.pod("web", "a", nil)
	r.serve()
	r.start("u", quickGate)
	Eventually(t, func() error { return r.evicted(web) })
	r.setPodReady(r.pod("web2", "b", func(pod *corev1.Pod) { pod.OwnerReferences = web.OwnerReferences }), false)
	r.remove(web)
	r.await("u", "Failed a=Failed b=Staged", "pod mono-system/web2, on node b, is not ready; the drained node was not rebooted")
}

func TestAStatusFromBeforeTheRebootPassesNoGate(t *testing.T) {
	r := newRollout(t, "a")
	pod := r.static("cni", "a")
	run := func(id string) {
		Check(t, EditStatus(t.Context(), r.Client, pod, func() {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", ContainerID: "containerd://" + id, Ready: true}}
		}))
	}
	run("before")
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Verifying", "pod mono-system/cni is not ready")
	run("after")
	r.await("u", "Succeeded a=Succeeded")
}

func TestAPodThatComesBackAsAnotherIsStillWatched(t *testing.T) {
	for name, kind := range map[string]string{"replaced after a shutdown": "ReplicaSet", "refused by the kubelet": "DaemonSet"} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, "a")
			owned := func(pod *corev1.Pod) {
				pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name, pod.OwnerReferences[0].UID = kind, "app", "app"
			}
			first := r.pod("first", "a", owned)
			r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
			r.serve()
			r.start("u", "reinstall: true, gate: {timeout: 3s, onFailure: Halt}")
			r.await("u", "Running a=Rebooting,cordoned")
			Check(t, EditStatus(t.Context(), r.Client, first, func() { first.Status.Phase = corev1.PodFailed }))
			if kind == "ReplicaSet" {
				r.setPodReady(r.pod("second", "a", owned), false)
			}
			r.faults.Delete("a")
			r.await("u", "Failed a=Failed", "is not ready")

			r.editSpec(`"gate":{"timeout":"1h"}`)
			r.run("upgrade", "retry").Want(0)
			r.await("u", "Running a=Verifying")
			Equal(t, "what the retry asks of the agent", r.progress("a").Spec.Step, "")
		})
	}
}
