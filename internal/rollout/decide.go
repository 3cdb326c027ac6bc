package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// finishBatch limits the cleanup after an upgrade has ended: one plan removes the finalizer from at most this many progress objects. The
// limit saves memory, because the plan holds a copy of every object that it updates.
const finishBatch = 100

// Decide returns the next steps of the named upgrade. If the upgrade has been deleted, the steps clean up the nodes that it was still
// working on.
func Decide(w World, name string) Plan {
	plan := Plan{Waits: map[string]string{}}
	add := func(transitions ...transition) {
		for _, t := range transitions {
			plan.add(t, w.Now)
		}
	}
	u := w.Upgrades[name]
	var left leftovers
	if u == nil || u.Status.StartedAt == nil {
		left = w.leftovers()
	}
	if nodes := left[name]; nodes != nil {
		add(sweep(w, name, nodes)...)
	}
	switch {
	case u == nil:
	case u.Status.Phase.Final():
		add(finish(w, u)...)
	case isRestored(u):
		add(endRestored(w, u))
	case u.Status.StartedAt == nil:
		add(start(w, u, left))
	case w.undoOf(u) != nil && !stopping(u):
		aborted := u.DeepCopy()
		aborted.Spec.Abort = true
		add(update(kindConclude, u, aborted))
	default:
		r := newRun(w, u, ownedBy(u))
		steps := r.advance()
		for _, step := range steps {
			add(step.transition)
			if step.waitingFor != "" {
				plan.Waits[step.node.name] = step.waitingFor
			}
		}
		add(summarize(r, steps).recheckAt(r.scheduler.nextLook()))
	}
	return plan
}

// Due returns the names of the upgrades for which Decide may have work. These include any deleted upgrade that still has a cordoned node or
// a progress object to clean up.
func (w World) Due() []string {
	due := slices.Collect(maps.Keys(w.leftovers()))
	for name, u := range w.Upgrades {
		if !u.Status.Phase.Final() || hasFinalizer(u) || lacksResult(u) || hasStaleConditions(u) {
			due = append(due, name)
		}
	}
	slices.Sort(due)
	return slices.Compact(due)
}

// ownedBy returns a predicate that matches the progress objects which an upgrade created.
func ownedBy(u *v1alpha1.OSUpgrade) func(*v1alpha1.OSUpgradeProgress) bool {
	return func(p *v1alpha1.OSUpgradeProgress) bool { return p.Labels[v1alpha1.UpgradeUIDLabel] == string(u.UID) }
}

// start handles an upgrade that has not started: it resolves the version in the catalog, waits in the queue, selects the nodes, and finally
// marks the upgrade as started. It changes no node.
func start(w World, u *v1alpha1.OSUpgrade, left leftovers) transition {
	status := *u.Status.DeepCopy()
	status.AwaitingCatalog = false
	reportAs := func(kind transitionKind, phase v1alpha1.UpgradePhase, message string) transition {
		return updateUpgradeStatus(kind, w.Now, u, status, phase, message)
	}
	var awaited string
	if other := w.ahead(u); other != nil {
		awaited = fmt.Sprintf("upgrade %s to end", other.Name)
	} else if len(left) > 0 {
		awaited = left.first()
	}
	switch {
	case stopping(u):
		return reportAs(kindReport, v1alpha1.UpgradeAborted, "the upgrade was aborted before it started")
	case u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.ObservedGeneration == u.Generation:
		if u.Annotations[v1alpha1.RanAsAnnotation] == "" {
			return update(kindPrepare, u, withHistory(u))
		}
		return stay()
	case awaited != "" && status.Version != "" && !u.Status.Refused():
		// The upgrade is queued, and its version is already resolved. The catalog is not needed again until the upgrade can start.
	case w.Resolution == nil:
		return lookUp(Lookups{NeedsImage: true})
	case !w.Resolution.RetryAt.IsZero():
		if status.AwaitingCatalog = true; u.Status.Refused() {
			// What the catalog said when the upgrade was refused does not bind the retry.
			releases.Release{}.Describe(&status)
		}
		return reportAs(kindReport, v1alpha1.UpgradeQueued, "will try again to read "+w.Resolution.Problem).recheckAt(w.Resolution.RetryAt)
	case w.Resolution.Problem != "":
		return reportAs(kindReport, v1alpha1.UpgradeFailed, w.Resolution.Problem)
	default:
		w.Resolution.Describe(&status)
	}
	if awaited != "" {
		if resolved := withResolution(w, u); resolved != nil {
			return update(kindPrepare, u, resolved)
		}
		return reportAs(kindReport, v1alpha1.UpgradeQueued, "waiting for "+awaited)
	}

	nodes, err := w.Select(u.Spec, w.Resolution.Release)
	switch resolved := withResolution(w, u); {
	case err != nil:
		return reportAs(kindConclude, v1alpha1.UpgradeFailed, err.Error())
	case !hasFinalizer(u) || resolved != nil:
		return update(kindConclude, u, withFinalizer(withHistory(cmp.Or(resolved, u))))
	}
	status.Nodes, status.Total, status.StartedAt = nodes, int32(len(nodes)), &metav1.Time{Time: w.Now}
	status.WorkersFirst = w.workersGoFirst(u.Spec, w.Resolution.Release, nodes)
	if len(status.Indexes) > 0 {
		status.PeerToken = w.Resolution.PeerToken
	}
	return reportAs(kindConclude, runningPhase(u.Spec, status), "starting")
}

// withResolution returns a copy of an upgrade whose spec.release holds w.Resolution. It returns nil if there is nothing new to store.
func withResolution(w World, u *v1alpha1.OSUpgrade) *v1alpha1.OSUpgrade {
	if w.Resolution == nil {
		return nil
	}
	// URLs do not count, because a server may sign them anew for each request.
	var described v1alpha1.OSUpgradeStatus
	stored, _ := releases.Resolved(u)
	if stored.Describe(&described); stored.Version == w.Resolution.Version && w.Resolution.IsDescribedBy(described) {
		return nil
	}
	u = u.DeepCopy()
	u.Spec.Release = w.Resolution.Stored(u.UID)
	return u
}

// finish tidies up an upgrade that has ended. It removes the finalizers of the progress objects first, and the upgrade's own finalizer
// last. Once that finalizer is gone, finish only keeps the upgrade's result annotation and conditions up to date.
func finish(w World, u *v1alpha1.OSUpgrade) []transition {
	if !hasFinalizer(u) && lacksResult(u) {
		return []transition{update(kindPrepare, u, withHistory(u))}
	} else if !hasFinalizer(u) {
		return []transition{updateUpgradeStatus(kindReport, w.Now, u, *u.Status.DeepCopy(), u.Status.Phase, u.Status.Message)}
	}
	var transitions []transition
	owns := ownedBy(u)
	for _, name := range slices.Sorted(maps.Keys(w.Progress)) {
		if p := w.Progress[name]; owns(p) && hasFinalizer(p) && len(transitions) < finishBatch {
			transitions = append(transitions, update(kindWithdraw, p, WithoutFinalizer(p)))
		}
	}
	if len(transitions) > 0 {
		return transitions
	}
	return []transition{update(kindCleanUp, u, WithoutFinalizer(withHistory(u)))}
}
