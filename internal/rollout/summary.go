package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// reportInterval is the minimum time between two writes of an upgrade's status. It applies only while the controller still has writes or
// lookups to do for some node. A change of the upgrade's phase is not delayed.
const reportInterval = 2 * time.Second

// summarize returns the transition that updates the upgrade's status. The phases Succeeded, Aborted and Failed are written only once the
// controller has nothing left to write for any node. This way, a user never sees the result while the controller is still uncordoning
// nodes.
func summarize(r *run, steps []step) transition {
	u, status := r.upgrade, countNodes(r)
	phase := runningPhase(u.Spec, status)
	reportAs := func(kind transitionKind, phase v1alpha1.UpgradePhase, message string) transition {
		if why := r.world.whyPolicyHolds(u); why != "" && !phase.Final() && !strings.Contains(message, why) {
			message += "; " + why
		}
		return updateUpgradeStatus(kind, r.world.Now, u, status, phase, message)
	}
	busy := slices.ContainsFunc(steps, func(s step) bool { return s.writes() || s.lookups.NeedsLookups() || s.lookups.NeedsCatalog() })
	if busy && (r.scheduler.halted || slices.ContainsFunc(steps, step.haltsRollout)) {
		return stay()
	}
	if busy && u.Status.Phase == phase && u.Status.UpdatedAt != nil {
		if due := u.Status.UpdatedAt.Add(reportInterval); r.world.Now.Before(due) {
			return stay().recheckAt(due)
		}
	}

	allHaveResults := status.Succeeded+status.Skipped+status.Failed == status.Total
	goingBack := findNode(steps, func(s step) bool { return s.node.isGoingBack() })
	failed := cmp.Or(
		findNode(steps, func(s step) bool { return s.node.phase().IsFailure() && s.node.progress.Cause() == v1alpha1.CauseImage }),
		findNode(steps, func(s step) bool { return s.node.phase().IsFailure() }),
	)
	silent := findNode(steps, func(s step) bool { return s.state == stateRechecking && s.node.running.Unknown() })
	degraded := findNode(steps, func(s step) bool { return s.state == stateDegraded })
	switch {
	case stopping(u) && allHaveResults && !busy:
		return reportAs(kindConclude, v1alpha1.UpgradeAborted, "aborted with "+tally(r, status))
	case stopping(u):
		return reportAs(kindReport, v1alpha1.UpgradeRunning, "aborting: "+activity(r, steps))
	case goingBack != nil:
		back := goingBack.progress.Spec.GoBack
		return reportAs(kindReport, v1alpha1.UpgradeRunning, fmt.Sprintf("node %s is going back to %s: %s", goingBack.name, back.Version, back.Cause))
	case failed != nil:
		status.HaltedBy = v1alpha1.Halt{Node: failed.name, Phase: failed.phase(), Cause: failed.progress.Cause(), NextTryAt: r.retryAt()}
		return reportAs(kindReport, v1alpha1.UpgradeFailed, fmt.Sprintf("halted by node %s (%s): %s", failed.name, failed.phase(), failed.progress.Status.Message))
	case allHaveResults && silent != nil:
		return reportAs(kindReport, phase, fmt.Sprintf("waiting: node %s has rebooted since it reached the target version, "+
			"and its agent has not reported the running version", silent.name))
	case degraded != nil:
		return reportAs(kindReport, phase, fmt.Sprintf("waiting for node %s to recover: %s", degraded.name, degraded.progress.Status.Message))
	case allHaveResults && r.watch.missing.Any():
		return lookUpMissing(r.watch.missing)
	case allHaveResults && !busy:
		return reportAs(kindConclude, v1alpha1.UpgradeSucceeded, tally(r, status))
	case CanaryPassed(u.Spec, status):
		unproven, missing := unprovenWorkloads(r)
		if missing.Any() {
			return lookUpMissing(missing)
		}
		status.CanaryPassedAt = cmp.Or(status.CanaryPassedAt, &metav1.Time{Time: r.world.Now.Truncate(time.Second)})
		return reportAs(kindReport, phase, "the canary has passed, with "+tally(r, status)+unproven)
	}
	return reportAs(kindReport, phase, activity(r, steps))
}

// unprovenWorkloads returns a note on the workloads that the canary has not tested, for the person who is about to resume the rollout.
// To limit the requests to the API server, the function looks at the pods of at most maxNodes upgraded nodes, and of at most maxNodes nodes
// that have yet to be upgraded.
func unprovenWorkloads(r *run) (note string, missing gate.Missing) {
	const maxNodes = 10
	var upgraded, waiting []string
	for _, n := range r.nodes {
		if n.runsNewImage() {
			upgraded = append(upgraded, n.name)
		} else if n.node != nil && !n.hasResult() {
			waiting = append(waiting, n.name)
		}
	}
	if r.upgrade.Spec.Gate.Skip {
		return "", missing
	}
	workloads, missing := r.cluster.Unproven(slices.Concat(upgraded[:min(len(upgraded), maxNodes)], waiting[:min(len(waiting), maxNodes)]))
	if len(workloads) == 0 {
		return "", missing
	}
	return "; these workloads have not run on the new image yet: " + text.List(workloads), missing
}

// findNode returns the node of the first step for which matches returns true, or nil if there is no such step.
func findNode(steps []step, matches func(step) bool) *nodeView {
	if i := slices.IndexFunc(steps, matches); i >= 0 {
		return steps[i].node
	}
	return nil
}

// countNodes returns the upgrade's status with its counts brought up to date.
func countNodes(r *run) v1alpha1.OSUpgradeStatus {
	status := *r.upgrade.Status.DeepCopy()
	status.Active, status.Succeeded, status.Skipped, status.Failed, status.HaltedBy = 0, 0, 0, 0, v1alpha1.Halt{}
	for _, n := range r.nodes {
		switch phase := n.phase(); {
		case phase.Active():
			status.Active++
		case phase.IsFailure():
			status.Failed++
		case phase == v1alpha1.NodeSucceeded:
			status.Succeeded++
		case phase == v1alpha1.NodeSkipped, n.progress == nil && stopping(r.upgrade):
			status.Skipped++
		}
	}
	return status
}

// runningPhase returns the phase of a rollout that has neither ended nor halted: either Paused or Running.
func runningPhase(spec v1alpha1.OSUpgradeSpec, status v1alpha1.OSUpgradeStatus) v1alpha1.UpgradePhase {
	if spec.Paused || CanaryPassed(spec, status) {
		return v1alpha1.UpgradePaused
	}
	return v1alpha1.UpgradeRunning
}

// tally returns the summary of a rollout that has ended or whose canary has passed. The summary says how many nodes succeeded and how many
// were skipped, and names special cases, such as nodes that went back. For a drill that has passed, it gives the drill's result instead.
func tally(r *run, status v1alpha1.OSUpgradeStatus) string {
	if len(r.nodes) == 0 {
		return "no node was left to roll back"
	}
	if n := r.nodes[0]; r.upgrade.Spec.Drill && n.phase() == v1alpha1.NodeSucceeded {
		return fmt.Sprintf("the drill has passed on node %s: %s", n.name, n.progress.Status.Message)
	}
	message := fmt.Sprintf("%d of %s %s", status.Succeeded, text.Count(len(r.nodes), "node"), PastTense(r.upgrade.Spec.Action))
	if status.Version != "" {
		message += " to " + status.Version
	}
	if status.Skipped > 0 {
		message += fmt.Sprintf(", %d skipped", status.Skipped)
	}
	var unconfirmed, otherImage, wentBack []string
	for _, n := range r.nodes {
		if n.phase() == v1alpha1.NodeRolledBack {
			wentBack = append(wentBack, n.name)
		}
		if n.isUnconfirmed() && r.upgrade.Spec.Action != v1alpha1.ActionReboot {
			unconfirmed = append(unconfirmed, n.name)
		} else if n.phase() == v1alpha1.NodeSkipped && n.mustRunTarget() && n.running.OtherImage(n.progress.Spec.Image) {
			otherImage = append(otherImage, n.name)
		}
	}
	note := func(format string, nodes []string) {
		if len(nodes) > 0 {
			message += "; " + fmt.Sprintf(format, text.List(nodes))
		}
	}
	note("%s went back to the previous image", wentBack)
	note("the new slot was not confirmed on %s, so the next reboot will boot the old image", unconfirmed)
	note("the target version already runs on %s, but from an image with another checksum: to replace that image, run kubectl monok8s upgrade start with --reinstall", otherImage)
	note("%s joined after the start of the rollout, and so took no part", r.world.Joined(r.upgrade))
	return message
}

// activity returns the status message of a running rollout. The message describes one unfinished node, chosen in this order of preference:
// an active node (draining, rebooting or verifying), a staged node, a staging node, and any node that is waiting. Staged nodes lose their
// priority while scheduler.stagingAhead lists any node, which usually means that another node is still staging.
func activity(r *run, steps []step) string {
	for _, relevant := range []func(step) bool{
		func(s step) bool { return s.node.phase().Active() },
		func(s step) bool { return s.node.phase() == v1alpha1.NodeStaged && len(r.scheduler.stagingAhead) == 0 },
		func(s step) bool { return s.node.phase() == v1alpha1.NodeStaging },
		func(s step) bool { return s.waitingFor != "" },
	} {
		i := slices.IndexFunc(steps, relevant)
		if i < 0 {
			continue
		}
		if wait := steps[i].waitingFor; wait != "" {
			return "waiting: " + wait
		}
		n := steps[i].node
		return strings.TrimSuffix(fmt.Sprintf("node %s is %s: %s", n.name, strings.ToLower(string(n.phase())), n.progress.Status.Message), ": ")
	}
	return "starting"
}

var upgradeConditions = []struct {
	name   string
	trueIn []v1alpha1.UpgradePhase
}{
	{v1alpha1.ConditionProgressing, []v1alpha1.UpgradePhase{v1alpha1.UpgradeRunning}},
	{v1alpha1.ConditionSucceeded, []v1alpha1.UpgradePhase{v1alpha1.UpgradeSucceeded}},
	{v1alpha1.ConditionFailed, []v1alpha1.UpgradePhase{v1alpha1.UpgradeFailed}},
	{v1alpha1.ConditionReady, []v1alpha1.UpgradePhase{v1alpha1.UpgradeSucceeded}},
	{v1alpha1.ConditionReconciling, []v1alpha1.UpgradePhase{v1alpha1.UpgradeQueued, v1alpha1.UpgradeRunning, v1alpha1.UpgradePaused}},
	{v1alpha1.ConditionStalled, []v1alpha1.UpgradePhase{v1alpha1.UpgradeFailed, v1alpha1.UpgradeAborted}},
}

// hasStaleConditions reports whether an upgrade's status lacks a condition, or describes an older generation because the spec was edited.
// Such a status must be rewritten even if the upgrade has ended, or tools that use the kstatus library would misread it.
func hasStaleConditions(u *v1alpha1.OSUpgrade) bool {
	return u.Status.ObservedGeneration != u.Generation || len(u.Status.Conditions) < len(upgradeConditions)
}

// updateUpgradeStatus returns a transition that writes an upgrade's status with the given phase and message, and with the conditions that
// follow from the phase. Nothing is written if the status is unchanged.
func updateUpgradeStatus(kind transitionKind, now time.Time, u *v1alpha1.OSUpgrade, status v1alpha1.OSUpgradeStatus, phase v1alpha1.UpgradePhase, message string) transition {
	status.Phase, status.Message, status.ObservedGeneration = phase, text.Clip(message, 2*maxMessage), u.Generation
	for _, c := range upgradeConditions {
		condition := metav1.Condition{
			Type: c.name, Status: metav1.ConditionFalse, Reason: string(phase),
			ObservedGeneration: u.Generation, LastTransitionTime: metav1.Time{Time: now},
		}
		if slices.Contains(c.trueIn, phase) {
			condition.Status, condition.Message = metav1.ConditionTrue, status.Message
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(status, u.Status) {
		return stay()
	}
	changed := u.DeepCopy()
	changed.Status = status
	changed.Status.UpdatedAt = &metav1.Time{Time: now}
	return transition{kind: kind, write: Write{Old: u, New: changed, Status: true}}
}
