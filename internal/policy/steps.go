package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// step is one upgrade that the policy may create.
type step struct {
	release releases.Release
	// recall is the recalled version that the nodes go back from, or "". fromIdleSlot is set if they still have the release.
	recall       string
	fromIdleSlot bool
	nodes        []string
}

func (s step) isLike(other step) bool {
	return s.release.Version == other.release.Version && s.recall == other.recall && s.fromIdleSlot == other.fromIdleSlot
}

// nextStep returns the upgrade to create. If some nodes are behind, but no upgrade can be created, `obstacle` says why. Nodes that can
// upgrade directly to the target go first, so that they do not wait for nodes that need an intermediate version.
func (d *decision) nextStep() (_ *step, obstacle verdict) {
	target, _ := d.Check.Catalog.Resolve(d.status.Version) // readCatalog has just resolved this version without an error
	steps := []step{{release: target}}
	note := func(v verdict) {
		if obstacle.condition != v1alpha1.ConditionStalled {
			obstacle = v
		}
	}
	for _, name := range d.status.Behind {
		next, why := d.stepOf(name, target)
		if why != nil {
			note(*why)
		} else if i := slices.IndexFunc(steps, next.isLike); i >= 0 {
			steps[i].nodes = append(steps[i].nodes, name)
		} else {
			steps = append(steps, next)
		}
	}
	// In a recall the workers go first, so that none is left ahead of its control plane.
	slices.SortStableFunc(steps, func(a, b step) int { return d.countRecalledServers(a) - d.countRecalledServers(b) })
	for _, s := range steps {
		if !slices.ContainsFunc(s.nodes, func(name string) bool { return component.NodeReady(d.Nodes[name]) }) {
			if len(s.nodes) > 0 {
				note(blocked("NodeNotReady", "waiting for %s to be Ready", text.List(s.nodes)))
			}
			continue
		}
		u := d.upgradeFor(s)
		// Wait if the upgrade would skip a node that is down. A rollout does not count a skipped node against maxUnavailable, so too many
		// nodes could be out of service at once. A policy never takes that risk, but a person can take it by starting an upgrade by hand.
		isSkippedAndDown := func(name string) bool {
			return slices.Contains(u.Spec.SkipNodes, name) && !component.NodeReady(d.Nodes[name])
		}
		if i := slices.IndexFunc(d.nodes, isSkippedAndDown); i >= 0 {
			note(blocked("NodeNotReady", "waiting for %s to be Ready", d.nodes[i]))
			continue
		}
		if _, err := d.Select(u.Spec, s.release); err != nil {
			note(stalled("Refused", "%v", err))
			continue
		}
		return &s, verdict{}
	}
	return nil, obstacle
}

func (d *decision) countRecalledServers(s step) (n int) {
	for _, name := range s.nodes {
		if s.recall != "" && rollout.ControlPlane(d.Nodes[name]) {
			n++
		}
	}
	return n
}

// stepOf returns what a node that is behind should run next, or else the reason why the node cannot be upgraded now.
func (d *decision) stepOf(name string, target releases.Release) (s step, obstacle *verdict) {
	node, running := d.Nodes[name], d.running[name]
	s = step{release: target, nodes: []string{name}}
	isDowngrade := releases.IsDowngrade(running.Installed, target)
	switch obstacle = d.obstacleOf(name); {
	case obstacle != nil:
		return s, obstacle
	case isDowngrade && !d.isRecalled(name):
		return s, new(stalled("NodeAhead", "node %s runs %s, which is newer than %s, and a policy never downgrades unless the catalog recalls a version", name, running.Version, target.Version))
	case isDowngrade && rollout.MigratesData(node, running, target):
		return s, new(stalled("RecallRefused", "the catalog has recalled %s, but control-plane node %s is never taken back across a minor version of Kubernetes: "+
			"publish a fixed release, or back up etcd and run kubectl monok8s upgrade rollback", running.Version, name))
	case isDowngrade:
		s.recall, s.fromIdleSlot = running.Version, running.CanReturnTo(target.For(node))
	}
	if releases.SkipsMinor(running.Installed, target) && !d.policy.Spec.Template.AllowSkew {
		var found bool
		if s.release, found = d.intermediateRelease(name); !found || isDowngrade {
			return s, new(stalled("NoPath", "node %s runs %s, and cannot go directly to %s, because that would skip a minor version. "+
				"The catalog has no usable image of the next minor version to install first", name, running.Version, target.Version))
		}
	}
	return s, d.whyNotGive(name, s.release)
}

// whyNotGive returns the state to report if a node must not get a release, and otherwise nil.
func (d *decision) whyNotGive(name string, release releases.Release) *verdict {
	node := d.Nodes[name]
	image := release.For(node)
	tries := d.Tries(d.policy, name, image.Checksum)
	// The image that a recall returns to has been rolled out before, which is no sign of a loop.
	tries = slices.DeleteFunc(tries, func(p *v1alpha1.OSUpgradeProgress) bool {
		return d.isRecalled(name) && d.Upgrades[p.Labels[v1alpha1.UpgradeLabel]].Spec.Recall == ""
	})
	switch rejection := d.rejectionOf(release); {
	case rejection != nil:
		return new(stalled("Rejected", "%s", describeRejection(*rejection)))
	case image.URL == "":
		return new(stalled("NoImage", "the catalog has no image of %s for %s, the architecture of node %s", release.Version, node.Status.NodeInfo.Architecture, name))
	case successes(tries) >= maxRemedies || rollout.Boots(tries) >= v1alpha1.MaxBoots:
		return new(stalled(v1alpha1.ReasonRepeating, "node %s has booted %s %d times, and is behind again: "+
			"find out why it does not keep that version, and run kubectl monok8s upgrade retry", name, release.Version, rollout.Boots(tries)))
	}
	return nil
}

// maxRemedies is how many times in a row a policy gives a node the same image or reboot. If it is needed once more, the policy stalls.
const maxRemedies = 2

func successes(tries []*v1alpha1.OSUpgradeProgress) (n int) {
	for _, p := range tries {
		if p.CurrentPhase() == v1alpha1.NodeSucceeded {
			n++
		}
	}
	return n
}

func describeRejection(a v1alpha1.Attempt) string {
	return fmt.Sprintf("%s %s in this cluster (see upgrade %s), so the policy will not try it again unless you run kubectl monok8s upgrade retry",
		cmp.Or(a.Version, "the last reboot"), a.Outcome, a.Upgrade)
}

// intermediateRelease returns the newest release whose minor version is one higher than the minor version that the node runs. It ignores
// releases that have no image for the node's architecture. It does not pass over a rejected one, or a node that cannot take that minor
// version would try every release of it in turn.
func (d *decision) intermediateRelease(name string) (best releases.Release, found bool) {
	for _, release := range d.Check.Catalog.Releases() {
		usable := releases.IsNextMinor(d.running[name].Installed, release) && release.For(d.Nodes[name]).URL != ""
		if usable && (!found || best.Before(release)) {
			best, found = release, true
		}
	}
	return best, found
}

// upgradeFor returns an upgrade that changes only the nodes in s.nodes. Instead of referring to the policy's catalog, the upgrade has an
// inline catalog that lists only s.release. The upgrade therefore installs the release that the policy chose, even if a channel later
// points to another release.
func (d *decision) upgradeFor(s step) *v1alpha1.OSUpgrade {
	u, inherited := d.newUpgrade(), d.inheritance()
	inherited.Version = s.release.Version
	inherited.recordIn(u)
	if u.Spec.Recall = s.recall; s.fromIdleSlot {
		u.Spec.Action = v1alpha1.ActionRollback
	} else {
		u.Spec.Version, u.Spec.Catalog.Inline, u.Spec.AllowDowngrade = s.release.Version, catalog.Of(s.release), s.recall != ""
		u.Spec.Reinstall = slices.ContainsFunc(s.nodes, func(name string) bool { return d.running[name].Is(s.release.Version) })
	}
	for _, name := range d.nodes {
		// A node that the upgrade would leave alone anyway is left out of SkipNodes, so that it counts against maxUnavailable if it goes down.
		isLeftAlone := d.running[name].Is(s.release.Version) && !u.Spec.Reinstall && !s.fromIdleSlot
		if !slices.Contains(s.nodes, name) && !isLeftAlone {
			u.Spec.SkipNodes = append(u.Spec.SkipNodes, name)
		}
	}
	return u
}
