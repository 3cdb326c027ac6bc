package rollout

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// leftovers maps the name of a deleted upgrade to the sorted names of the nodes that the upgrade was still working on.
// An upgrade leaves nodes behind if someone removes its finalizer to force the deletion.
type leftovers map[string][]string

// leftovers finds the nodes that deleted upgrades have left behind. Upgrades are matched by name, because the annotation on a cordoned Node
// records only the upgrade's name. A new upgrade may reuse a deleted upgrade's name. Until the new upgrade starts, it has touched no node,
// so any cordon or progress object that refers to that upgrade name must come from the deleted upgrade.
func (w World) leftovers() leftovers {
	left := leftovers{}
	gone := func(name string) bool {
		return name != "" && (w.Upgrades[name] == nil || w.Upgrades[name].Status.StartedAt == nil)
	}
	for _, node := range w.Nodes {
		if name := node.Annotations[v1alpha1.CordonAnnotation]; gone(name) {
			left[name] = append(left[name], node.Name)
		}
	}
	for _, p := range w.Progress {
		if name := p.Labels[v1alpha1.UpgradeLabel]; gone(name) && open(p) {
			left[name] = append(left[name], p.Spec.NodeName)
		}
	}
	for name, nodes := range left {
		slices.Sort(nodes)
		left[name] = slices.Compact(nodes)
	}
	return left
}

// open reports whether the controller still has work to do on a progress object: the object is unfinished, or still has its finalizer.
func open(p *v1alpha1.OSUpgradeProgress) bool { return hasFinalizer(p) || !p.Finished() }

// first describes one leftover node, in words that complete the message "waiting for ...". It picks the first node in sorted order, so that
// the message is stable. l must not be empty.
func (l leftovers) first() string {
	name := slices.Min(slices.Collect(maps.Keys(l)))
	return fmt.Sprintf("the cleanup of node %s, which the deleted upgrade %s left behind", l[name][0], name)
}

// sweep returns the transitions that clean up the nodes which a deleted upgrade has left behind. It handles those nodes as if the upgrade
// had been aborted. But if any of the upgrade's open progress objects were restored from a backup, sweep only marks those objects as
// skipped, and leaves the rest of the cleanup to a later decision.
func sweep(w World, name string, nodes []string) []transition {
	aborted := &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.OSUpgradeSpec{Abort: true},
		Status:     v1alpha1.OSUpgradeStatus{Nodes: nodes},
	}
	owns := func(p *v1alpha1.OSUpgradeProgress) bool { return p.Labels[v1alpha1.UpgradeLabel] == name && open(p) }
	var transitions []transition
	for _, p := range w.Progress {
		if owns(p) && p.Restored() {
			transitions = append(transitions, closeRestored(p))
		}
	}
	if len(transitions) > 0 {
		return transitions
	}
	for _, key := range slices.Sorted(maps.Keys(w.Progress)) {
		if p := w.Progress[key]; owns(p) && !p.Finished() {
			restoreRules(&aborted.Spec, p)
		}
	}
	for _, step := range newRun(w, aborted, owns).advance() {
		if step.writes() {
			// A stale cache may wrongly show that the upgrade is gone. kindConclude forces a fresh read from the API server before the write.
			step.kind = kindConclude
		}
		transitions = append(transitions, step.transition)
	}
	return transitions
}

func nodeRules(spec v1alpha1.OSUpgradeSpec) *v1alpha1.NodeRules {
	return (&v1alpha1.NodeRules{Gate: spec.Gate, Drain: spec.Drain, NodeTimeout: spec.NodeTimeout}).DeepCopy()
}

// restoreRules fills the spec of a deleted upgrade from the copies in one of its progress objects.
func restoreRules(spec *v1alpha1.OSUpgradeSpec, p *v1alpha1.OSUpgradeProgress) {
	spec.Action = p.Spec.Action
	if trial := p.Spec.Trial; trial != nil {
		spec.Soak, spec.Gate.Timeout = &trial.Soak, &metav1.Duration{Duration: trial.Timeout.Duration - trial.Soak.Duration}
		spec.Drill, spec.AfterNode = trial.Drill, trial.AfterNode
	}
	if rules := p.Spec.Rules; rules != nil {
		spec.Gate, spec.Drain, spec.NodeTimeout = rules.Gate, rules.Drain, rules.NodeTimeout
	}
}
