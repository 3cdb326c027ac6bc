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
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Absence says why no controller holds the lease.
type Absence struct {
	Message string
	// IsExpected is set while the controller's own node, or its API server, is taking its turn.
	IsExpected bool
}

// ExplainAbsence looks at the controller's node. It gives a general message for whatever it cannot read.
func (c Client) ExplainAbsence(ctx context.Context) Absence {
	const noLeader = "no controller holds the lease in namespace %s, so no upgrade can make progress: %s"
	var pods corev1.PodList
	var nodes corev1.NodeList
	var progress v1alpha1.OSUpgradeProgressList
	_ = kube.Together(
		func() error {
			return c.API.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels(component.Selector(component.Controller)))
		},
		func() error { return c.API.List(ctx, &nodes) },
		func() error { return c.API.List(ctx, &progress) },
	)
	for _, node := range nodes.Items {
		isHost := slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name && !kube.PodStopped(&pod) })
		isIn := func(phase v1alpha1.NodePhase) bool {
			return slices.ContainsFunc(progress.Items, func(p v1alpha1.OSUpgradeProgress) bool {
				return p.Spec.NodeName == node.Name && hasJustEntered(&p, phase)
			})
		}
		switch {
		case isHost && (isIn(v1alpha1.NodeRebooting) || isIn(v1alpha1.NodeVerifying)):
			return Absence{Message: fmt.Sprintf("the controller runs on node %s, and has not started again since that node's reboot", node.Name), IsExpected: true}
		case isHost && !component.NodeReady(&node):
			return Absence{Message: fmt.Sprintf(noLeader, c.Namespace, "the controller's node "+node.Name+" is NotReady")}
		case len(pods.Items) > 0 && rollout.ControlPlane(&node) && isIn(v1alpha1.NodeRebooting):
			return Absence{Message: fmt.Sprintf("the controller has not taken its lease again since the reboot of control-plane node %s", node.Name), IsExpected: true}
		}
	}
	advice := "check the controller with kubectl monok8s probe"
	if len(pods.Items) == 0 {
		advice += ", or pass --namespace if it is installed elsewhere"
	}
	return Absence{Message: fmt.Sprintf(noLeader, c.Namespace, advice)}
}

func hasJustEntered(p *v1alpha1.OSUpgradeProgress, phase v1alpha1.NodePhase) bool {
	phases := p.Status.Phases
	return p.CurrentPhase() == phase && len(phases) > 0 && time.Since(phases[len(phases)-1].At.Time) < v1alpha1.DefaultNodeTimeout
}
