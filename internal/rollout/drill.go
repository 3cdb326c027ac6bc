package rollout

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A drill tests that a board falls back to its old image by itself. A drill upgrades one node, but never confirms the new slot. Once the
// node has passed its gate, the controller requests a rollback, as it would after a failure. But the agent does not reboot the node at
// once. It waits for the board's boot deadline, a timer that reboots a node whose slot is unconfirmed. The agent reboots the node only if
// that wait times out.

var errNoNodeToDrill = errors.New("cannot run a drill, because no selected node would get a trial. " +
	"If the nodes already run the target version, pass --reinstall. " +
	"A control-plane node that changes its minor version of Kubernetes gets a trial only if its datastore can be copied")

// drillNode chooses the node for a drill: the first of the given nodes that would be upgraded with a trial. It returns that node as a list of
// one, or nil if there is no such node.
func (w World) drillNode(spec v1alpha1.OSUpgradeSpec, target releases.Release, nodes []string) []string {
	running := w.Running()
	for _, name := range nodes {
		node := w.Nodes[name]
		staysAsItIs := slices.Contains(spec.SkipNodes, name) || UpToDate(spec, node, running[name], target.Version)
		if !staysAsItIs && !w.PointOfNoReturn(node, running[name], target) {
			return []string{name}
		}
	}
	return nil
}

// withholdConfirmation sends the node of a drill back to its old image, at the point where a normal upgrade would confirm the new slot.
func withholdConfirmation(r *run, n *nodeView) transition {
	t := goBack(n, gate.Fault{Message: "the node has passed its trial, and the drill now tests whether the board's deadline (a timer on the node) reboots the node", Cause: v1alpha1.CauseSite})
	t.write.New.(*v1alpha1.OSUpgradeProgress).Spec.GoBack.AwaitDeadlineSeconds = max(int64(r.nodeTimeout().Seconds()), 1)
	return t
}

// drillWait returns how long the node's agent waits for the board's deadline to reboot the node. It returns 0 unless a drill has sent the
// node back.
func drillWait(n *nodeView) time.Duration {
	return time.Duration(cmp.Or(n.progress.Spec.GoBack, &v1alpha1.GoBack{}).AwaitDeadlineSeconds) * time.Second
}

// concludeDrill records the result of a drill, after the node is back on its old image and its pods have recovered.
func concludeDrill(n *nodeView) transition {
	report, version := n.progress.Status.Agent, n.progress.Spec.GoBack.Version
	if report.DrillPassed {
		return reportPhase(n, v1alpha1.NodeSucceeded, "the board's deadline rebooted the node back to "+version)
	}
	cause := cmp.Or(report.Message, "the agent cannot determine what rebooted the node")
	return endIn(n, v1alpha1.NodeRolledBack, v1alpha1.CauseSite, "the drill has failed: "+cause+"; the node is back on "+version)
}
