package rollout

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file works out which upgrade a rollback undoes, and therefore which nodes the rollback selects.

// Undone returns the upgrade that a rollback undoes. It returns nil if the action is not Rollback, or for a recall. If spec.Undo is set, it must name an
// existing OSUpgrade with the action Upgrade, or Undone returns an error.
//
// If spec.Undo is empty, the result is the last upgrade that rebooted a node, or nil if there is none. That upgrade is chosen even if all
// of its nodes have gone back since, as they may have after a bad image. The rollback then selects no node, which is safer than undoing the
// good upgrade that came before.
func (w World) Undone(spec v1alpha1.OSUpgradeSpec) (*v1alpha1.OSUpgrade, error) {
	switch named := w.Upgrades[spec.Undo]; {
	case spec.Action != v1alpha1.ActionRollback || spec.Recall != "":
		return nil, nil
	case spec.Undo == "":
		return w.lastToReboot(), nil
	case named == nil:
		return nil, fmt.Errorf("there is no upgrade %q to undo: see kubectl monok8s upgrade list", spec.Undo)
	case named.Spec.Action.OrDefault() != v1alpha1.ActionUpgrade:
		return nil, fmt.Errorf("%s is a %s, and only an upgrade can be undone", named.Name, named.Spec.Action)
	default:
		return named, nil
	}
}

func (w World) lastToReboot() (last *v1alpha1.OSUpgrade) {
	for _, p := range w.Progress {
		u := w.Upgrades[p.Labels[v1alpha1.UpgradeLabel]]
		if u == nil || u.Spec.Action.OrDefault() != v1alpha1.ActionUpgrade || u.Status.StartedAt == nil {
			continue
		}
		if ownedBy(u)(p) && p.HasRebooted() && (last == nil || cmp.Or(u.Status.StartedAt.Compare(last.Status.StartedAt.Time), compareAge(u, last)) > 0) {
			last = u
		}
	}
	return last
}

// VersionBefore returns the version that a node ran before its rollout rebooted it, or "" if the progress object does not record it.
func VersionBefore(p *v1alpha1.OSUpgradeProgress) string {
	switch {
	case p.Status.Gate != nil:
		return p.Status.Gate.FromVersion
	case p.Spec.Order != nil:
		return p.Spec.Order.FromVersion
	}
	return ""
}

// MovedNode describes a node that an upgrade has rebooted into the new image, and that has not gone back.
type MovedNode struct {
	// From is the version that the node ran before.
	From string
	// InFlight is set while the node is carrying out a request to reboot, or is on trial. It is not set if the node has failed, or if the
	// upgrade is no longer under way.
	InFlight bool
	// PointOfNoReturn is set for a control-plane node that was told to boot the new image without a trial. That happens only if the image
	// changes the node's minor version of Kubernetes.
	PointOfNoReturn bool
}

// MovedBy returns, by name, the nodes that an upgrade has rebooted into the new image and that have not gone back. It also includes the
// nodes that the upgrade has told to reboot or has on trial (see MovedNode.InFlight), whichever version they run.
func (w World) MovedBy(u *v1alpha1.OSUpgrade) map[string]MovedNode {
	moved, running := map[string]MovedNode{}, w.Running()
	for _, name := range u.Status.Nodes {
		p := w.Progress[ProgressName(u, name)]
		if p == nil || !p.HasRebooted() {
			continue
		}
		node := MovedNode{From: VersionBefore(p), InFlight: u.Status.Underway() && InFlight(p) && !p.CurrentPhase().IsFailure()}
		node.PointOfNoReturn = ControlPlane(w.Nodes[name]) && p.Spec.Trial == nil && p.Spec.GoBack == nil
		// A node that runs its old version again has normally gone back. But if the upgrade reinstalled the same version, the version cannot
		// show which image the node runs. In that case, check whether the idle slot is marked as holding the previous image. If it is, the node
		// runs the reinstalled image, and has not gone back.
		reinstalled := releases.SameVersion(node.From, u.Status.Version) && running[name].Previous() != ""
		isBack := p.CurrentPhase() == v1alpha1.NodeRolledBack || (!running[name].Unknown() && releases.SameVersion(running[name].Version, node.From) && !reinstalled)
		if node.InFlight || !isBack {
			moved[name] = node
		}
	}
	return moved
}

// NothingToUndo returns the error for a rollback that selects no node.
func NothingToUndo(u *v1alpha1.OSUpgrade) error {
	return fmt.Errorf("no selected node runs the image of upgrade %s, so there is nothing to roll back: to undo an earlier upgrade, run kubectl monok8s upgrade rollback NAME", u.Name)
}

// checkRollback returns an error unless all of the given nodes can be rolled back.
func (w World) checkRollback(spec v1alpha1.OSUpgradeSpec, running map[string]Running, nodes []string) error {
	// The error can be ignored, because Select has already made the same call and checked its error.
	undone, _ := w.Undone(spec)
	var moved map[string]MovedNode
	if undone != nil {
		moved = w.MovedBy(undone)
	}
	for _, name := range nodes {
		version, first := running[name].Version, running[nodes[0]].Version
		switch fitness := CanTake(w.Nodes[name], running[name], spec.Action); {
		case moved[name].InFlight:
			// This node needs no check. The rollback aborts the upgrade that it undoes, and the aborted upgrade then sends the node back.
			continue
		case fitness.Answer == No || running[name].Previous() == "":
			// A rollback cannot wait for the node, because it must know at its start which version the node goes back to.
			return fmt.Errorf("node %s cannot be rolled back: %s", name, fitness.Reason)
		case undone != nil && !releases.SameVersion(version, undone.Status.Version):
			return fmt.Errorf("node %s has been upgraded to %s since upgrade %s: "+
				"undo the later upgrade first, or exclude the node with --skip-node", name, version, undone.Name)
		case undone == nil && !releases.SameVersion(version, first):
			return fmt.Errorf("node %s runs %s and node %s runs %s, and no upgrade on record shows which node to roll back: "+
				"choose the nodes with a selector", nodes[0], first, name, version)
		}
		if why := w.workerAhead(spec, name, running, nodes); why != "" {
			return errors.New(why)
		}
	}
	return nil
}

// undoOf returns a queued rollback whose spec.undo names the upgrade u, or nil if there is none.
func (w World) undoOf(u *v1alpha1.OSUpgrade) *v1alpha1.OSUpgrade {
	if u.Spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		return nil
	}
	for _, other := range w.Upgrades {
		if other.Spec.Undo == u.Name && Queued(other) {
			return other
		}
	}
	return nil
}
