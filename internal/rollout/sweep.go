package rollout

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// leftovers holds, by its name, the sorted nodes that an upgrade still had in hand
// when it was deleted with its finalizer stripped.
type leftovers map[string][]string

// leftovers finds them by name, which is all that a cordon records. An upgrade that has not
// started has touched no node, so what bears its name is from an earlier one of that name.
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

// open reports whether the controller has yet to finish with an object.
func open(p *v1alpha1.OSUpgradeProgress) bool { return hasFinalizer(p) || !p.Finished() }

// first names one of the nodes, and always the same. There must be one.
func (l leftovers) first() string {
	name := slices.Min(slices.Collect(maps.Keys(l)))
	return fmt.Sprintf("node %s of the deleted upgrade %s", l[name][0], name)
}

// sweep tidies up after a deleted upgrade, as if it were aborted.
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
	for _, p := range w.Progress {
		if trial := p.Spec.Trial; trial != nil && owns(p) { // a trial is seen through with the limits that it began with
			aborted.Spec.Soak, aborted.Spec.Gate.Timeout = &trial.Soak, &metav1.Duration{Duration: trial.Timeout.Duration - trial.Soak.Duration}
			aborted.Spec.Drill = trial.Drill
		}
	}
	for _, step := range newRun(w, aborted, owns).advance() {
		if step.writes() {
			step.kind = kindConclude // every write rests on the upgrade being gone, and a lagging cache may only make it seem so
		}
		transitions = append(transitions, step.transition)
	}
	return transitions
}
