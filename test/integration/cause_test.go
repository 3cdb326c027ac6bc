package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

func TestEveryViewGivesTheCauseAndTheNextTry(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	hook := r.newWebhook()
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool { report.RunningVersion = OldVersion; return true }))
	publisher.Publish(catalog)
	r.follow(publisher, "--interval=1h").Want(0)
	r.serveWith(controller.Options{NotifyDir: hook.secretDir})
	r.await("default-1", "Failed a=RolledBack")

	hook.await(t, "started:default-1 wentBack:default-1:a")
	wentBack := hook.events()[1]
	Contains(t, wentBack["text"], "Cause: Unknown.", "The next try is at")
	r.run("upgrade", "status").Want(1, "Cause: Unknown", "next try: ", "the policy tries again by itself")
	r.run("upgrade", "status", "-o=json").Want(1, `"cause": "Unknown"`, fmt.Sprintf(`"nextTryAt": %q`, wentBack["nextTryAt"]))
	Equal(t, "the cause in the progress object", r.progress("a").Status.Cause, v1alpha1.CauseUnknown)
}

func TestTheTestPodIsAdmittedUnderALimitRange(t *testing.T) {
	for name, limits := range map[string]string{
		"a minimum":         `{type: Container, min: {memory: 4Mi, cpu: 10m}}`,
		"a large minimum":   `{type: Container, min: {memory: 256Mi}, default: {cpu: "1", memory: 1Gi}}`,
		"a maximum per pod": `{type: Pod, max: {memory: 32Mi, cpu: 500m}}`,
		"a ratio":           `{type: Container, maxLimitRequestRatio: {memory: "2", cpu: "4"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, "a")
			r.kubectlIn("{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: ["+limits+"]}}", "create", "--validate=false", "-f", "-").Want(0)
			t.Cleanup(func() { r.kubectl("delete", "limitrange/l").Want(0) })
			r.serve()
			r.start("u", "")
			r.await("u", "Succeeded a=Succeeded")
		})
	}
}

func TestAFullQuotaDisturbsNoNodeAndHoldsUpNoRollback(t *testing.T) {
	r := newReadyRollout(t, "a")
	r.serve()
	r.start("good", "")
	r.await("good", "Succeeded a=Succeeded")
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "full"}}
	r.kubectl("create", "quota", "full", "--hard=pods=0").Want(0)
	Check(t, EditStatus(t.Context(), r.Client, quota, func() { quota.Status.Hard, quota.Status.Used = quota.Spec.Hard, quota.Spec.Hard }))

	r.startTo("u", "v1.34.99", quickGate)
	r.await("u", "Failed a=Failed", "exceeded quota", "the node was not disturbed")
	r.run("upgrade", "status", "u").Want(1, "Cause: Site")
	r.run("upgrade", "abort", "u").Want(0)
	r.await("u", "Aborted a=Failed")

	Check(t, r.agents.Boot(t.Context(), "a", Boot{ID: "again", Version: NewVersion, Previous: OldVersion}))
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.createUpgrade("back", "action: Rollback").Want(0)
	r.await("back", "Running a=Rebooting,cordoned")
}

func TestAFailedTrialQuotesThePodsLastWarning(t *testing.T) {
	r := newRollout(t, "a")
	pod := r.breaks("a")
	Check(t, r.Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: "warning"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedCreatePodSandBox", Message: "no CNI plugin was found", LastTimestamp: metav1.Now(),
	}))
	r.serve()
	r.start("u", quickGate)
	r.await("u", "Failed a=RolledBack", "the pod's last warning", "no CNI plugin was found")
	r.run("upgrade", "status").Want(1, "Cause: Image")
}

func TestANodeThatHasLostOurImageSaysSo(t *testing.T) {
	r := newRollout(t, "a")
	agent := r.readyAgentPod("a")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned")
	node := Node("a")
	Check(t, EditStatus(t.Context(), r.Client, node, func() { node.Status.NodeInfo.BootID = "wiped" }))
	Check(t, r.Get(t.Context(), client.ObjectKeyFromObject(agent), agent))
	Check(t, EditStatus(t.Context(), r.Client, agent, func() {
		agent.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: component.Agent, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	}))
	r.await("u", "Running a=Rebooting,cordoned", "its container image is gone", "crio-wipe.service")
	r.editSpec(`"nodeTimeout":"1s"`)
	r.await("u", "Failed a=Failed,cordoned")
	r.run("upgrade", "status").Want(1, "Cause: Site", "image load a", "!ower")
}
