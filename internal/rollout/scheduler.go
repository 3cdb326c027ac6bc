package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/maintenance"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// stagedAhead limits how many nodes may have begun staging without having finished their upgrade. The limit is maxUnavailable
// multiplied by stagedAhead. For control-plane nodes, which reboot one at a time, the limit is stagedAhead itself. See mayStage for the
// exceptions. Staging runs ahead of the reboots so that the next node can fetch its image while another node reboots.
const stagedAhead = 2

// scheduler decides which node may stage or be disrupted (cordoned, drained and rebooted) next. It is the only code that applies the
// maxUnavailable budget, the order of the nodes, the canary limit and the choice of peers to copy from. The handler for a node's state
// queries the scheduler, and returns a claim for what the node needs, such as a share of the budget. Once a scheduler is built, only its
// grant method changes it.
type scheduler struct {
	world World
	spec  v1alpha1.OSUpgradeSpec
	// workersFirst is true if the workers reboot first, and false if the control-plane nodes do. The nodes that reboot first are the first
	// group, and the other nodes are the second group. No node of the second group is disrupted until the whole first group is done.
	workersFirst bool
	running      map[string]Running

	budget *budget
	peers  *peers
	images imageUsers

	// halted is set if a node has failed, or is going back to its previous image.
	halted bool
	// hasBadInput is set while the upgrade's policy or its catalog makes no sense.
	hasBadInput bool
	// holdAll is the reason why no more nodes may be disrupted, or "" if there is none. It does not apply to a node that is going back.
	holdAll string
	// holdSecondGroup is the reason why the nodes that reboot second may not be disrupted yet, or "" if there is none. It does not apply to
	// a node that is going back.
	holdSecondGroup string
	// whyClosed is set while no maintenance window is open, and windowOpens is when the next one opens.
	whyClosed   string
	windowOpens time.Time

	succeeded int
	// retried lists the nodes that have booted the image, have failed, and are being retried.
	retried []*nodeView
	// unfinishedInFirstGroup counts the nodes that reboot first and are not done.
	unfinishedInFirstGroup int
	// stagedInFirstGroup and stagedInSecondGroup count the nodes of each group that have had their turn to stage, and are not done yet.
	stagedInFirstGroup, stagedInSecondGroup int
	// stagingAhead lists the Ready, in-service nodes that reserved their turn to be disrupted earlier in this decision (see claim.place).
	// Most of them are still staging. A node that is later in the rollout's order may be disrupted first, but only if the listed nodes
	// would not then have to wait for it.
	stagingAhead []string
}

// claim is what a node reserves in the scheduler for the rest of one decision.
type claim struct {
	// place reserves the node's turn to be disrupted while the node stages, so that a later node cannot take that turn.
	// This matters when a failed node is retried, because the image may be bad. Without the reservation, a healthy node that is already staged
	// would reboot into that image before the retried node had tried it again.
	place bool
	// stagingSlot counts the node against the limit on how many nodes may stage at once. It has nothing to do with the A/B slots.
	stagingSlot bool
	// download is the download that this decision tells the node to start, or nil if there is none.
	download *v1alpha1.Download
	// budget is set to count the node against maxUnavailable.
	budget bool
}

// newScheduler computes the remaining budget, the number of staged nodes, and any reason why no more nodes may be disrupted.
func newScheduler(r *run, running map[string]Running, foreign map[string]*v1alpha1.OSUpgradeProgress) *scheduler {
	s := &scheduler{
		world: r.world, spec: r.upgrade.Spec, running: running,
		workersFirst: r.upgrade.Status.WorkersFirst || r.upgrade.Spec.Action == v1alpha1.ActionRollback,
		budget:       newBudget(r, foreign), peers: newPeers(r), images: imageUsers{},
	}
	if policy := r.world.PolicyOf(r.upgrade); policy != nil {
		s.hasBadInput = policy.Status.BadInput
	}
	var awaitedNode string
	for _, n := range r.nodes {
		if n.phase() == v1alpha1.NodeSucceeded {
			s.succeeded++
		}
		// A deleted Node is ignored, except in two cases: the node failed after it was told to reboot, or the Node was deleted during the
		// reboot. The image may be to blame in both cases, so the node must still block the rollout.
		failedOnImage := n.phase().IsFailure() && n.progress.HasRebooted()
		if n.node == nil && !failedOnImage && (n.phase().Done() || !n.isLost()) {
			continue
		}
		s.halted = s.halted || hasFailed(n)
		if n.node != nil && n.isRetriedAfterReboot() {
			s.retried = append(s.retried, n)
		}
		toldToStage := n.progress != nil && n.progress.Spec.Step != ""
		if toldToStage && n.node != nil {
			s.images.add(n.node, n.progress.Spec.Image)
		}
		if toldToStage && !n.phase().Done() {
			s.countStaged(n)
		}
		if n.node != nil && !n.phase().Done() && s.inFirstGroup(n) {
			s.unfinishedInFirstGroup++
			awaitedNode = cmp.Or(awaitedNode, n.name)
		}
	}

	s.whyClosed, s.windowOpens = maintenance.Closed(s.spec.Windows, r.world.Now)
	switch {
	case s.halted:
		s.holdAll = "the rollout is halted"
	case r.world.whyPolicyHolds(r.upgrade) != "":
		s.holdAll = r.world.whyPolicyHolds(r.upgrade)
	case s.spec.Paused:
		s.holdAll = "the rollout is paused"
	}
	s.holdSecondGroup = s.whySecondGroupWaits(r, awaitedNode)
	return s
}

// hasFailed reports whether a node has failed, and so halts the rollout. It returns true at the first sign of a failure, even before the
// failure is recorded in the node's phase.
func hasFailed(n *nodeView) bool {
	if n.progress == nil {
		return false
	}
	failedGate := n.progress.Spec.Trial != nil && n.progress.Spec.Trial.Failure != "" && !n.phase().Done()
	return n.phase().IsFailure() || n.isGoingBack() || failedGate || n.failure() != ""
}

func (s *scheduler) inFirstGroup(n *nodeView) bool { return ControlPlane(n.node) != s.workersFirst }

func (s *scheduler) whySecondGroupWaits(r *run, awaitedNode string) string {
	switch {
	case awaitedNode != "" && ControlPlane(s.world.Nodes[awaitedNode]):
		return fmt.Sprintf("control-plane node %s must finish first", awaitedNode)
	case awaitedNode != "":
		return fmt.Sprintf("worker %s must finish first", awaitedNode)
	case s.spec.AllowSkew || s.workersFirst || s.spec.Action.OrDefault() != v1alpha1.ActionUpgrade:
		return ""
	}
	behind := s.world.controlPlaneBehind(r.target, s.running, nil)
	// The workers must not get a newer minor version than the API server. If the rollout includes a node that runs an API server, this rule can be
	// checked only now, after the control-plane nodes are done. For any other rollout, the rule was checked when the rollout started.
	if behind == "" && slices.ContainsFunc(r.nodes, func(n *nodeView) bool { return runsAPIServer(n.node) }) {
		return s.world.apiServerBehind(r.target)
	}
	return behind
}

// grant records a node's claim, so that the nodes which are handled later in this decision must respect the claim.
func (s *scheduler) grant(n *nodeView, c claim) {
	if c.place && n.ready() && s.budget.isAvailable(n.name) {
		s.stagingAhead = append(s.stagingAhead, n.name)
	}
	if c.stagingSlot {
		s.countStaged(n)
		s.images.add(n.node, n.progress.Spec.Image)
	}
	if c.download != nil {
		s.peers.addDownload(n, *c.download)
	}
	if c.budget {
		s.budget.take(n)
	}
}

func (s *scheduler) countStaged(n *nodeView) {
	if s.inFirstGroup(n) {
		s.stagedInFirstGroup++
	} else {
		s.stagedInSecondGroup++
	}
}

// nextLook returns the time of the next decision, if no object changes first. That is the opening of the awaited maintenance window, or one
// minute from now, whichever is sooner.
// The wait is limited to one minute because the wall clock may jump. A single long timer would not notice the jump, and could fire after the
// window has closed.
func (s *scheduler) nextLook() time.Time {
	soon := s.world.Now.Add(time.Minute)
	if s.windowOpens.After(s.world.Now) && s.windowOpens.Before(soon) {
		return s.windowOpens
	}
	return soon
}

// halts reports whether the rollout is halted and the halt stops this node. A halt does not stop a node that is going back.
func (s *scheduler) halts(n *nodeView) bool { return s.halted && n.rules.takesTurns }

// mayStage reports whether it is the node's turn to stage.
func (s *scheduler) mayStage(n *nodeView) bool {
	switch {
	case s.halts(n), s.hasBadInput && n.rules.takesTurns:
		return false
	case s.spec.Action.OrDefault() != v1alpha1.ActionUpgrade: // a rollback or a reboot downloads nothing, so staging needs no limit
		return true
	case n.progress.Spec.Attempt > 1:
		// A retried node is exempt from the staging limit, to prevent a deadlock. Other nodes may have staged and used up the limit, and
		// may be unable to reboot until the retried node has finished.
		return true
	case s.stagesAfterCanary(n):
		return false
	case !s.inFirstGroup(n) && ControlPlane(n.node) && s.stagedInSecondGroup >= stagedAhead:
		return false
	case !s.inFirstGroup(n):
		return s.stagedInFirstGroup+s.stagedInSecondGroup < stagedAhead*s.budget.size
	case ControlPlane(n.node):
		return s.stagedInFirstGroup < stagedAhead
	}
	// This node is in the group that reboots first, so only the nodes of that group count toward its staging limit. The other nodes wait for
	// the first group to finish. If they counted too, they could use up the limit, and the rollout would deadlock.
	return s.stagedInFirstGroup < stagedAhead*s.budget.size
}

// stagesAfterCanary reports whether a node must wait to stage until the canary nodes have passed. The reason for the wait is that staging
// overwrites the node's previous image in the idle slot, and the new image may still turn out to be bad.
func (s *scheduler) stagesAfterCanary(n *nodeView) bool {
	canary, ahead := int(s.spec.Canary), s.stagedInFirstGroup
	if !s.inFirstGroup(n) {
		ahead = s.unfinishedInFirstGroup + s.stagedInSecondGroup
	}
	return s.succeeded < canary && s.succeeded+ahead >= canary
}

// imageProblem returns an error if a node has no image, or has the same image as a node of another architecture.
func (s *scheduler) imageProblem(n *nodeView) error {
	return s.images.check(n.node, n.progress.Spec.Image)
}

// downloadFor returns how a node should fetch its image now. If the node should wait for a peer instead, awaitedPeer names that peer.
func (s *scheduler) downloadFor(n *nodeView) (download v1alpha1.Download, awaitedPeer string) {
	download, awaitedPeer = s.peers.downloadFor(n, s.budget)
	download.LimitRate = s.spec.LimitRate
	return download, awaitedPeer
}

// whyNotDisrupt returns the reason why a node's disruption may not start yet, or "" if it may start.
func (s *scheduler) whyNotDisrupt(n *nodeView) string {
	switch {
	case n.rules.rebootsRegardless:
		return ""
	case s.holdAll != "" && n.rules.takesTurns:
		return s.holdAll
	case !n.ready():
		return skipAdvice(n.name)
	case n.busyWith != "":
		return n.describeBusy()
	case !n.rules.takesTurns:
		return s.whyNoRoom(n)
	case !s.inFirstGroup(n) && s.holdSecondGroup != "":
		return s.holdSecondGroup
	case s.isBeyondCanary(n):
		return "the canary nodes go first; after they have passed, run kubectl monok8s upgrade resume"
	}
	if why := cmp.Or(s.whyNoRoom(n), s.whyFirstNodeGoesAlone(n), s.whyRetriedNodeGoesFirst(n), s.world.workerAhead(s.spec, n.name, s.running, nil)); why != "" {
		return why
	}
	if copier := s.peers.copyingFrom(n.name); copier != "" {
		return fmt.Sprintf("node %s is still copying the image from node %s, which cannot reboot until the copy ends", copier, n.name)
	}
	goesAlone := ControlPlane(n.node) || s.isImageUntried()
	if len(s.stagingAhead) > 0 && (goesAlone || s.budget.left() <= len(s.stagingAhead)) {
		return fmt.Sprintf("node %s must reboot first, and is still staging the image", s.stagingAhead[0])
	}
	// The window comes last, so that it hides no obstacle which would still be there when it opens.
	return s.whyClosed
}

// isBeyondCanary reports whether disrupting the node would exceed spec.canary, the number of nodes that may reboot before a person has to
// resume the rollout.
func (s *scheduler) isBeyondCanary(n *nodeView) bool {
	return s.spec.Canary > 0 && s.succeeded+len(s.budget.disruptedExcept(n.name)) >= int(s.spec.Canary)
}

// isImageUntried reports whether the rollout's action is Upgrade, and no node has succeeded with the new image yet.
func (s *scheduler) isImageUntried() bool {
	return s.succeeded == 0 && s.spec.Action.OrDefault() == v1alpha1.ActionUpgrade
}

// whyFirstNodeGoesAlone returns a reason to wait if no node has succeeded with the new image yet, and another node is already out of service
// to try that image. Otherwise it returns "". Only one node at a time may try an unproven image, however large maxUnavailable is.
func (s *scheduler) whyFirstNodeGoesAlone(n *nodeView) string {
	if !s.isImageUntried() {
		return ""
	}
	if others := s.budget.disruptedExcept(n.name); len(others) > 0 {
		return fmt.Sprintf("node %s is the first to try the image, and must pass before any other node reboots", slices.Min(others))
	}
	return ""
}

// whyRetriedNodeGoesFirst keeps an image that has failed on one node from a node that has not booted it yet. A node of the first group does
// not wait for one of the second, which waits for it.
func (s *scheduler) whyRetriedNodeGoesFirst(n *nodeView) string {
	for _, other := range s.retried {
		if !slices.Contains(s.retried, n) && (s.inFirstGroup(other) || !s.inFirstGroup(n)) {
			return fmt.Sprintf("node %s is being retried, and must pass before any other node reboots", other.name)
		}
	}
	return ""
}

// whyNoRoom returns the reason why the budget does not allow the node to become unavailable, or "" if the budget allows it.
func (s *scheduler) whyNoRoom(n *nodeView) string { return s.budget.whyNoRoom(n) }

// hasNodeInService reports whether the cluster has at least one node that is Ready and does not count against maxUnavailable.
func (s *scheduler) hasNodeInService() bool {
	for name, node := range s.world.Nodes {
		if component.NodeReady(node) && s.budget.isAvailable(name) {
			return true
		}
	}
	return false
}

// CanaryPassed reports whether a rollout's canary nodes have passed, and the remaining nodes wait for the rollout to be resumed.
func CanaryPassed(spec v1alpha1.OSUpgradeSpec, status v1alpha1.OSUpgradeStatus) bool {
	reached := spec.Canary > 0 && status.Succeeded >= spec.Canary
	return reached && status.Active == 0 && status.Succeeded+status.Skipped < status.Total
}

func skipAdvice(node string) string {
	return fmt.Sprintf("node %s is NotReady: repair the node, or run kubectl monok8s upgrade skip --node %[1]s", node)
}
