package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleRebootRequested waits for the agent to accept the request to reboot, and fails the node after the node timeout.
func handleRebootRequested(r *run, n *nodeView) transition {
	isInService := !n.node.Spec.Unschedulable || !n.phase().Active()
	if isInService || r.scheduler.halts(n) {
		return update(kindWithdraw, n.progress, Withdrawn(n.progress))
	}
	waitingFor, timeoutMessage := "the agent has not begun the reboot yet", fmt.Sprintf("the agent did not begin the reboot within %s", r.nodeTimeout())
	if n.rules.rebootsRegardless {
		waitingFor += "; if the agent is dead, the board's deadline (a timer on the node) will reboot the node"
		timeoutMessage += "; the new slot is not confirmed, so a power cycle will boot " + n.progress.Spec.GoBack.Version
	}
	return reportUntil(n, n.statusIn(v1alpha1.NodeRebooting, "", waitingFor), n.rebootOrder().At.Add(r.nodeTimeout()), timeoutMessage)
}

// handleRebooting waits for the node to come back. Once the agent has accepted the request, nothing cancels the reboot, not even an abort.
func handleRebooting(r *run, n *nodeView) transition {
	phase, waitingFor := describeReboot(n)
	timeout := r.nodeTimeout() + drillWait(n)
	deadline := n.rebootOrder().At.Add(timeout)
	cause, nextLook := v1alpha1.CauseUnknown, deadline
	if due := n.rebootOrder().At.Add(agentOverdueAfter); !n.hasPassed(due) {
		nextLook = due
	} else if n.ready() && !inBoot(n.node, n.progress.Status.Agent.BootID) {
		query := gate.Query{Node: n.name}
		pods, known := r.world.Lists[query]
		if !known {
			return lookUp(Lookups{NeedsLists: []gate.Query{query}})
		} else if slices.ContainsFunc(pods, func(pod gate.Pod) bool { return pod.Agent && pod.CannotPull }) {
			cause, waitingFor = v1alpha1.CauseSite, ImageIsGone
		}
		nextLook = n.now.Add(agentOverdueAfter)
	}
	if !n.hasPassed(deadline) {
		return renewTrialOr(r, n, report(n, n.statusIn(phase, "", waitingFor)).recheckAt(deadline).recheckAt(nextLook))
	}
	timeoutMessage := fmt.Sprintf("timed out after %s: %s", timeout, waitingFor)
	if n.progress.Spec.Trial != nil && midReboot(n.progress) {
		timeoutMessage += "; the new slot is not confirmed, so the next reboot returns the node to " + VersionBefore(n.progress)
	}
	return endIn(n, v1alpha1.NodeFailed, cause, timeoutMessage)
}

// ImageIsGone is the message for a node whose agent cannot start, because the node no longer has our container image.
const ImageIsGone = "the agent cannot start, because its container image is gone from the node, and cannot be pulled: run kubectl monok8s image load. " +
	"CRI-O erases images at boot unless crio-wipe.service is disabled and version_file_persist is empty"

// agentOverdueAfter is how long after a request to reboot a missing agent is worth a look at its pod, and how often that look is repeated.
const agentOverdueAfter = 10 * time.Second

// describeReboot returns the phase and the message that show how far the reboot has progressed since the agent accepted the request.
func describeReboot(n *nodeView) (v1alpha1.NodePhase, string) {
	agent := n.progress.Status.Agent
	agentIsBack := agent.State != v1alpha1.AgentRebooting
	readyInOtherBoot := n.ready() && !inBoot(n.node, agent.BootID)
	switch {
	case n.node == nil:
		return v1alpha1.NodeRebooting, lostAdvice(n.name)
	case agentIsBack && readyInOtherBoot && !inBoot(n.node, n.rebootOrder().BootID):
		return v1alpha1.NodeVerifying, "the node has rebooted again, and its agent has not answered since"
	case agentIsBack:
		return v1alpha1.NodeVerifying, "the kubelet has not reported Ready since the reboot"
	case !component.ManagedNode(n.node.Labels):
		return v1alpha1.NodeRebooting, fmt.Sprintf("the reboot cannot be verified, because the node has lost the label that lets the agent run there: "+
			"run kubectl label node %s %s=true", n.name, component.ManagedNodeLabel)
	case agent.Message != "":
		return v1alpha1.NodeRebooting, agent.Message
	case readyInOtherBoot:
		return v1alpha1.NodeRebooting, "the node is back, but its agent has not answered yet"
	}
	return v1alpha1.NodeRebooting, "the node has not come back yet"
}

// handleLost handles the retry of a node whose Node object was deleted during the reboot. The Node is still missing, so the node fails
// again.
func handleLost(_ *run, n *nodeView) transition { return fail(n, lostAdvice(n.name)) }

func lostAdvice(node string) string {
	return "the Node object was deleted before the reboot could be verified: " +
		"wait for the node to register again, or run kubectl monok8s upgrade skip --node " + node
}
