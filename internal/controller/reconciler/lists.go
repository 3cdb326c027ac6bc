package reconciler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
)

// During a rollout, each node must pass a gate, which checks the health of pods. The controller lists those pods periodically, and does not
// watch them. podsPerPage limits the pods in one list response, and listsAtOnce limits the concurrent list requests. Together they cap the
// number of full Pod objects that are in memory at once.
const podsPerPage, listsAtOnce = 100, 4

func (r *Reconciler) listPods(ctx context.Context, queries []gate.Query, into gate.Lists) error {
	lists := make([][]gate.Pod, len(queries))
	if err := kube.EachAtMost(listsAtOnce, queries, func(i int, query gate.Query) (err error) {
		lists[i], err = r.list(ctx, query)
		return err
	}); err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	for i, query := range queries {
		into[query] = lists[i]
	}
	return nil
}

func (r *Reconciler) list(ctx context.Context, query gate.Query) (pods []gate.Pod, err error) {
	options := metav1.ListOptions{LabelSelector: query.Revision, Limit: podsPerPage}
	if query.Node != "" {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", query.Node).String()
	}
	err = kube.EachListed(ctx, r.client.Typed.CoreV1().Pods(query.Namespace).List, options, func(full *corev1.Pod) error {
		if pod, counts := gate.Trim(full); counts && (query.Owner == "" || pod.Siblings() == query) {
			pods = append(pods, pod)
		}
		return nil
	})
	return pods, err
}
