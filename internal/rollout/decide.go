package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// decision is one call of Decide.
type decision struct {
	World
	Plan

	upgrade *v1alpha1.OSUpgrade
}

// Decide returns the next steps of the named upgrade, which may no longer exist.
func Decide(w World, name string) Plan {
	d := &decision{World: w, upgrade: w.Upgrades[name]}
	d.Waits = map[string]string{}
	switch u := d.upgrade; {
	case u == nil:
		d.sweep(name)
	case u.Status.Phase.Final() && hasFinalizer(u):
		d.write(u, WithoutFinalizer(u))
	case u.Status.Phase.Final():
	case u.Status.StartedAt == nil:
		d.start()
	default:
		r := d.newRun(v1alpha1.UpgradeUIDLabel, string(u.UID))
		r.advance()
		r.summarize()
	}
	return d.Plan
}

// Due returns the names that Decide may have something to say about.
func (w World) Due() []string {
	due := map[string]bool{}
	for name, u := range w.Upgrades {
		due[name] = !u.Status.Phase.Final() || hasFinalizer(u)
	}
	for _, node := range w.Nodes {
		if name := node.Annotations[v1alpha1.CordonAnnotation]; name != "" && w.Upgrades[name] == nil {
			due[name] = true
		}
	}
	for _, p := range w.Progress {
		if name := p.Labels[v1alpha1.UpgradeLabel]; name != "" && w.Upgrades[name] == nil && hasFinalizer(p) {
			due[name] = true
		}
	}
	maps.DeleteFunc(due, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(due))
}

// start takes an upgrade from its creation to the head of the queue. It touches no node.
func (d *decision) start() {
	u := d.upgrade
	status, other := *u.Status.DeepCopy(), d.ahead(u)
	switch {
	case stopping(u):
		d.report(status, v1alpha1.UpgradeAborted, "aborted before it started")
		return
	case u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.ObservedGeneration == u.Generation:
		return
	case other != nil && status.Checksum != "": // its catalog was good, and is not needed until its turn
	case d.Resolution == nil:
		d.NeedsImage = true
		return
	case d.Resolution.Problem != "":
		d.report(status, v1alpha1.UpgradeFailed, d.Resolution.Problem)
		return
	default:
		status.Version, status.Checksum = d.Resolution.Image.Version, d.Resolution.Image.Checksum
	}

	if other != nil {
		d.report(status, v1alpha1.UpgradeQueued, fmt.Sprintf("waiting for upgrade %s to end", other.Name))
		return
	}
	d.NeedsFresh = true
	nodes, err := d.Select(u.Spec, status.Version)
	switch {
	case err != nil:
		d.report(status, v1alpha1.UpgradeFailed, err.Error())
	case !hasFinalizer(u):
		d.write(u, withFinalizer(u))
	default:
		status.Nodes, status.Total, status.StartedAt = nodes, int32(len(nodes)), &metav1.Time{Time: d.Now}
		d.report(status, goingPhase(u), "starting")
	}
}

func goingPhase(u *v1alpha1.OSUpgrade) v1alpha1.UpgradePhase {
	if u.Spec.Paused {
		return v1alpha1.UpgradePaused
	}
	return v1alpha1.UpgradeRunning
}

// sweep tidies up after an upgrade that was deleted with its finalizer stripped, as if it were aborted.
func (d *decision) sweep(name string) {
	nodes := map[string]bool{}
	for _, node := range d.Nodes {
		if node.Annotations[v1alpha1.CordonAnnotation] == name {
			nodes[node.Name] = true
		}
	}
	for _, p := range d.Progress {
		if p.Labels[v1alpha1.UpgradeLabel] == name && (hasFinalizer(p) || !p.Finished()) {
			nodes[p.Spec.NodeName] = true
		}
	}
	if len(nodes) == 0 {
		return
	}
	d.upgrade = &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.OSUpgradeSpec{Abort: true},
		Status:     v1alpha1.OSUpgradeStatus{Nodes: slices.Sorted(maps.Keys(nodes))},
	}
	d.newRun(v1alpha1.UpgradeLabel, name).advance()
	d.NeedsFresh = len(d.Writes) > 0 // it may only seem to be gone
}

func (d *decision) write(old, changed Object) {
	d.Writes = append(d.Writes, Write{Old: old, New: changed})
}

// again asks for another decision no later than t.
func (d *decision) again(t time.Time) {
	if wait := max(t.Sub(d.Now), time.Millisecond); d.Again == 0 || wait < d.Again {
		d.Again = wait
	}
}

// expired reports whether limit has passed since a time, and if not, comes back when it has.
func (d *decision) expired(since time.Time, limit time.Duration) bool {
	deadline := since.Add(limit)
	if d.Now.Before(deadline) {
		d.again(deadline)
		return false
	}
	return true
}
