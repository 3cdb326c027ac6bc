package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestAnAdminsCordonStays(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.kubectl("cordon", "a").Want(0)
	r.kubectl("annotate", "node", "b", "network=theirs").Want(0)
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded a=Succeeded,cordoned b=Succeeded")
	r.kubectl("wait", "--for=condition=Succeeded", "osupgrade/u").Want(0)
	r.kubectl("get", "osupgrades").Want(0, "PHASE", NewVersion, "2 of 2 nodes upgraded")
	Eventually(t, func() error {
		return r.kubectl("get", "events", "-n", "default").Is(0, "NodeSucceeded", "2 of 2 nodes")
	})
	Eventually(t, func() error {
		return r.kubectl("get", "osupgrades,osupgradeprogresses,nodes", "-o", "yaml").Is(0, "network: theirs", "!finalizers", "!cordoned-by")
	})
	r.kubectl("get", "osupgrades,osupgradeprogresses", "-o", "jsonpath={..status}").Want(0, "!secret")
	r.writesNothing(func() { r.stays("u", "Succeeded a=Succeeded,cordoned b=Succeeded") })
}

func TestOnlyProgressObjectsLoseTheirFieldOwners(t *testing.T) {
	r := newRollout(t, "a")
	r.kubectl("annotate", "node", "a", "network=theirs").Want(0)
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded a=Succeeded")
	r.kubectl("get", "osupgradeprogresses", "--show-managed-fields", "-o", "yaml").Want(0, "nodeName: a", "!managedFields")
	r.kubectl("get", "osupgrades,nodes", "--show-managed-fields", "-o", "yaml").Want(0, "f:catalog", "f:network")
}

func TestTheControlPlaneGoesFirstAndAloneToANewMinorVersion(t *testing.T) {
	r := newRollout(t, "a", "b", "master1", "master2")
	for _, node := range []string{"master1", "a", "b"} {
		r.faults.Store(node, stopsBefore(v1alpha1.AgentBooted))
	}
	r.lead()
	r.startTo("u", "v1.35.0", "maxUnavailable: 50%, allowSkew: true")
	r.stays("u", "Running a=Staged b=Staged master1=Rebooting,cordoned master2=Staged")
	r.run("upgrade", "status").Want(0, "only one control-plane node may be unavailable at a time", "control-plane node master1 must finish first")
	Equal(t, "the trial of a control-plane node that changes its minor version", r.progress("master1").Spec.Trial, nil)
	r.faults.Delete("master1")
	r.await("u", "Running a=Rebooting,cordoned b=Rebooting,cordoned master1=Succeeded master2=Succeeded")
}

func TestAWorkerGoesFirstAndAloneWithinAMinorVersion(t *testing.T) {
	r := newRollout(t, "master", "x", "y", "z")
	for _, node := range []string{"x", "y", "z"} {
		r.faults.Store(node, stopsBefore(v1alpha1.AgentBooted))
	}
	r.lead()
	r.start("u", "maxUnavailable: 3")
	r.stays("u", "Running master=Staged x=Rebooting,cordoned y=Staged z=Staged")
	r.run("upgrade", "status").Want(0, "node x is the first to try the image, and must pass before any other node reboots", "worker x must finish first")
	r.faults.Delete("x")
	r.stays("u", "Running master=Staged x=Succeeded y=Rebooting,cordoned z=Rebooting,cordoned")
}

func TestOverlappingUpgradesQueue(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.watchBudget()
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.start("first", "")
	r.start("second", "reinstall: true")
	r.serve()
	r.stays("second", "Queued b=,cordoned", "waiting for upgrade first")
	r.faults.Clear()
	r.await("second", "Succeeded a=Succeeded b=Succeeded")
}

func TestADeletedNodeIsSkipped(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentRebooting))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned b=Staged")
	r.kubectl("delete", "node", "a").Want(0)
	r.await("u", "Succeeded a=Skipped b=Succeeded")
}

func TestAnImageThatNeverBootsCostsOneNode(t *testing.T) {
	r := newRollout(t, "a", "b", "c", "d", "e")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged b=Staged c=Pending d=Pending e=Pending")
	r.run("upgrade", "resume").Want(0)
	r.await("u", "Running a=Rebooting,cordoned b=Staged c=Pending d=Pending e=Pending", "has not come back")
	r.editSpec(`"nodeTimeout":"1s"`)
	r.stays("u", "Failed a=Failed,cordoned b=Staged c=Pending d=Pending e=Pending", "halted by node a", "timed out")

	r.start("next", "")
	r.await("next", "Queued a=,cordoned", "waiting for upgrade u")
	r.run("uninstall").Want(2, "rollout u is halted", "--force")
	r.run("upgrade", "abort", "next").Want(0)
	r.run("upgrade", "abort").Want(0, "osupgrade/u")
	r.await("u", "Aborted a=Failed b=Skipped c=Skipped d=Skipped e=Skipped")
}

func TestANodeThatIsRetriedWhileDownIsStagedOnceItIsBack(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned b=Staged c=Pending", "has not come back")
	r.setReady("a", corev1.ConditionUnknown)
	r.editSpec(`"nodeTimeout":"1s"`)
	r.await("u", "Failed a=Failed,cordoned b=Staged c=Pending")
	r.editSpec(`"nodeTimeout":"30m"`)

	r.run("upgrade", "retry").Want(0)
	r.await("u", "Running a=Pending,cordoned b=Staged c=Staged")
	r.faults.Clear()
	r.setReady("a", corev1.ConditionTrue)
	r.await("u", "Succeeded a=Succeeded b=Succeeded c=Succeeded")
}

func TestANotReadyNodeUsesUpTheBudget(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	r.watchBudget()
	r.setReady("a", corev1.ConditionUnknown)
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Pending b=Staged c=Staged", "node a is NotReady", "upgrade skip --node a")
	r.editSpec(`"maxUnavailable":2`)
	r.await("u", "Running a=Pending b=Succeeded c=Succeeded", "node a is NotReady")
	r.run("upgrade", "skip", "--node=typo").Want(2, `node "typo" is not part of upgrade u`)
	r.run("upgrade", "skip", "--node=a").Want(0)
	r.await("u", "Succeeded a=Skipped b=Succeeded c=Succeeded")
}

func TestTheAgentsWordAloneIsNoSuccess(t *testing.T) {
	r := newRollout(t, "a-silent", "b")
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a-silent=Verifying,cordoned b=Staged", "kubelet has not reported")
	node, bootID := Node("a-silent"), r.progress("a-silent").Status.Agent.BootID
	Check(t, EditStatus(t.Context(), r.Client, node, func() { node.Status.NodeInfo.BootID = bootID }))
	r.await("u", "Succeeded a-silent=Succeeded b=Succeeded")
}

func TestTheLongestNodeNamesWork(t *testing.T) {
	long := strings.Repeat("n.", 126)
	r := newRollout(t, long+"a", long+"b")
	r.serve()
	name := strings.Repeat("u", 63)
	r.start(name, "")
	r.await(name, fmt.Sprintf("Succeeded %sa=Succeeded %[1]sb=Succeeded", long))
}

func TestAWindowThatClosesLetsTheActiveNodeFinish(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	window := func(from, to time.Duration) string {
		now := time.Now().UTC()
		return fmt.Sprintf(`[{"start":%q,"end":%q}]`, now.Add(from).Format("15:04"), now.Add(to).Format("15:04"))
	}
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "windows: "+window(-time.Hour, time.Hour))
	r.await("u", "Running a=Succeeded b=Rebooting,cordoned c=Staged")
	r.editSpec(`"windows":` + window(2*time.Hour, 3*time.Hour))
	r.faults.Clear()
	r.stays("u", "Running a=Succeeded b=Succeeded c=Staged", "the next window opens")
}

func TestAFallbackHaltsUntilARetry(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool { report.RunningVersion = OldVersion; return true }))
	r.serve()
	r.start("u", "")
	r.stays("u", "Failed a=RolledBack b=Staged", "came back with "+OldVersion)
	r.run("upgrade", "status").Want(1, "RolledBack", "upgrade retry")
	r.run("upgrade", "resume").Want(2, "halted")
	r.kubectl("patch", "osupgradeprogress", r.progress("a").Name, "--type=merge", "-p", `{"spec":{"attempt":2}}`).Want(1, "undrained")

	r.faults.Store("a", stopsBefore(v1alpha1.AgentStaged))
	r.run("upgrade", "retry").Want(0, "will retry a")
	r.stays("u", "Running a=Staging b=Staged")
	r.faults.Clear()
	r.run("upgrade", "status", "--watch").Want(0, "2 of 2 nodes upgraded")
	Equal(t, "attempt", r.progress("a").Spec.Attempt, 2)
}

func TestAFailedDownloadCordonsNothing(t *testing.T) {
	r := newRollout(t, "a")
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		report.State, report.Message = v1alpha1.AgentFailed, "HTTP 404\x1b[2J"
		return true
	}))
	r.serve()
	r.start("u", "")
	r.await("u", "Failed a=Failed", "HTTP 404")
	r.run("upgrade", "status").Want(1, `HTTP 404\x1b`, "!\x1b")
	Contains(t, strings.Join(r.proxy.Writes(), "\n"), "!/nodes/")
}

func TestNodesThatHaveTheVersionAreLeftAlone(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.serve()
	r.createUpgrade("u", fmt.Sprintf("version: %s, catalog: {inline: %q}", OldVersion[1:], strings.ReplaceAll(catalog, NewVersion, OldVersion))).Want(0)
	r.await("u", "Succeeded a=Skipped b=Skipped")
	Equal(t, "step", r.progress("a").Spec.Step, "")
}

func TestAnUnplannedRebootWhileStagedIsNoOutcome(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "paused: true, soak: 1s")
	r.await("u", "Paused a=Staged")
	node := Node("a")
	Check(t, EditStatus(t.Context(), r.Client, node, func() { node.Status.NodeInfo.BootID = "after-a-power-cut" }))
	r.run("upgrade", "resume").Want(0)
	r.stays("u", "Running a=Staging", "has rebooted, and its agent has not answered since")
	r.boot("a", OldVersion)
	r.await("u", "Succeeded a=Succeeded")
}

func TestForcedUninstallNeedsNoController(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentRebooting))
	s := r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned b=Staged")
	Check(t, s.stop())
	r.run("uninstall", "--force", "--yes").Want(0)
	Equal(t, "step", r.progress("a").Spec.Step, v1alpha1.StepStage)
	r.kubectl("get", "osupgrades,osupgradeprogresses,nodes", "-o", "yaml").Want(0, "abort: true", "!finalizers", "!unschedulable", "!cordoned-by")
}
