package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestANodeThatWasPutBackByHandIsUpgradedAgain(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("first", "")
	r.await("first", "Succeeded a=Succeeded")
	r.start("same", "")
	r.await("same", "Succeeded a=Skipped")
	r.boot("a", OldVersion)
	r.start("again", "")
	r.await("again", "Succeeded a=Succeeded")
}

func TestADowngradeThatShowsOnlyAfterTheStartIsRefusedBeforeTheCordon(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.startTo("u", NewVersion+"+k3s1", "paused: true")
	r.await("u", "Paused a=Staged")
	r.boot("a", NewVersion+"+k3s2")
	r.editSpec(`"paused":false`)
	r.await("u", "Failed a=Failed", "is a downgrade")
	Contains(t, strings.Join(r.proxy.Writes(), "\n"), "!/nodes/")
}

func TestANodeThatIsPutBackInMidRolloutHaltsIt(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Succeeded b=Rebooting,cordoned")
	node := Node("a")
	Check(t, EditStatus(t.Context(), r.Client, node, func() { node.Status.NodeInfo.BootID = "its agent is not up yet" }))
	r.faults.Clear()
	r.stays("u", "Running a=Succeeded b=Succeeded", "node a has rebooted since it reached the target version")
	// The empty version simulates a boot hook that does not answer.
	r.boot("a", "")
	r.stays("u", "Running a=Succeeded b=Succeeded", "node a has rebooted since it reached the target version")
	r.boot("a", OldVersion)
	r.await("u", "Failed a=Failed b=Succeeded", "now runs "+OldVersion)
	r.run("upgrade", "retry").Want(0)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

func TestAHooksVersionIsComparedWhole(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("suffixed", "")
	r.await("suffixed", "Succeeded a=Succeeded")
	r.startTo("patched", NewVersion+"+sec1", "")
	r.await("patched", "Succeeded a=Succeeded")
	r.start("plain", "allowDowngrade: true")
	r.await("plain", "Succeeded a=Succeeded")
}

func TestBuildSuffixesHaveAnOrder(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	r.serve()
	r.startTo("ninth", NewVersion+"+k3s9", "")
	r.await("ninth", "Succeeded a=Succeeded")
	r.plan(NewVersion+"+k3s8").Want(2, "is a downgrade", "--allow-downgrade")
	r.plan(NewVersion+"+k3s10").Want(0, "+k3s9 -> "+NewVersion+"+k3s10")
}

func TestTheSameVersionWithAnotherChecksumIsPointedOut(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	Check(t, r.agents.Boot(t.Context(), "a", Boot{ID: "second", Version: NewVersion, Checksum: Checksum([]byte("another build"))}))
	r.plan(NewVersion).Want(0, "already, but from an image with another checksum", "already runs on a, but from an image with another checksum: pass --reinstall")
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded a=Skipped", "already runs on a, but from an image with another checksum", "--reinstall")
	r.run("upgrade", "status").Want(0, "but from an image with another checksum")
	r.start("anew", "reinstall: true")
	r.await("anew", "Succeeded a=Succeeded")
	r.plan(NewVersion).Want(0, "already", "!checksum")
}

// aheadOfServer boots the nodes into the API server's version, and returns a version that is one minor version newer.
func (r *rollout) aheadOfServer(nodes ...string) string {
	r.t.Helper()
	server := utilversion.MustParseGeneric(Must(r.Typed.Discovery().ServerVersion())(r.t).GitVersion)
	for _, name := range nodes {
		r.readyAgentPod(name)
		r.boot(name, "v"+server.String())
		node := Node(name)
		Check(r.t, EditStatus(r.t.Context(), r.Client, node, func() { node.Status.NodeInfo.KubeletVersion = "v" + server.String() }))
	}
	return fmt.Sprintf("v1.%d.3", server.Minor()+1)
}

func TestNoNodeGetsAheadOfAnAPIServerThatIsNoNode(t *testing.T) {
	r := newRollout(t, "a", "etcd")
	target := r.aheadOfServer("a", "etcd")
	r.plan(target).Want(2, "ahead of the API server", "--allow-skew")
	r.plan(target, "--skip-node=a").Want(2, "ahead of the API server")
	r.plan(target, "--allow-skew").Want(0)
	r.serve()
	r.startTo("u", target, "")
	r.await("u", "Failed", "ahead of the API server")
	r.editSpec(`"allowSkew":true`)
	r.await("u", "Succeeded a=Succeeded etcd=Succeeded")
}

func TestWorkersWaitForAnAPIServerThatItsNodesImageLeftBehind(t *testing.T) {
	r := newRollout(t, "a", "master")
	target := r.aheadOfServer("a", "master")
	r.serve()
	r.startTo("u", target, "")
	r.stays("u", "Running a=Staged master=Succeeded", "ahead of the API server")
}

func TestANodeThatIsDownIsNotTakenToRunTheVersion(t *testing.T) {
	r := newRollout(t, "a")
	r.setReady("a", corev1.ConditionUnknown)
	r.serve()
	r.startTo("u", OldVersion, "")
	r.stays("u", "Running a=Pending", "node a is NotReady")
	r.setReady("a", corev1.ConditionTrue)
	r.await("u", "Succeeded a=Skipped")
}
