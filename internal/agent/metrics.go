package agent

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var (
	infoGauge       = daemon.Gauge("monok8s_node_info", "The OS version that the node runs.", "node", "version")
	upgradableGauge = daemon.Gauge("monok8s_node_upgradable", "Whether the node can be upgraded.", "node", "reason")
	stagingGauge    = daemon.Gauge("monok8s_staging_bytes", "The bytes that each source has supplied for the image that is being staged.", "node", "source")
	totalGauge      = daemon.Gauge("monok8s_staging_size_bytes", "The size of the image file that is being staged, or 0 while the size is unknown.", "node")
)

func (a *agent) collect(out chan<- prometheus.Metric) {
	if osNode := a.osNode.Snapshot()[a.NodeName]; osNode != nil {
		out <- infoGauge(1, a.NodeName, osNode.Status.Version)
		if c := meta.FindStatusCondition(osNode.Status.Conditions, v1alpha1.ConditionUpgradable); c != nil {
			out <- upgradableGauge(daemon.Flag(c.Status == metav1.ConditionTrue), a.NodeName, c.Reason)
		}
	}
	if t := a.transfer.Load(); t != nil {
		status := t.status()
		out <- totalGauge(float64(status.TotalBytes), a.NodeName)
		from := status.Sources
		for source, bytes := range map[string]int64{"idleSlot": from.IdleSlot, "runningSlot": from.RunningSlot, "peers": from.Peers, "server": from.Server} {
			out <- stagingGauge(float64(bytes), a.NodeName, source)
		}
	}
}
