package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// operate simulates the actions that people take on upgrades.
func (s *sim) operate(hadFaults bool) {
	for _, name := range slices.Sorted(maps.Keys(s.Upgrades)) {
		u := s.Upgrades[name]
		edit := func(change func(upgrade)) { s.edit(name, change) }
		switch {
		case s.fault(20) || (!s.faulty && u.Spec.Paused):
			edit(func(u upgrade) { u.Spec.Paused = !u.Spec.Paused })
		case rollout.CanaryPassed(u.Spec, u.Status) && u.Status.Phase == v1alpha1.UpgradePaused && s.chance(3):
			s.seen["canary"] = true
			edit(func(u upgrade) { u.Spec.Canary = 0 })
		case s.fault(400) || (!s.faulty && s.closed[name]):
			edit(func(u upgrade) {
				if u.Spec.Windows, s.closed[name] = nil, !s.closed[name]; s.closed[name] {
					u.Spec.Windows = []v1alpha1.Window{{Start: s.Now.Add(20 * time.Hour).Format("15:04"), End: s.Now.Add(21 * time.Hour).Format("15:04")}}
				}
			})
		case s.fault(60):
			edit(func(u upgrade) { u.Spec.SkipNodes = append(u.Spec.SkipNodes, s.names[s.rand.IntN(len(s.names))]) })
		case s.fault(200):
			edit(func(u upgrade) { u.DeletionTimestamp = &metav1.Time{Time: s.Now} })
		case s.fault(250):
			// Someone forces the upgrade's deletion by removing its finalizer, and half of the time creates an upgrade of the same name.
			if delete(s.Upgrades, name); s.chance(2) {
				s.start(name)
			}
		case s.fault(12):
			if p := s.Progress[rollout.ProgressName(u, s.names[s.rand.IntN(len(s.names))])]; p != nil {
				p = p.DeepCopy()
				p.DeletionTimestamp = &metav1.Time{Time: s.Now}
				s.store(p)
			}
		case s.fault(150), (hadFaults || u.Spec.Action != "") && !s.faulty && !u.Spec.Abort && s.needsAbort(u):
			edit(func(u upgrade) { u.Spec.Abort = true })
		case u.Status.Phase == v1alpha1.UpgradeFailed && hadFaults && s.chance(3):
			for _, node := range u.Status.Nodes {
				if s.Nodes[node] == nil && !slices.Contains(u.Spec.SkipNodes, node) && s.chance(2) {
					edit(func(u upgrade) { u.Spec.SkipNodes = append(u.Spec.SkipNodes, node) })
				} else if p := s.Progress[rollout.ProgressName(u, node)]; p != nil && p.CurrentPhase().IsFailure() {
					delete(s.succeeded, p.Name)
					s.store(rollout.Retried(p))
				}
			}
		}
	}
}

// needsAbort reports whether the controller may be right to make no more progress on an upgrade, so that the simulated operator has to
// abort the upgrade. This happens, for example, if the upgrade selects no node, or if spec.skipNodes names a control-plane node.
func (s *sim) needsAbort(u upgrade) bool {
	if u.Spec.Action == v1alpha1.ActionRollback {
		// A rollback fails if a node has no previous image. It is also blocked if it would leave a worker on a newer version than the
		// control plane.
		return u.Status.Phase == v1alpha1.UpgradeFailed || strings.Contains(u.Status.Message, "would be ahead")
	}
	return (u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.StartedAt == nil) ||
		slices.ContainsFunc(u.Spec.SkipNodes, func(name string) bool { return rollout.ControlPlane(s.Nodes[name]) })
}
