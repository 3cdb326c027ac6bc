package rollout

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// MigratesData reports whether a release changes the minor version of a node's API server or etcd, after which the old version may be unable
// to read the cluster's data. A hook that replaces only the kubelet changes neither.
func MigratesData(node *corev1.Node, running Running, target releases.Release) bool {
	return HoldsData(node, running) && releases.ChangesMinor(running.Installed, target)
}

// HoldsData reports whether what a rollout replaces on a node may include an API server or etcd.
func HoldsData(node *corev1.Node, running Running) bool {
	return ControlPlane(node) && running.Program() != v1alpha1.ProgramKubelet
}

// PointOfNoReturn reports whether an upgrade gives a node no trial, because nothing could undo it. The agent then confirms the new slot once
// the node is Ready and has passed the boot hook's health check.
func (w World) PointOfNoReturn(node *corev1.Node, running Running, target releases.Release) bool {
	return MigratesData(node, running, target) && !w.CopiesDatastore(node, running)
}

// CopiesDatastore reports whether a node's datastore is copied before an upgrade's trial. That takes the cluster's only server, because
// etcd's members cannot go back one by one. A k0s controller may have no Node, which is why the agent looks for etcd's peers too.
func (w World) CopiesDatastore(node *corev1.Node, running Running) bool {
	if running.OSNode == nil || running.OSNode.Datastore.Path == "" || running.OSNode.Datastore.Shared {
		return false
	}
	for name, other := range w.Nodes {
		if name != node.Name && ControlPlane(other) {
			return false
		}
	}
	return true
}

// Program returns what the node's hook upgrades, or "" if that is a whole image or is not known.
func (r Running) Program() v1alpha1.Program {
	if r.OSNode == nil {
		return ""
	}
	return r.OSNode.Program
}

func copiesDatastore(r *run, n *nodeView) bool {
	action, _ := n.progress.Request()
	return action == v1alpha1.ActionUpgrade && r.world.CopiesDatastore(n.node, n.running)
}

func whyNoCopy(r *run, n *nodeView) string {
	if !copiesDatastore(r, n) {
		return ""
	}
	return n.running.OSNode.Datastore.NoRoom
}

// RestoreOf returns the restore that a node's agent has reported in the current attempt, or the zero Restore.
func RestoreOf(p *v1alpha1.OSUpgradeProgress) v1alpha1.Restore {
	if p.CurrentState() == "" {
		return v1alpha1.Restore{}
	}
	return p.Status.Agent.Restore
}

// withRestore puts the news of a restore at the start of a node's result, where no limit on a message's length cuts it off.
func withRestore(p *v1alpha1.OSUpgradeProgress, message string) string {
	restore := RestoreOf(p)
	news := fmt.Sprintf("the cluster's state went back to %s, and the newer data is kept in %s; ", text.Time(restore.To.Time), restore.NewerData)
	if !restore.HasHappened() || strings.HasPrefix(message, news) {
		return message
	}
	return news + message
}

// repeatVerdict sends a node back once more, if a restore has taken the first such request out of the cluster. The node is back already, so
// the attempt only goes on to find the cause, or to conclude the drill.
func repeatVerdict(n *nodeView) (_ transition, wasLost bool) {
	back := RestoreOf(n.progress).SentBack
	if back.Version == "" || n.progress.Spec.GoBack != nil || n.reasonToLeave() != "" {
		return stay(), false
	}
	repeated := nextAttempt(n.progress)
	repeated.Spec.GoBack, repeated.Spec.Step = &back, v1alpha1.StepStage
	t := update(kindVerdict, n.progress, repeated)
	t.halts = true
	return t, true
}
