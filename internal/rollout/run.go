package rollout

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// run holds the data for one decision about a rollout that has started.
type run struct {
	world   World
	upgrade *v1alpha1.OSUpgrade
	// target has no images, because each node's image is in its progress object.
	target releases.Release
	// nodes are the selected nodes, in the rollout's order.
	nodes     []*nodeView
	byName    map[string]*nodeView
	scheduler *scheduler
	watch     watch
	// cluster is the view of the cluster that is passed to the gate package.
	cluster gate.Cluster
	// retriesNow is set if the upgrade's policy retries the failed nodes in this decision.
	retriesNow bool
}

// step is the state and the transition that one decision has computed for one node.
type step struct {
	transition

	node  *nodeView
	state state
}

// newRun gathers what is known about each selected node. The owns callback reports whether a progress object belongs to this rollout.
func newRun(w World, u *v1alpha1.OSUpgrade, owns func(*v1alpha1.OSUpgradeProgress) bool) *run {
	ours := make(map[string]*v1alpha1.OSUpgradeProgress, len(u.Status.Nodes))
	for _, p := range w.Progress {
		if owns(p) {
			ours[p.Spec.NodeName] = p
		}
	}
	foreign, running, skipped := foreignRequests(w, ours), w.Running(), sets.New(u.Spec.SkipNodes...)
	r := &run{world: w, upgrade: u, target: releases.Release{Version: u.Status.Version, Kubernetes: u.Status.Kubernetes}, nodes: make([]*nodeView, len(u.Status.Nodes)), byName: make(map[string]*nodeView, len(u.Status.Nodes))}
	for i, name := range u.Status.Nodes {
		r.nodes[i] = &nodeView{name: name, now: w.Now, upgrade: u, node: w.Nodes[name], progress: ours[name], running: running[name], skipped: skipped.Has(name)}
		r.nodes[i].rules, r.byName[name] = rulesFor(r.nodes[i]), r.nodes[i]
		if p := foreign[name]; p != nil {
			r.nodes[i].busyWith = p.Name
		}
	}
	r.cluster = gate.Cluster{Now: w.Now, Lists: w.Lists, Wanted: w.Wanted, Upgraded: func(node string) bool {
		return r.byName[node] != nil && r.byName[node].runsNewImage()
	}}
	r.cluster.OldImageSince, r.cluster.IsServer = r.oldImageSince, func(node string) bool { return ControlPlane(w.Nodes[node]) }
	for _, p := range ours {
		if p.Status.Gate != nil {
			r.cluster.Flaky = r.cluster.Flaky.With(p.Status.Gate.Flaky)
		}
	}
	r.scheduler = newScheduler(r, running, foreign)
	r.watch, r.retriesNow = newWatch(r), r.scheduler.halted && r.retryIsDue()
	return r
}

// foreignRequests finds the unfinished progress objects that ask an agent for work and do not belong to this rollout. It returns one per
// node, keyed by node name. If a node has several such objects, an object that is rebooting the node takes precedence.
func foreignRequests(w World, ours map[string]*v1alpha1.OSUpgradeProgress) map[string]*v1alpha1.OSUpgradeProgress {
	foreign := map[string]*v1alpha1.OSUpgradeProgress{}
	for _, p := range w.Progress {
		name := p.Spec.NodeName
		our, found := ours[name], foreign[name]
		switch {
		case p == our || w.Nodes[name] == nil || p.Finished():
		case p.CurrentState() == "" && our != nil && our.CurrentState() != "" && !our.Finished():
			// The agent has begun work on this rollout's progress object, and will finish that work first. The other progress object, p,
			// therefore has to wait, and does not block this rollout.
		case InFlight(p):
			foreign[name] = p
		case p.Spec.Step != "" && (found == nil || (!InFlight(found) && found.Name < p.Name)):
			foreign[name] = p
		}
	}
	return foreign
}

// advance computes each node's next transition. It runs the handlers in the rollout's order, so that whatever an earlier node claims, such
// as a share of maxUnavailable, is no longer available to later nodes.
func (r *run) advance() []step {
	steps := make([]step, len(r.nodes))
	for i, n := range r.nodes {
		state := observe(n)
		steps[i] = step{transition: handlers[state](r, n), node: n, state: state}
		noteNextTry(r, n, steps[i].transition)
		r.scheduler.grant(n, steps[i].claim)
	}
	for _, s := range steps {
		for _, culprit := range s.blame.nodes {
			steps[slices.Index(r.nodes, culprit)].transition = goBack(culprit, s.blame.cause())
		}
	}
	// If this decision has found a failure, the failure must be stored before any other work starts. A plan's writes may be carried out in
	// any order, so keep only the transitions that halt the rollout. For every other node, keep only what it is waiting for and when to
	// recheck it.
	if slices.ContainsFunc(steps, step.haltsRollout) {
		for i, s := range steps {
			if !s.haltsRollout() {
				steps[i].transition = transition{waitingFor: s.waitingFor, recheck: s.recheck}
			}
		}
	}
	return steps
}

func (r *run) nodeTimeout() time.Duration {
	return durationOr(r.upgrade.Spec.NodeTimeout, v1alpha1.DefaultNodeTimeout)
}

func (r *run) gateTimeout() time.Duration {
	return durationOr(r.upgrade.Spec.Gate.Timeout, v1alpha1.DefaultGateTimeout)
}

func (r *run) drainTimeout() time.Duration {
	return durationOr(r.upgrade.Spec.Drain.Timeout, v1alpha1.DefaultDrainTimeout)
}

func (r *run) soak() time.Duration { return durationOr(r.upgrade.Spec.Soak, v1alpha1.DefaultSoak) }

// shortSoak is how long a workload must stay ready on an image that it has just moved to, while a drained node waits.
func (r *run) shortSoak() time.Duration {
	return min(max(r.soak(), gate.MinSoak), v1alpha1.DefaultSoak)
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	return cmp.Or(d, &metav1.Duration{Duration: fallback}).Duration
}
