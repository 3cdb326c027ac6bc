package rollout

import (
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleVerifying takes a node that is back through its gate and its soak.
func handleVerifying(r *run, n *nodeView) transition {
	expected, leaving := n.progress.Status.Gate, n.reasonToLeave()
	switch {
	case n.hasOurCordon() && (expected != nil || !r.upgrade.Spec.Gate.Skip): // some pods have nowhere else to go
		return uncordon(n)
	case expected == nil && leaving != "":
		return pass(n)
	case expected == nil:
		return soakThenPass(r, n)
	case !n.gateHasBegun():
		status := n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonGate, "")
		status.Gate = expected.DeepCopy()
		status.Gate.Attempt, status.Gate.Since, status.Gate.Soaked = status.Attempt, microTime(n.now), false
		return report(n, status)
	}
	fault, first := findFault(r, n)
	if first != nil {
		return *first
	}
	fault = gate.Limits{Timeout: r.gateTimeout(), Soak: r.soak()}.Judge(fault, expected, n.now)
	switch {
	case n.isGoingBack() && (fault.None() || fault.Final || leaving != ""):
		return wentBack(n, fault)
	case leaving != "":
		return reportPhase(n, v1alpha1.NodeSkipped, leaving+", after its reboot and before it had passed its gate")
	case fault.None():
		return soakThenPass(r, n).recheckAt(n.now.Add(gate.Poll))
	case fault.Final:
		return failGate(r, n, fault)
	}
	return report(n, n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonGate, fault.Message)).recheckAt(n.now.Add(gate.Poll))
}

// findFault returns what keeps a node from passing its gate, or else a transition that must come before that can be told.
func findFault(r *run, n *nodeView) (gate.Fault, *transition) {
	expected := n.progress.Status.Gate
	switch _, target := n.progress.Request(); {
	case !n.ready():
		return gate.Fault{Message: "it is NotReady"}, nil
	case accepted(n.progress) && !n.hasBooted():
		return gate.Fault{Message: "it has rebooted again, and its agent has not answered since"}, nil
	case !accepted(n.progress) && !n.running.Is(target):
		return gate.Fault{Message: "it is no longer known to run " + target}, nil
	}
	if !r.upgrade.Spec.Gate.Skip {
		fault, missing := gate.CheckPods(r.world.Lists, n.name, expected, n.node.Spec.Unschedulable || r.scheduler.hasCordonedNode())
		if len(missing) > 0 {
			return fault, new(lookUp(Lookups{NeedsLists: missing}))
		} else if !fault.None() {
			return fault, nil
		}
	}
	if r.upgrade.Spec.AfterNode == "" || expected.Soaked || n.isGoingBack() || n.reasonToLeave() != "" {
		return gate.Fault{}, nil
	}
	job := newJob(n.progress, r.upgrade.Spec.AfterNode, "after", expected.FromVersion)
	switch state, known := r.world.Jobs[job.Name]; {
	case !known:
		return gate.Fault{}, new(lookUp(Lookups{NeedsJobs: []Job{job}}))
	case !state.Exists && state.Problem == "":
		return gate.Fault{}, new(startJob(n, job))
	default:
		return state.fault(job), nil
	}
}

// soakThenPass is for a node with which all is well at the moment.
func soakThenPass(r *run, n *nodeView) transition {
	soak := r.soak()
	if gate.WatchesPods(n.progress.Status.Gate) && !r.upgrade.Spec.Gate.Skip {
		soak = max(soak, gate.MinSoak)
	}
	if soak == 0 {
		return pass(n)
	}
	status := n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonSoaking, "it must stay Ready for "+soak.String())
	if status.Gate != nil {
		status.Gate = status.Gate.DeepCopy()
		status.Gate.Soaked, status.Message = true, "it and its pods must stay Ready for "+soak.String()
	}
	// The condition's own time tells of a lapse that the controller did not see.
	if becameReady := readyCondition(n.node).LastTransitionTime.Time; becameReady.After(status.Since.Time) && !becameReady.After(n.now) {
		status.Since = microTime(n.now)
	}
	end := status.Since.Add(soak)
	if t := report(n, status); t.writes() || !n.hasPassed(end) {
		return t.recheckAt(end)
	}
	return pass(n)
}

func pass(n *nodeView) transition { return releaseThen(n, reportPhase(n, v1alpha1.NodeSucceeded, "")) }

func wentBack(n *nodeView, remaining gate.Fault) transition {
	back := n.progress.Spec.GoBack
	message := back.Cause + "; it went back to " + back.Version
	if !remaining.None() {
		message += ", and still " + remaining.Message
	}
	return reportPhase(n, v1alpha1.NodeRolledBack, message)
}

// failGate sends the node back if that is safe and the node is to blame. The rollout halts either way.
func failGate(r *run, n *nodeView, fault gate.Fault) transition {
	spec, running := r.upgrade.Spec, n.running
	stays := func(why string) transition {
		return fail(n, fault.Message+"; it stays on "+running.Version+", as "+why)
	}
	before := Running{Version: n.progress.Status.Gate.FromVersion, Kubelet: n.progress.Status.Gate.FromKubelet}
	switch {
	case spec.Action.OrDefault() != v1alpha1.ActionUpgrade || spec.Gate.OnFailure == v1alpha1.GateHalt || n.progress.DeletionTimestamp != nil:
		return fail(n, fault.Message)
	case fault.Node != n.name:
		return stays("it may not be to blame")
	case whyNotRollBack(running, running.Previous()) != "":
		return stays(whyNotRollBack(running, running.Previous()))
	case ControlPlane(n.node) && (OtherMinor(before.Kubelet, running.Kubelet) || OtherMinor(before.kubernetes(r.target), r.target.kubernetes())):
		return stays("a control-plane node never goes back a minor version of Kubernetes by itself")
	}
	return goBack(n, running.Previous(), fault.Message)
}
