package upgrade

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
)

// coverage lists the workloads on the given nodes that the gate (the health check after a node's reboot) would watch if the upgrade started
// now. It also lists the workloads that the gate would ignore because they are already failing.
func (c Client) coverage(ctx context.Context, nodes []string) (*gate.Coverage, error) {
	found := make([][]gate.Pod, len(nodes))
	if err := kube.Each(nodes, func(i int, node string) error {
		var list corev1.PodList
		err := c.API.List(ctx, &list, client.MatchingFields{"spec.nodeName": node})
		for j := range list.Items {
			if pod, counts := gate.Trim(&list.Items[j]); counts {
				found[i] = append(found[i], pod)
			}
		}
		return err
	}); err != nil {
		return nil, err
	}
	return new(gate.CoverageOf(slices.Concat(found...), time.Now())), nil
}
