package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file has the handlers for the states between a node's selection and the end of its staging. The node is in service throughout.

// agentStartTimeout is the longest that handlePending waits for an agent to start after a boot, before it tells the agent to stage.
const agentStartTimeout = 2 * time.Minute

// handleNew creates the node's progress object, unless the rollout is being aborted or deleted. If the node still has this rollout's
// cordon, for example because its earlier progress object was deleted, handleNew first uncordons the node. The cordon stays if the node has
// an unfinished progress object that does not belong to this rollout.
func handleNew(r *run, n *nodeView) transition {
	var image v1alpha1.Image
	release, resolved := releases.Resolved(r.upgrade)
	switch resolution := r.world.Resolution; {
	case n.hasOurCordon() && n.busyWith == "":
		return uncordon(n)
	case stopping(r.upgrade):
		return stay()
	case r.upgrade.Spec.Action == v1alpha1.ActionReboot:
	case r.upgrade.Spec.Action == v1alpha1.ActionRollback:
		image.Version = n.running.Previous()
	case resolved:
		image = release.For(n.node)
	case resolution == nil:
		// An upgrade has no spec.release if an earlier build started it, or if someone has replaced its spec.
		return lookUp(Lookups{NeedsImage: true})
	case resolution.Problem != "":
		return stay().waiting(resolution.Problem).recheckAt(resolution.RetryAt)
	default:
		image = resolution.For(n.node)
	}
	return update(kindPrepare, nil, r.scheduler.peers.enlist(n, newProgress(r.upgrade, n.name, image))).claiming(claim{place: true})
}

// handleLeftCordoned uncordons a node that an earlier attempt left cordoned, so that the node is in service when this attempt starts.
func handleLeftCordoned(_ *run, n *nodeView) transition {
	return uncordon(n).claiming(claim{place: true})
}

// handleUpToDate marks a node that needs no work as skipped.
func handleUpToDate(_ *run, n *nodeView) transition {
	return updateStatus(kindConclude, n, upToDateStatus(n))
}

func upToDateStatus(n *nodeView) v1alpha1.OSUpgradeProgressStatus {
	image := n.progress.Spec.Image
	message := "already runs " + image.Version
	if n.upgrade.Spec.Action == v1alpha1.ActionReboot {
		message = "needs no reboot"
	} else if n.running.OtherImage(image) {
		message += ", but from an image with another checksum: to replace that image, run kubectl monok8s upgrade start with --reinstall"
	}
	return n.statusIn(v1alpha1.NodeSkipped, v1alpha1.ReasonUpToDate, message)
}

// handlePending tells the agent to stage, when it is the node's turn.
func handlePending(r *run, n *nodeView) transition {
	pending := reportPhase(n, v1alpha1.NodePending, "")
	switch {
	case !n.ready():
		return waitInService(r, n, v1alpha1.NodePending, skipAdvice(n.name))
	case n.busyWith != "":
		return pending.waiting(n.describeBusy())
	case !r.scheduler.mayStage(n):
		return pending
	}

	turn, fitness := claim{place: true, stagingSlot: true}, n.fitness()
	// Wait if the agent has not reported since the node booted, or has not confirmed the running slot yet. The agent's next report may show
	// that the node is up to date, and so needs no staging. If this wait times out, the node is told to stage anyway, and the staging timeout
	// applies.
	if fitness.Answer == NotYet && fitness.Obstacle != OtherBuild {
		status := n.statusIn(v1alpha1.NodePending, v1alpha1.ReasonAwaitingAgent, "the agent has not finished starting")
		if deadline := status.Since.Add(min(agentStartTimeout, r.nodeTimeout())); !n.hasPassed(deadline) {
			return report(n, status).recheckAt(deadline).claiming(turn)
		}
	}
	if n.running.OtherBuild && n.rules.looksFirst {
		return pending.waiting(describeUnfit(n, ofOtherBuild)).claiming(turn)
	}
	if why := cmp.Or(whyRequestIsImpossible(r, n), whyStepIsForbidden(r, n)); why != "" {
		return fail(n, why).claiming(turn)
	}
	download, awaitedPeer := r.scheduler.downloadFor(n)
	if awaitedPeer != "" {
		return pending.waiting("the node will copy the image from a peer, such as node " + awaitedPeer + ", and is waiting until a peer can serve it").claiming(turn)
	}
	requested := n.progress.DeepCopy()
	requested.Spec.Step, requested.Spec.Download = v1alpha1.StepStage, download
	// A retry may be for an image that has moved, or whose server needs another certificate.
	release, resolved := releases.Resolved(r.upgrade)
	if resolved && release.IsDescribedBy(r.upgrade.Status) && release.For(n.node).Checksum == requested.Spec.Image.Checksum {
		requested.Spec.Image = release.For(n.node)
	}
	if requested.Spec.Image.URL != "" {
		requested.Spec.Image.CABundle = r.upgrade.Spec.CABundle
	}
	turn.download = &download
	return update(kindPrepare, n.progress, requested).claiming(turn)
}

func describeUnfit(n *nodeView, fitness Fitness) string {
	return fmt.Sprintf("node %s cannot be %s yet: %s", n.name, PastTense(n.upgrade.Spec.Action), fitness.Reason)
}

// whyRequestIsImpossible returns the reason why the agent would be unable to carry out the node's request, or "" if there is none.
func whyRequestIsImpossible(r *run, n *nodeView) string {
	switch action, version := n.progress.Request(); action {
	case v1alpha1.ActionRollback:
		return whyNotRollBack(n, version)
	case v1alpha1.ActionReboot:
		return n.fitness().Reason
	}
	// For an upgrade, the agent has the last word on its hook and slots, because they may have been repaired since it wrote its OSNode.
	if err := r.scheduler.imageProblem(n); err != nil {
		return err.Error()
	}
	return ""
}

// whyStepIsForbidden repeats the checks for downgrades and version skew, and returns "" if they pass.
// The checks are repeated because the node may turn out to run a different version than the rollout assumed when it started.
func whyStepIsForbidden(r *run, n *nodeView) string {
	if action, _ := n.progress.Request(); action != v1alpha1.ActionUpgrade || n.running.Unknown() {
		return ""
	}
	if err := releases.CheckStep(r.upgrade.Spec, n.name, n.running.Installed, r.target); err != nil {
		return err.Error()
	}
	return ""
}

// handleStaging waits for the agent to finish staging, and fails the node if the staging stalls. It also passes any change of the upgrade's
// spec.limitRate on to the agent.
func handleStaging(r *run, n *nodeView) transition {
	p, keepPlace := n.progress, claim{place: true}
	if n.isStaged() {
		return reportPhase(n, v1alpha1.NodeStaged, "").claiming(keepPlace)
	}
	if limit := r.upgrade.Spec.LimitRate; p.Spec.Download.LimitRate != limit {
		limited := p.DeepCopy()
		limited.Spec.Download.LimitRate = limit
		return update(kindPrepare, p, limited).claiming(keepPlace)
	}
	var wait string
	switch {
	case !n.ready():
		wait = skipAdvice(n.name)
	case p.CurrentState() == "":
		wait = fmt.Sprintf("the agent on %s has not answered yet", n.name)
	case !inBoot(n.node, p.Status.Agent.BootID):
		wait = fmt.Sprintf("node %s has rebooted, and its agent has not answered since", n.name)
	}
	return followStaging(n, r.nodeTimeout()).waiting(wait).claiming(keepPlace)
}

// followStaging fails the node if its download makes no progress for the duration `timeout`. It records progress in the status at most once
// every timeout/4. It uses the controller's clock, because a board's clock may be wrong.
func followStaging(n *nodeView, timeout time.Duration) transition {
	status := n.statusIn(v1alpha1.NodeStaging, "", "")
	var bytes int64
	timeoutMessage := fmt.Sprintf("the agent did not answer within %s; see kubectl monok8s status", timeout)
	if agent := n.progress.Status.Agent; n.progress.CurrentState() != "" {
		bytes = agent.Bytes
		timeoutMessage = strings.TrimSuffix(fmt.Sprintf("staging has made no progress for %s: %s", timeout, agent.Message), ": ")
	}
	// If the download has restarted, the byte count drops. Lower SeenBytes to match, so that the code below does not mistake the drop for
	// progress.
	status.SeenBytes = min(status.SeenBytes, bytes)
	if bytes == status.SeenBytes {
		return reportUntil(n, status, status.Since.Add(timeout), timeoutMessage)
	}
	if nextNote := status.Since.Add(timeout / 4); !n.hasPassed(nextNote) {
		return report(n, status).recheckAt(nextNote)
	}
	status.SeenBytes, status.Since = bytes, microTime(n.now)
	return report(n, status)
}
