package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Absence says why no controller holds the lease.
type Absence struct {
	Message string
	// IsExpected is set while the controller's own node is taking its turn, as the only node of a cluster must.
	IsExpected bool
}

// ExplainAbsence looks at the controller's node. It gives a general message for whatever it cannot read.
func (c Client) ExplainAbsence(ctx context.Context) Absence {
	const noLeader = "no controller holds the lease in namespace %s, so no upgrade can make progress: %s"
	var pods corev1.PodList
	_ = c.API.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels(component.Selector(component.Controller)))
	for _, pod := range pods.Items {
		name := pod.Spec.NodeName
		if name == "" || kube.PodStopped(&pod) {
			continue
		}
		var progress v1alpha1.OSUpgradeProgressList
		_ = c.API.List(ctx, &progress, client.MatchingFields{"spec.nodeName": name})
		if slices.ContainsFunc(progress.Items, isComingBack) {
			return Absence{Message: fmt.Sprintf("the controller runs on node %s, and has not started again since that node's reboot", name), IsExpected: true}
		}
		if node := (&corev1.Node{}); c.API.Get(ctx, client.ObjectKey{Name: name}, node) == nil && !component.NodeReady(node) {
			return Absence{Message: fmt.Sprintf(noLeader, c.Namespace, "the controller's node "+name+" is NotReady")}
		}
	}
	advice := "check the controller with kubectl monok8s probe"
	if len(pods.Items) == 0 {
		advice += ", or pass --namespace if it is installed elsewhere"
	}
	return Absence{Message: fmt.Sprintf(noLeader, c.Namespace, advice)}
}

func isComingBack(p v1alpha1.OSUpgradeProgress) bool {
	phases := p.Status.Phases
	isRecent := len(phases) > 0 && time.Since(phases[len(phases)-1].At.Time) < v1alpha1.DefaultNodeTimeout
	return isRecent && (p.CurrentPhase() == v1alpha1.NodeRebooting || p.CurrentPhase() == v1alpha1.NodeVerifying)
}
