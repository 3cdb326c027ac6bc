package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Select returns the nodes that an upgrade to target would take, in order, or why it must not start.
func (w World) Select(spec v1alpha1.OSUpgradeSpec, target string) ([]string, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(spec.NodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("spec.nodeSelector: %w", err)
	}
	var controlPlane, workers []string
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		switch node := w.Nodes[name]; {
		case !component.ManagedNode(node.Labels) || !selector.Matches(labels.Set(node.Labels)):
		case ControlPlane(node):
			controlPlane = append(controlPlane, name)
		default:
			workers = append(workers, name)
		}
	}
	selected := slices.Concat(controlPlane, workers)
	if len(selected) == 0 {
		return nil, fmt.Errorf("no node is selected: a node needs the label %s=true, and to match any selector", component.ManagedNodeLabel)
	}
	to, err := version.ParseSemantic(target)
	if err != nil {
		return selected, nil // with the version unknown, only the order can be told
	}

	versions := w.Versions()
	for _, name := range selected {
		switch from, err := version.ParseSemantic(versions[name]); {
		case err != nil || slices.Contains(spec.SkipNodes, name):
		case to.LessThan(from) && !spec.AllowDowngrade:
			return nil, fmt.Errorf("node %s runs %s, so %s is a downgrade: set allowDowngrade (--allow-downgrade) if you mean it", name, versions[name], target)
		case (to.Major() != from.Major() || to.Minor() > from.Minor()+1 || to.Minor()+1 < from.Minor()) && !spec.AllowSkew:
			return nil, fmt.Errorf("node %s runs %s, so %s skips a minor version: go one at a time, or set allowSkew (--allow-skew)", name, versions[name], target)
		}
	}
	if len(workers) > 0 && !spec.AllowSkew {
		going := slices.DeleteFunc(controlPlane, func(name string) bool { return slices.Contains(spec.SkipNodes, name) })
		if behind := w.controlPlaneBehind(target, versions, going); behind != "" {
			return nil, errors.New(behind)
		}
	}
	return selected, nil
}

// controlPlaneBehind describes a control-plane node that a worker at target would be a minor version ahead of.
func (w World) controlPlaneBehind(target string, versions map[string]string, except []string) string {
	to, err := version.ParseSemantic(target)
	if err != nil {
		return ""
	}
	var behind []string
	for name, node := range w.Nodes {
		if ControlPlane(node) && !slices.Contains(except, name) {
			if at, err := version.ParseSemantic(versions[name]); err == nil && at.Minor() < to.Minor() {
				behind = append(behind, name)
			}
		}
	}
	if len(behind) == 0 {
		return ""
	}
	name := slices.Min(behind)
	return fmt.Sprintf("workers at %s would be ahead of control-plane node %s, which runs %s: upgrade it first, or set allowSkew (--allow-skew)",
		target, name, versions[name])
}

// Versions returns each node's version: what its agent last reported, or else its kubelet's.
func (w World) Versions() map[string]string {
	latest := map[string]*v1alpha1.OSUpgradeProgress{}
	for _, p := range w.Progress {
		node := w.Nodes[p.Spec.NodeName]
		if node == nil || p.Status.Agent == nil || p.Status.Agent.RunningVersion == "" {
			continue
		}
		if rival := latest[node.Name]; rival == nil || laterReport(p, rival, node.Status.NodeInfo.BootID) {
			latest[node.Name] = p
		}
	}
	versions := make(map[string]string, len(w.Nodes))
	for name, node := range w.Nodes {
		versions[name] = node.Status.NodeInfo.KubeletVersion
		// An agent that last spoke before a reboot does not know how it came out.
		if p := latest[name]; p != nil && (!midReboot(p) || p.Status.Agent.BootID == node.Status.NodeInfo.BootID) {
			versions[name] = p.Status.Agent.RunningVersion
		}
	}
	return versions
}

// laterReport trusts no node's clock: a report from the present boot is the latest, and then one on a newer object.
func laterReport(a, b *v1alpha1.OSUpgradeProgress, bootID string) bool {
	if aNow, bNow := a.Status.Agent.BootID == bootID, b.Status.Agent.BootID == bootID; aNow != bNow {
		return aNow
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion)) > 0
}

// Runs reports whether a node's version is the target. A build suffix, as in v1.35.3+k3s1, counts only if the target has one.
func Runs(running, target string) bool {
	running, target = strings.TrimPrefix(running, "v"), strings.TrimPrefix(target, "v")
	return running == target || strings.HasPrefix(running, target+"+")
}

// compareAge orders the queue.
func compareAge(a, b *v1alpha1.OSUpgrade) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func queued(u *v1alpha1.OSUpgrade) bool {
	return u.Status.StartedAt == nil && !u.Status.Phase.Final() && u.Status.Phase != v1alpha1.UpgradeFailed && !stopping(u)
}

func stopping(u *v1alpha1.OSUpgrade) bool { return u.Spec.Abort || u.DeletionTimestamp != nil }

// Current returns the upgrade that is under way, or else the next in the queue, or else the newest, or nil.
func Current(upgrades []v1alpha1.OSUpgrade) *v1alpha1.OSUpgrade {
	var next, newest *v1alpha1.OSUpgrade
	for i := range upgrades {
		u := &upgrades[i]
		if u.Status.Underway() {
			return u
		}
		if queued(u) && (next == nil || compareAge(u, next) < 0) {
			next = u
		}
		if newest == nil || compareAge(u, newest) > 0 {
			newest = u
		}
	}
	return cmp.Or(next, newest)
}

// ahead returns the upgrade that u must wait for, or nil.
func (w World) ahead(u *v1alpha1.OSUpgrade) (first *v1alpha1.OSUpgrade) {
	for _, other := range w.Upgrades {
		if other.Status.Underway() {
			return other
		}
		if queued(other) && compareAge(other, cmp.Or(first, u)) < 0 {
			first = other
		}
	}
	return first
}
