package integration

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// awaitTrial starts the upgrade "u" with a soak of one hour, and waits until node a is on trial and node b is staged.
func (r *rollout) awaitTrial(spec string) {
	r.t.Helper()
	r.start("u", "soak: 1h, "+spec)
	r.await("u", "Running a=Verifying b=Staged", "on trial", "must stay Ready for 1h")
	Equal(r.t, "the agent's state", r.progress("a").CurrentState(), v1alpha1.AgentTrial)
}

func TestTheSoakIsTwoMinutesByDefault(t *testing.T) {
	r := newReadyRollout(t, "a")
	r.plan(NewVersion).Want(0, "must stay healthy for 2m")
	r.kubectlIn(`{apiVersion: monok8s.io/v1alpha1, kind: OSUpgrade, metadata: {name: u}, spec: {action: Reboot}}`, "create", "-f", "-", "-o", "jsonpath={.spec.soak}").Want(0, "2m")
}

func TestATrialReachesItsVerdictWhateverTheOperatorDoes(t *testing.T) {
	closed := fmt.Sprintf(`"windows":[{"start":%q,"end":%q}]`, time.Now().UTC().Add(2*time.Hour).Format("15:04"), time.Now().UTC().Add(3*time.Hour).Format("15:04"))
	for name, test := range map[string]struct{ edit, end string }{
		"pause":         {`"paused":true`, "Paused a=Succeeded b=Staged"},
		"closed window": {closed, "Running a=Succeeded b=Staged"},
		"abort":         {`"abort":true`, "Aborted a=Succeeded b=Skipped"},
		"skip":          {`"skipNodes":["a"]`, "Succeeded a=Succeeded b=Succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, "a", "b")
			first := r.serve()
			r.awaitTrial("")
			r.editSpec(test.edit)
			Throughout(t, quiet, func() error { return Holds(string(r.progress("a").CurrentState()), "Trial") })
			Check(t, first.stop())
			r.serve()
			r.editSpec(`"soak":"1s"`)
			r.await("u", test.end)
			Equal(t, "the agent's state", r.progress("a").CurrentState(), v1alpha1.AgentBooted)
		})
	}
}

func TestABadImageGoesBackFromATrialThatIsCutShort(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.breaks("a")
	s := r.serve()
	r.start("u", "gate: {timeout: 1h}")
	r.await("u", "Running a=Verifying b=Staged", "cni-a is not ready")
	r.run("upgrade", "abort").Want(0)
	r.stays("u", "Running a=Verifying b=Skipped", "aborting")
	r.editSpec(`"gate":{"timeout":"1s"}`)
	r.await("u", "Aborted a=RolledBack b=Skipped", "a went back")
	Contains(t, s.log.String(), "!reconcile failed")
}

func TestAForcedUninstallSaysThatATrialFallsBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	s := r.serve()
	r.awaitTrial("")
	Check(t, s.stop())
	r.run("uninstall", "--force", "--yes").Want(0, "the new image will not be confirmed on a", "will reboot into its old image")
	if trial := r.progress("a").Spec.Trial; trial.Confirm {
		t.Fatalf("got the trial %+v, want a trial that is not confirmed", *trial)
	}
}

func TestANodeThatDoesNotWorkGoesBackEvenWithHalt(t *testing.T) {
	for want, breakNode := range map[string]func(*rollout){
		"the test pod has not succeeded on the node yet": func(r *rollout) { r.noNewPods.Store("a", true) },
		"the kubelet has not renewed its Lease":          func(r *rollout) { r.deadKubelets.Store("a", true) },
		"the agent's pod mono-system/agent-a":            func(r *rollout) { r.setPodReady(r.readyAgentPod("a"), false) },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRollout(t, "a", "b")
			breakNode(r)
			r.serve()
			r.start("u", "soak: 1s, gate: {timeout: 3s, onFailure: Halt}")
			r.await("u", "Failed a=RolledBack b=Staged", want, "the node went back to "+OldVersion)
			r.run("upgrade", "abort").Want(0)
			Eventually(t, func() error { return r.kubectl("get", "pods").Is(0, "!test-pod") })
		})
	}
}

func TestATestPodPassesTheRestrictedLevel(t *testing.T) {
	r := newRollout(t, "a")
	r.kubectl("label", "--overwrite", "namespace", namespace, component.PodSecurityLabel+"=restricted").Want(0)
	r.noNewPods.Store("a", true)
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Verifying", "seccomp is not supported")
	r.kubectl("get", "pods", "-o", "yaml").Want(0, "nodeName: a", "serviceAccountName: "+component.Reader, "!hostNetwork")
}

func TestAnImageWithAnotherVersionThanTheCatalogsGoesBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		if report.RunningVersion == NewVersion {
			report.RunningVersion = "v1.0.0"
		}
		return true
	}))
	r.serve()
	r.start("u", "")
	r.await("u", "Failed a=RolledBack b=Staged", "the node came back with v1.0.0, not "+NewVersion+"; the node went back")
}

func TestAReplicaThatFailsOnTheNewImageSendsThatNodeBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	web := r.pod("web", "b", nil)
	r.serve()
	r.start("u", "")
	Eventually(t, func() error { return r.evicted(web) })
	successor := r.replica(web, 2, "a")
	r.setPodReady(successor, false)
	r.remove(web)
	r.editSpec(`"gate":{"timeout":"3s"}`)
	Eventually(t, func() error { return r.evicted(successor) })
	r.remove(successor)
	r.await("u", "Failed a=RolledBack b=Staged", "the workloads from node b fail on the new image", "pod mono-system/web2, on node a, is not ready")
	Equal(t, "what node b was asked to do", r.progress("b").Spec.Step, v1alpha1.StepStage)
}

func TestPinnedPodsLeaveOnceTheOthersAreReadyElsewhere(t *testing.T) {
	r := newRollout(t, "a", "b")
	web, db := r.pod("web", "a", nil), r.pod("db", "a", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "a"} })
	r.serve()
	r.start("u", "")
	Eventually(t, func() error { return r.evicted(web) })
	successor := r.replica(web, 2, "b")
	r.setPodReady(successor, false)
	r.remove(web)
	r.stays("u", "Running a=Draining,cordoned b=Staged", "waiting for the evicted workloads: pod mono-system/web2, on node b, is not ready")
	Contains(t, fmt.Sprint(r.evicted(db)), "was not evicted")
	r.setPodReady(successor, true)
	Eventually(t, func() error { return r.evicted(db) })
	// Simulate a web pod that becomes unready because its database was evicted.
	r.setPodReady(successor, false)
	r.setUnschedulable(r.replica(db, 2, ""))
	r.remove(db)
	r.await("u", "Running a=Verifying b=Staged", "pod mono-system/db2 is not ready (Unschedulable)")
}

func TestAnotherNodesCordonDoesNotExcuseAPinnedReplica(t *testing.T) {
	r := newRollout(t, "0", "a", "b")
	pinned := r.pod("pinned", "a", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "a"} })
	// The test never removes this pod, so the drain of node b does not finish, and b stays cordoned.
	r.pod("slow", "b", nil)
	r.serve()
	r.start("u", "maxUnavailable: 2")
	Eventually(t, func() error { return r.evicted(pinned) })
	r.setUnschedulable(r.replica(pinned, 2, ""))
	r.remove(pinned)
	r.editSpec(`"gate":{"timeout":"3s"}`)
	r.await("u", "Failed 0=Succeeded a=RolledBack b=Staged", "pod mono-system/pinned2 is not ready (Unschedulable)")
}

func TestAPodThatDisappearsFailsTheGateUnlessItsOwnerWasEdited(t *testing.T) {
	r := newRollout(t, "a")
	labels := map[string]string{"app": "cni"}
	daemons := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "cni"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}},
	}}
	Check(t, r.Create(t.Context(), daemons))
	pod := r.pod("cni", "a", func(pod *corev1.Pod) {
		pod.Labels["pod-template-generation"] = "1"
		pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].UID = "DaemonSet", daemons.UID
	})
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned")
	r.remove(pod)
	r.faults.Clear()
	r.stays("u", "Running a=Verifying", "the pod of daemonset mono-system/cni has disappeared")
	r.kubectl("set", "image", "daemonset/cni", "c=other").Want(0)
	r.await("u", "Succeeded a=Succeeded")
}

func TestANodeThatFallsIllAfterItHasPassedHaltsTheRollout(t *testing.T) {
	r := newRollout(t, "a", "b")
	agent := r.readyAgentPod("a")
	r.serve()
	r.start("u", "canary: 1")
	r.await("u", "Paused a=Succeeded b=Staged")
	r.setPodReady(agent, false)
	r.run("upgrade", "resume").Want(0)
	r.stays("u", "Running a=Succeeded b=Staged", "waiting for node a to recover", "the agent's pod mono-system/agent-a is not ready")
	r.editSpec(`"gate":{"timeout":"1s"}`)
	r.await("u", "Failed a=Failed b=Staged", "that image is the likely cause")

	r.editSpec(`"gate":{"timeout":"10m"}`)
	r.setPodReady(agent, true)
	r.run("upgrade", "retry").Want(0)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

func TestAControllerThatFailsOnTheNewImageSendsThatNodeBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	controller := func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Controller) }
	r.pod("old", "b", controller)
	r.serve()
	r.start("u", "gate: {timeout: 1h}")
	r.await("u", "Running a=Succeeded b=Draining,cordoned", "waiting for the controller to move")
	// r.pod creates a pod that is ready. Make the pod unready before adding the controller's labels, so that the rollout never sees it as a
	// ready controller pod.
	successor := r.pod("new", "a", nil)
	r.setPodReady(successor, false)
	Check(t, Edit(t.Context(), r.Client, successor, func() { controller(successor) }))
	r.editSpec(`"gate":{"timeout":"2s"}`)
	r.await("u", "Failed a=RolledBack b=Staged", "the controller's pod mono-system/new, on node a, is not ready")
}

func TestThePlanAndTheCanarySayWhatIsNotTested(t *testing.T) {
	r := newReadyRollout(t, "a", "b", "master")
	r.setPodReady(r.static("crashing", "a"), false)
	r.pod("web", "b", nil)
	Check(t, r.agents.Boot(t.Context(), "b", Boot{ID: "2", Version: OldVersion, Previous: "v1.34.0"}))
	r.plan(NewVersion, "--paused").Want(0, "Watches:  replicaset mono-system/web\n", "Ignores:  replicaset mono-system/crashing (already failing before the rollout)",
		"so you can no longer roll back to that image on b (previous image: v1.34.0). A pause does not prevent this", "!point of no return")
	r.plan("v1.35.0").Want(0, "point of no return on master")
	r.run("upgrade", "start", "--help").Want(0, "a rollback would boot")

	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "canary: 1, maxUnavailable: 3")
	r.stays("u", "Running a=Rebooting,cordoned b=Pending master=Pending")
	r.faults.Clear()
	r.await("u", "Paused a=Succeeded b=Staged master=Staged", "these workloads have not run on the new image yet: replicaset mono-system/web")
}

func TestDeletingTheNodeThatFailedDoesNotLetTheImageSpread(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.noNewPods.Store("a", true)
	r.serve()
	r.start("u", "gate: {timeout: 1s}")
	r.await("u", "Failed a=RolledBack b=Staged")
	r.kubectl("delete", "node", "a").Want(0)
	r.stays("u", "Failed a=RolledBack b=Staged")
	r.editSpec(`"gate":{"timeout":"10m"}`)
	r.run("upgrade", "skip", "--node=a").Want(0)
	r.await("u", "Succeeded a=Skipped b=Succeeded")
}

func TestAJobThatHangsAfterTheRebootSendsTheNodeBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.cronJob("smoke")
	r.serve()
	r.start("u", "afterNode: smoke, gate: {skip: true, timeout: 1s}")
	r.await("u", "Failed a=RolledBack b=Staged", "has not completed", "the node went back to "+OldVersion)
}

func TestANodeThatFallsBackByItselfTakesTheOthersOnTrialBack(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	r.serve()
	r.start("u", "canary: 1, maxUnavailable: 2")
	r.await("u", "Paused a=Succeeded b=Staged c=Staged")
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.editSpec(`"soak":"1h","canary":0`)
	r.await("u", "Running a=Succeeded b=Rebooting,cordoned c=Verifying")
	r.faults.Store("b", fault(func(report *v1alpha1.AgentStatus) bool { report.RunningVersion = OldVersion; return true }))
	r.await("u", "Failed a=Succeeded b=RolledBack c=RolledBack")
}
