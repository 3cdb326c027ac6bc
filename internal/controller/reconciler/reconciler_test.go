//go:build !unit

package reconciler

import (
	"fmt"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestMain(m *testing.M) { Main(m) }

func newReconciler(t *testing.T) (*Reconciler, *ControlPlane) {
	c := Borrow(t)
	Install(t, c.Client, component.Controller)
	return New(c.Client, cache.New(c.Client), component.DefaultNamespace, slog.New(slog.DiscardHandler)), c
}

func TestAWriteThatLosesARaceChangesNothingAndIsNotAnnounced(t *testing.T) {
	r, c := newReconciler(t)
	var announced int
	r.StatusWritten = func(client.Object) { announced++ }
	u := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "u"}, Spec: v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionReboot}}
	Check(t, c.Create(t.Context(), u))
	writePhase := func(phase v1alpha1.UpgradePhase) {
		changed := u.DeepCopy()
		changed.Status.Phase = phase
		Check(t, r.write(t.Context(), rollout.Write{Old: u, New: changed, Status: true}))
	}
	writePhase(v1alpha1.UpgradeRunning)
	// This second write conflicts with the first, because u still has the original resourceVersion.
	writePhase(v1alpha1.UpgradeFailed)

	Check(t, c.Get(t.Context(), client.ObjectKeyFromObject(u), u))
	Equal(t, "the phase", u.Status.Phase, v1alpha1.UpgradeRunning)
	Equal(t, "announcements", announced, 1)
	var events corev1.EventList
	Check(t, c.List(t.Context(), &events, client.MatchingFields{"involvedObject.uid": string(u.UID)}))
	Equal(t, "events", len(events.Items), 1)
	Equal(t, "the event's reason", events.Items[0].Reason, "Running")
}

func TestANodesPodsAreListedThroughEveryPage(t *testing.T) {
	r, c := newReconciler(t)
	const onNode = podsPerPage + 5
	for i := range onNode + 3 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: component.DefaultNamespace, Name: fmt.Sprint("pod-", i)}}
		pod.Spec = corev1.PodSpec{NodeName: "a", ServiceAccountName: component.Reader, Containers: []corev1.Container{{Name: "c", Image: "app"}}}
		if i >= onNode {
			pod.Spec.NodeName = "b"
		}
		Check(t, c.Create(t.Context(), pod))
	}
	query, lists := gate.Query{Node: "a"}, gate.Lists{}
	Check(t, r.listPods(t.Context(), []gate.Query{query}, lists))
	Equal(t, "pods on node a", len(lists[query]), onNode)
}

func TestATestPodsProblemIsNamed(t *testing.T) {
	for want, status := range map[string]corev1.ContainerStatus{
		"no route to the API server": {State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Reason: "Error", Message: "no route to the API server\n"}}},
		"OOMKilled":                  {LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}}},
		"seccomp is not supported":   {State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: "seccomp is not supported"}}},
		"":                           {State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}}
		Equal(t, "the problem", testPodState(pod).Problem, want)
	}
}
