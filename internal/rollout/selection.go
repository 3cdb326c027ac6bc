package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Select returns the nodes that a rollout would work on, in order, or an error that says why the rollout must not start.
func (w World) Select(spec v1alpha1.OSUpgradeSpec, target releases.Release) ([]string, error) {
	selected, err := w.Matching(spec, target)
	switch {
	case err != nil:
		return nil, err
	case len(selected) == 0 && spec.Undo != "":
		// An empty selection is not an error for a rollback that undoes an upgrade. Nodes that were still on trial may have gone back to their
		// previous image while the rollback was queued, which leaves the rollback with nothing to do.
		return nil, nil
	case len(selected) == 0 && spec.Drill:
		return nil, errNoNodeToDrill
	case len(selected) == 0:
		return nil, w.whyNoneIsSelected(spec)
	}
	if err := checkPodSelector(spec.Drain); err != nil {
		return nil, err
	}
	running := w.Running()
	changing := slices.DeleteFunc(slices.Clone(selected), func(name string) bool {
		return slices.Contains(spec.SkipNodes, name) || UpToDate(spec, w.Nodes[name], running[name], target.Version)
	})
	if spec.Action.OrDefault() == v1alpha1.ActionUpgrade {
		return selected, w.checkUpgrade(spec, target, running, changing)
	}
	if spec.Action == v1alpha1.ActionRollback {
		return selected, w.checkRollback(spec, running, changing)
	}
	for _, name := range changing {
		if fitness := CanTake(w.Nodes[name], running[name], spec.Action); fitness.Answer == No {
			return nil, fmt.Errorf("node %s cannot be rebooted: %s", name, fitness.Reason)
		}
	}
	return selected, nil
}

func (w World) whyNoneIsSelected(spec v1alpha1.OSUpgradeSpec) error {
	if undone, _ := w.Undone(spec); undone != nil {
		return NothingToUndo(undone)
	}
	return fmt.Errorf("no node is selected: a node must have the label %s=true, and must match the node selector if one is set", component.ManagedNodeLabel)
}

// PastTense returns the word that messages use for a completed action, such as "upgraded".
func PastTense(action v1alpha1.Action) string {
	switch action {
	case v1alpha1.ActionRollback:
		return "rolled back"
	case v1alpha1.ActionReboot:
		return "rebooted"
	default:
		return "upgraded"
	}
}

func (w World) checkUpgrade(spec v1alpha1.OSUpgradeSpec, target releases.Release, running map[string]Running, changing []string) error {
	var apiServers []string
	users := imageUsers{}
	for _, name := range changing {
		if err := releases.CheckStep(spec, name, running[name].Installed, target); err != nil {
			return err
		}
		image := target.For(w.Nodes[name])
		if err := users.check(w.Nodes[name], image); err != nil && len(target.Images) > 0 {
			return err
		}
		users.add(w.Nodes[name], image)
		if runsAPIServer(w.Nodes[name]) {
			apiServers = append(apiServers, name)
		}
	}
	if behind := w.kubeadmBehind(target, apiServers); behind != "" && !spec.AllowSkew {
		return errors.New(behind)
	}
	if len(apiServers) == len(changing) || spec.AllowSkew {
		return nil
	}
	behind := w.controlPlaneBehind(target, running, apiServers)
	if behind == "" && len(apiServers) == 0 {
		behind = w.apiServerBehind(target)
	}
	if behind != "" {
		return errors.New(behind)
	}
	return nil
}

// workersGoFirst reports whether the control-plane nodes wait for the workers. Workers normally go first, because losing a worker to a bad
// image does less harm. But an upgrade to another minor version of Kubernetes must reach the control plane first, and the manuals of
// k3s, k0s and RKE2 ask that of every upgrade.
func (w World) workersGoFirst(spec v1alpha1.OSUpgradeSpec, target releases.Release, nodes []string) bool {
	if spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		return true
	}
	running := w.Running()
	return !target.IsDistribution() && !slices.ContainsFunc(nodes, func(name string) bool { return releases.ChangesMinor(running[name].Installed, target) })
}

// Matching returns the nodes that a rollout selects, in the rollout's order. These are the managed nodes that match the rollout's selector,
// with two exceptions. A rollback that undoes an upgrade selects only the nodes that the upgrade rebooted into the new image, and that have
// not gone back since. A drill selects at most one node.
func (w World) Matching(spec v1alpha1.OSUpgradeSpec, target releases.Release) ([]string, error) {
	nodes, err := w.MatchingSelector(spec)
	if err != nil {
		return nil, err
	}
	undone, err := w.Undone(spec)
	if err != nil {
		return nil, err
	} else if undone != nil {
		moved := w.MovedBy(undone)
		nodes = slices.DeleteFunc(nodes, func(name string) bool { _, found := moved[name]; return !found })
	}
	workersFirst := w.workersGoFirst(spec, target, nodes)
	var firstGroup, secondGroup []string
	for _, name := range nodes {
		if ControlPlane(w.Nodes[name]) != workersFirst {
			firstGroup = append(firstGroup, name)
		} else {
			secondGroup = append(secondGroup, name)
		}
	}
	if spec.Drill {
		return w.drillNode(spec, target, slices.Concat(firstGroup, secondGroup)), nil
	}
	return slices.Concat(firstGroup, secondGroup), nil
}

// MatchingSelector returns the sorted names of the managed nodes that match a rollout's selector.
func (w World) MatchingSelector(spec v1alpha1.OSUpgradeSpec) ([]string, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.NodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("invalid spec.nodeSelector: %w", err)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.Nodes)), func(name string) bool {
		return !component.ManagedNode(w.Nodes[name].Labels) || !selector.Matches(labels.Set(w.Nodes[name].Labels))
	}), nil
}

// Joined returns the nodes that match a started rollout's selector now, but were not selected when it started. It leaves out the nodes that
// are in spec.skipNodes or already run the target version. It returns nil for a rollback or a drill.
func (w World) Joined(u *v1alpha1.OSUpgrade) []string {
	if u.Spec.Action == v1alpha1.ActionRollback || u.Spec.Drill {
		// A rollback or a drill selects only some of the matching nodes, so an unselected node has not necessarily joined late.
		return nil
	}
	matching, _ := w.MatchingSelector(u.Spec) // a selector that became invalid after the start matches no node
	known, running := sets.New(u.Status.Nodes...).Insert(u.Spec.SkipNodes...), w.Running()
	return slices.DeleteFunc(matching, func(name string) bool { return known.Has(name) || running[name].Is(u.Status.Version) })
}
