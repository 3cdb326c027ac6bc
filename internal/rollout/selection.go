package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Select returns the nodes that a rollout would take, in order, or why it must not start.
func (w World) Select(spec v1alpha1.OSUpgradeSpec, target Release) ([]string, error) {
	selected, err := w.Matching(spec)
	if err != nil {
		return nil, err
	} else if len(selected) == 0 {
		return nil, fmt.Errorf("no node is selected: a node needs the label %s=true, and to match any selector", component.ManagedNodeLabel)
	}
	if _, err := metav1.LabelSelectorAsSelector(spec.Drain.PodSelector); err != nil {
		return nil, fmt.Errorf("spec.drain.podSelector: %w", err)
	}
	running := w.Running()
	changing := slices.DeleteFunc(slices.Clone(selected), func(name string) bool {
		return slices.Contains(spec.SkipNodes, name) || UpToDate(spec, w.Nodes[name], running[name], target.Version)
	})
	if spec.Action.OrDefault() == v1alpha1.ActionUpgrade {
		return selected, w.checkUpgrade(spec, target, running, changing)
	}
	for _, name := range changing {
		if why := running[name].Cannot(spec.Action); why != "" {
			return nil, fmt.Errorf("node %s cannot be %s: %s", name, PastTense(spec.Action), why)
		} else if why := w.workerAhead(spec, name, running, changing); why != "" {
			return nil, errors.New(why)
		}
	}
	return selected, nil
}

// PastTense says what has become of a node after an action.
func PastTense(action v1alpha1.Action) string {
	return cmp.Or(map[v1alpha1.Action]string{v1alpha1.ActionRollback: "rolled back", v1alpha1.ActionReboot: "rebooted"}[action], "upgraded")
}

func (w World) checkUpgrade(spec v1alpha1.OSUpgradeSpec, target Release, running map[string]Running, changing []string) error {
	var apiServers []string
	users := imageUsers{}
	for _, name := range changing {
		if err := checkStep(spec, name, running[name], target); err != nil {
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

// leads reports whether a node goes before the rest: the control plane does, but for a rollback.
func leads(spec v1alpha1.OSUpgradeSpec, node *corev1.Node) bool {
	return ControlPlane(node) != (spec.Action == v1alpha1.ActionRollback)
}

// Matching returns the managed nodes that match a rollout's selector, in order.
func (w World) Matching(spec v1alpha1.OSUpgradeSpec) ([]string, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.NodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("spec.nodeSelector: %w", err)
	}
	var first, rest []string
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		switch node := w.Nodes[name]; {
		case !component.ManagedNode(node.Labels) || !selector.Matches(labels.Set(node.Labels)):
		case leads(spec, node):
			first = append(first, name)
		default:
			rest = append(rest, name)
		}
	}
	return slices.Concat(first, rest), nil
}

// Joined returns the nodes that a started upgrade would take now, but did not at its start.
func (w World) Joined(u *v1alpha1.OSUpgrade) []string {
	matching, _ := w.Matching(u.Spec) // a selector that was spoilt after the start matches none
	known, running := sets.New(u.Status.Nodes...).Insert(u.Spec.SkipNodes...), w.Running()
	return slices.DeleteFunc(matching, func(name string) bool { return known.Has(name) || running[name].Is(u.Status.Version) })
}
