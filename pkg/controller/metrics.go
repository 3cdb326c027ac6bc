package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var (
	leaderGauge  = daemon.Gauge("monok8s_leader", "Whether this replica is the leader.")
	phaseGauge   = daemon.Gauge("monok8s_upgrade_phase", "The phase that each upgrade is in.", "upgrade", "version", "phase")
	nodesGauge   = daemon.Gauge("monok8s_upgrade_nodes", "The number of nodes in each upgrade, by state.", "upgrade", "state")
	refusedGauge = daemon.Gauge("monok8s_upgrade_refused", "1 if the latest upgrade was refused before it started.", "upgrade")
	policyGauge  = daemon.Gauge("monok8s_policy_condition", "1 for each condition of a policy (Ready, Reconciling or Stalled) that is True.", "policy", "condition", "reason")
	unsentGauge  = daemon.Gauge("monok8s_notifications_pending", "How many notifications the webhook has yet to accept.")
	failingGauge = daemon.Gauge("monok8s_notifications_failing", "1 while the webhook does not accept notifications.")
	troubleGauge = daemon.Gauge("monok8s_upgrade_node_trouble", "1 for each failed or rolled-back node that halts a rollout.", "upgrade", "node", "phase")
)

func (c *controller) collect(out chan<- prometheus.Metric) {
	world := c.cache.World()
	out <- leaderGauge(daemon.Flag(c.pool.Running()))
	if c.notifier != nil {
		out <- unsentGauge(float64(c.notifier.Pending()))
		out <- failingGauge(daemon.Flag(c.notifier.Failing()))
	}
	for name, p := range c.cache.Policies.Snapshot() {
		for _, condition := range p.Status.Conditions {
			if condition.Status == metav1.ConditionTrue {
				out <- policyGauge(1, name, condition.Type, condition.Reason)
			}
		}
	}
	if u := world.Current(); u != nil && u.Status.Refused() {
		out <- refusedGauge(1, u.Name)
	}
	for name, u := range world.Upgrades {
		s := u.Status
		out <- phaseGauge(1, name, s.Version, string(s.Phase))
		for state, n := range map[string]int32{
			"active": s.Active, "succeeded": s.Succeeded, "skipped": s.Skipped, "failed": s.Failed,
			"waiting": s.Total - s.Active - s.Succeeded - s.Skipped - s.Failed,
		} {
			out <- nodesGauge(float64(n), name, state)
		}
	}
	for _, p := range world.Progress {
		u := world.Upgrades[p.Labels[v1alpha1.UpgradeLabel]]
		phase := p.CurrentPhase()
		if !phase.IsFailure() || u == nil {
			continue
		}
		if u.Status.Underway() && p.Name == rollout.ProgressName(u, p.Spec.NodeName) {
			out <- troubleGauge(1, u.Name, p.Spec.NodeName, string(phase))
		}
	}
}
