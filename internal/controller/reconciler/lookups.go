package reconciler

import (
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// LookUp reads from the API server what a plan asks for.
func (r *Reconciler) LookUp(ctx context.Context, lookups rollout.Lookups, into *rollout.Answers) error {
	return kube.Together(
		func() error {
			if len(lookups.NeedsPods) == 0 {
				return nil
			}
			workloads, err := r.inspect(ctx, lookups.NeedsPods, lookups.Drain)
			maps.Copy(into.Workloads, workloads)
			return err
		},
		func() error { return r.listPods(ctx, lookups.NeedsLists, into.Lists) },
		func() error { return r.findJobs(ctx, lookups.NeedsJobs, into.Jobs) },
		func() error { return lookUpEach(ctx, lookups.NeedsOwners, into.Wanted, r.wantedBy) },
		func() error { return lookUpEach(ctx, lookups.NeedsLeases, into.Leases, r.leaseOf) },
		func() error { return lookUpEach(ctx, lookups.NeedsWarnings, into.Warnings, r.lastWarning) },
		func() (err error) {
			if lookups.NeedsTestPods {
				into.TestPods, err = r.testPods.list(ctx)
			}
			return err
		},
	)
}

// lookUpEach looks up all keys concurrently, and adds the results to a map. If any lookup fails, nothing is added.
func lookUpEach[K comparable, V any](ctx context.Context, keys []K, into map[K]V, lookUp func(context.Context, K) (V, error)) error {
	answers := make([]V, len(keys))
	if err := kube.Each(keys, func(i int, key K) (err error) {
		answers[i], err = lookUp(ctx, key)
		return err
	}); err != nil {
		return err
	}
	for i, key := range keys {
		into[key] = answers[i]
	}
	return nil
}

// wantedBy returns how many pods a workload should have at the revision owner.Revision. The number is per node for a DaemonSet, and a total
// for other kinds. It is 0 if the workload is gone, is being deleted or has been recreated. It is also 0 if a DaemonSet or a StatefulSet
// now has a different revision.
func (r *Reconciler) wantedBy(ctx context.Context, owner v1alpha1.PodOwner) (int32, error) {
	var live client.Object
	switch owner.Kind {
	case gate.KindDaemonSet:
		live = &appsv1.DaemonSet{}
	case gate.KindDeployment:
		live = &appsv1.Deployment{}
	case gate.KindStatefulSet:
		live = &appsv1.StatefulSet{}
	default:
		live = &appsv1.ReplicaSet{}
	}
	if err := client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}, live)); err != nil {
		return 0, fmt.Errorf("reading %s %s/%s: %w", owner.Kind, owner.Namespace, owner.Name, err)
	}
	if owner.UID == "" {
		return podsToCreate(live), nil
	}
	if live.GetUID() != owner.UID || live.GetDeletionTimestamp() != nil {
		return 0, nil
	}
	switch live := live.(type) {
	case *appsv1.DaemonSet:
		if live.Annotations[appsv1.DeprecatedTemplateGeneration] == owner.Revision {
			return 1, nil
		}
	case *appsv1.StatefulSet:
		if live.Status.UpdateRevision == owner.Revision {
			return ptr.Deref(live.Spec.Replicas, 1), nil
		}
	case *appsv1.ReplicaSet: // no revision check is needed, because an edited Deployment scales its old ReplicaSet down
		return ptr.Deref(live.Spec.Replicas, 1), nil
	}
	return 0, nil
}

// podsToCreate returns how many pods of its newest revision a workload still lacks. It is 0 for one that is gone, or that waits for a person.
func podsToCreate(live client.Object) int32 {
	var wanted, updated int32
	var observed int64
	switch live := live.(type) {
	case *appsv1.DaemonSet:
		if live.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			wanted, updated, observed = live.Status.DesiredNumberScheduled, live.Status.UpdatedNumberScheduled, live.Status.ObservedGeneration
		}
	case *appsv1.Deployment:
		if !live.Spec.Paused {
			wanted, updated, observed = ptr.Deref(live.Spec.Replicas, 0), live.Status.UpdatedReplicas, live.Status.ObservedGeneration
		}
	}
	if observed < live.GetGeneration() {
		return wanted
	}
	return max(wanted-updated, 0)
}

// leaseOf returns the time at which a node's kubelet last renewed its Lease, according to the node's own clock. It returns "" if the Lease
// is missing or has never been renewed.
func (r *Reconciler) leaseOf(ctx context.Context, node string) (string, error) {
	var lease coordinationv1.Lease
	if err := client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node}, &lease)); err != nil {
		return "", fmt.Errorf("reading the Lease of node %s: %w", node, err)
	}
	if lease.Spec.RenewTime == nil {
		return "", nil
	}
	return lease.Spec.RenewTime.UTC().Format(metav1.RFC3339Micro), nil
}
