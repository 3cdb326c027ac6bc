package upgrade

import (
	"cmp"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Advice is one thing that the user can do next. Scripts rely on its JSON form.
type Advice struct {
	// Purpose says when or why to run the command.
	Purpose string `json:"purpose"`
	Command string `json:"command"`
}

// advise returns the steps that the user can take next, with the most suitable step first. It returns nil unless the upgrade has failed or
// is paused after its canary nodes.
func advise(w rollout.World, u *v1alpha1.OSUpgrade, v View) []Advice {
	verb := func(verb string) string { return "kubectl monok8s upgrade " + verb + " " + u.Name }
	giveUp := Advice{"To end the rollout, and leave each node as it is", verb("abort")}
	if v.Action == v1alpha1.ActionUpgrade && v.Started && len(w.MovedBy(u)) > 0 {
		giveUp = Advice{"To end the rollout, and roll back the upgraded nodes", verb("rollback")}
	}
	switch {
	case v.CanaryPassed:
		return []Advice{{"If the canary nodes are healthy", verb("resume")}, giveUp}
	case v.Phase != v1alpha1.UpgradeFailed:
		return nil
	case !v.Started:
		return []Advice{{"No node was touched. Once the cause is fixed", verb("retry")}}
	}

	node := cmp.Or(u.Status.HaltedBy.Node, v.Nodes[0].Name) // v.Nodes lists the failed and rolled-back nodes first
	p := w.Progress[rollout.ProgressName(u, node)]
	if p == nil {
		return []Advice{giveUp}
	}
	report := Advice{"To collect the node's logs", "kubectl monok8s report --node " + node}
	skip := Advice{"To continue without the node", verb("skip") + " --node " + node}
	retry := func(purpose string) Advice { return Advice{purpose, verb("retry")} }
	state := p.CurrentState()
	failedInReboot := state == v1alpha1.AgentRebooting || state == v1alpha1.AgentTrial
	failedAfterReboot := p.HasRebooted() && state != v1alpha1.AgentFailed && state != v1alpha1.AgentStaged
	isInService := w.Nodes[node] != nil && component.NodeReady(w.Nodes[node]) && !w.Nodes[node].Spec.Unschedulable
	switch {
	case strings.Contains(p.Status.Message, rollout.ImageIsGone):
		return []Advice{{"To give the node our container image again", "kubectl monok8s image load " + node}, retry("Once the node's agent is back"), report}
	case !v.NextTryAt.IsZero():
		return []Advice{retry("Nothing needs doing, because the policy tries again by itself once the node is up. To try at once"), report, skip}
	case p.CurrentPhase() == v1alpha1.NodeRolledBack && p.Spec.GoBack.IsDrill():
		return []Advice{{"The drill did not prove that the board's deadline reboots the node. That deadline is a timer on the node that ends an unconfirmed trial. Until the timer works, the node might not fall back from a bad image. " +
			"To end the drill", verb("abort")}, report}
	case p.CurrentPhase() == v1alpha1.NodeRolledBack && p.Cause() == v1alpha1.CauseSite:
		return []Advice{retry("The image was not the cause. Once the fault is gone"), report, giveUp}
	case p.CurrentPhase() == v1alpha1.NodeRolledBack:
		report.Purpose = "To collect the logs that the node saved from the failed boot"
		if p.Spec.GoBack != nil && p.Spec.GoBack.Pod != "" {
			report.Purpose += " (add --workload-logs for the log of the pod that failed, which may hold secrets)"
		}
		if u.Labels[v1alpha1.PolicyLabel] != "" {
			giveUp.Purpose = "If you publish a fixed release, the policy rolls out that release automatically. " + giveUp.Purpose
		}
		if p.Cause() == v1alpha1.CauseImage {
			return []Advice{report, giveUp, retry("To try the same image again")}
		}
		return []Advice{report, giveUp, retry("If the image was not the cause (for example, after a power cut)")}
	case failedInReboot && isInService:
		return []Advice{retry("The node is back in service. To try again"), report, giveUp}
	case failedInReboot:
		return []Advice{retry("Power-cycle the node, so that it boots its old image. Once the node is back"), skip, giveUp}
	case failedAfterReboot && p.Cause() == v1alpha1.CauseSite:
		return []Advice{retry("Nothing points to the image. Once the node and its pods have recovered"), report, giveUp}
	case failedAfterReboot:
		return []Advice{giveUp, report, retry("If the node and its pods have recovered")}
	case failedInDrain(p):
		pods := Advice{"To see which pods have not left the node", "kubectl get pods --all-namespaces --field-selector spec.nodeName=" + node}
		return []Advice{pods, retry("Once the pods can be evicted, and can become ready on another node"), skip}
	}
	return []Advice{retry("The node has not rebooted. Once the cause is fixed"), report, skip}
}

// failedInDrain reports whether a failed node was being drained when it failed.
func failedInDrain(p *v1alpha1.OSUpgradeProgress) bool {
	phases := p.Status.Phases
	return len(phases) > 1 && phases[len(phases)-2].Phase == v1alpha1.NodeDraining
}
