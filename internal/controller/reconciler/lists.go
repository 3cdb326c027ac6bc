package reconciler

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
)

// During a rollout, each node must pass a gate, which checks the health of pods. The controller lists those pods periodically, and does not
// watch them. podsPerPage limits the pods in one list response, and listsAtOnce limits the concurrent list requests. Together they cap the
// number of full Pod objects that are in memory at once.
const podsPerPage, listsAtOnce = 100, 4

type podList struct {
	pods []gate.Pod
	at   time.Time
}

// recentLists returns the cached pod lists that are younger than gate.Poll, and deletes the older lists. Without this cache, every change
// to any watched object would make the gate of every node list its pods again.
func (r *Reconciler) recentLists() gate.Lists {
	recent := gate.Lists{}
	for query, list := range r.lists {
		if time.Since(list.at) < gate.Poll {
			recent[query] = list.pods
		} else {
			delete(r.lists, query)
		}
	}
	return recent
}

func (r *Reconciler) listPods(ctx context.Context, queries []gate.Query, into gate.Lists) error {
	lists := make([]podList, len(queries))
	var group errgroup.Group
	group.SetLimit(listsAtOnce)
	for i, query := range queries {
		group.Go(func() (err error) {
			lists[i], err = r.list(ctx, query)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	for i, query := range queries {
		r.lists[query], into[query] = lists[i], lists[i].pods
	}
	return nil
}

func (r *Reconciler) list(ctx context.Context, query gate.Query) (podList, error) {
	list, options := podList{at: time.Now()}, metav1.ListOptions{LabelSelector: query.Revision, Limit: podsPerPage}
	if query.Node != "" {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", query.Node).String()
	}
	for {
		page, err := r.client.Typed.CoreV1().Pods(query.Namespace).List(ctx, options)
		if err != nil {
			return list, err
		}
		for i := range page.Items {
			if pod, counts := gate.Trim(&page.Items[i]); counts && (query.Node != "" || pod.Replicas == query) {
				list.pods = append(list.pods, pod)
			}
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return list, nil
		}
	}
}
