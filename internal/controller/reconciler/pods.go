package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// evictionRetry is the pause between attempts to evict a pod whose eviction is refused.
const evictionRetry = 2 * time.Second

type refusal struct {
	reason string
	at     time.Time
}

// inspect finds the pods and volumes that must leave each node, unless the drain is skipped. It also finds out whether the controller runs
// on one of the nodes.
func (r *Reconciler) inspect(ctx context.Context, nodes []string, options v1alpha1.Drain) (map[string]rollout.Workload, error) {
	found := make([]rollout.Workload, len(nodes))
	if !options.Skip {
		if err := r.findPods(ctx, nodes, options, found); err != nil {
			return nil, err
		}
		if err := r.findVolumes(ctx, nodes, found); err != nil {
			return nil, err
		}
	}
	host, controller, err := r.findController(ctx)
	workloads := map[string]rollout.Workload{}
	for i, node := range nodes {
		if node == host {
			found[i].Controller = controller
		}
		workloads[node] = found[i]
	}
	return workloads, err
}

func (r *Reconciler) findPods(ctx context.Context, nodes []string, options v1alpha1.Drain, found []rollout.Workload) error {
	return kube.Each(nodes, func(i int, node string) error {
		pods, err := r.client.PodsToDrain(ctx, node, options)
		if err != nil {
			return err
		}
		for _, pod := range pods.Leaving {
			found[i].Pods = append(found[i].Pods, r.describe(&pod))
		}
		for _, pod := range pods.Staying {
			staying := rollout.Pod{NamespacedName: client.ObjectKeyFromObject(&pod), UID: pod.UID, Ready: kube.PodReady(&pod), Stays: true}
			if staying.Refusal, err = r.requestEviction(ctx, staying); err != nil {
				return err
			} else if staying.Refusal != "" {
				found[i].Pods = append(found[i].Pods, staying)
			}
		}
		return nil
	})
}

// findVolumes finds the volumes that no pod uses any more, but that are still attached to each node. This is expensive, because
// VolumeAttachments cannot be listed by node. So findVolumes does nothing until at least one node has no pods left to drain.
//
// Pods that ignore a cordon (see rollout.Pod.IgnoresCordon) are not counted. The replacement of such a pod can land on the same node after
// each eviction, so the node might never be free of them.
func (r *Reconciler) findVolumes(ctx context.Context, nodes []string, found []rollout.Workload) error {
	mayBeDrained := func(w rollout.Workload) bool {
		return !slices.ContainsFunc(w.Pods, func(pod rollout.Pod) bool { return !pod.IgnoresCordon })
	}
	if !slices.ContainsFunc(found, mayBeDrained) {
		return nil
	}
	attached, err := attachedVolumes(ctx, r.client, nodes)
	if err != nil {
		return err
	}
	return kube.Each(nodes, func(i int, node string) (err error) {
		if len(attached[node]) > 0 {
			found[i].Volumes, err = unusedVolumes(ctx, r.client, node, attached[node])
		}
		return err
	})
}

func (r *Reconciler) describe(pod *corev1.Pod) rollout.Pod {
	p := rollout.Pod{
		NamespacedName: client.ObjectKeyFromObject(pod), UID: pod.UID,
		Terminating: pod.DeletionTimestamp != nil, Stopped: kube.PodStopped(pod), Finalizers: pod.Finalizers,
		Ready: kube.PodReady(pod), Pinned: gate.IsPinned(pod),
	}
	p.IgnoresCordon = namesItsNode(pod) || slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && t.Value == "" && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
	if refused, ok := r.refusals.Load(pod.UID); ok && !p.Terminating {
		p.Refusal = refused.(refusal).reason
	}
	return p
}

// namesItsNode reports whether a pod was created with spec.nodeName already set. Only such a pod has nodeName in its managed fields,
// because the API server does not record a scheduler's binding in the managed fields.
func namesItsNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:nodeName"`)
	})
}

// evict sends one eviction request, unless the pod's eviction was refused less than evictionRetry ago. A refusal is recorded so that the
// node's status can show it, and does not fail the reconcile.
func (r *Reconciler) evict(ctx context.Context, pod rollout.Pod) error {
	if refused, ok := r.refusals.Load(pod.UID); ok && time.Since(refused.(refusal).at) < evictionRetry {
		return nil
	}
	reason, err := r.requestEviction(ctx, pod)
	if reason != "" {
		r.refusals.Store(pod.UID, refusal{reason, time.Now()})
	}
	return err
}

// requestEviction returns the reason why the API server refuses to evict a pod, or "". For a pod that stays, it is a dry run.
func (r *Reconciler) requestEviction(ctx context.Context, pod rollout.Pod) (string, error) {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	request := r.client.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	if pod.Stays {
		// An admission webhook, which may act on an eviction, sees only the request's own parameter.
		options.DryRun = []string{metav1.DryRunAll}
		request.Param("dryRun", metav1.DryRunAll)
	}
	err := request.
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}).
		// Retries are off, because client-go would block the reconcile while it obeys the Retry-After header of a refusal.
		MaxRetries(0).
		Do(ctx).Error()
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil || kube.Stale(err):
		return "", nil
	case !answered || apierrors.IsUnauthorized(err):
		return "", fmt.Errorf("evicting pod %s: %w", pod.NamespacedName, err)
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		// Use the message of the error's cause, which names the PodDisruptionBudget. The error's main message does not name it.
		return cause.Message, nil
	}
	return status.ErrStatus.Message, nil
}

func (r *Reconciler) forgetRefusals() {
	for uid, refused := range r.refusals.Range {
		if time.Since(refused.(refusal).at) > time.Minute {
			r.refusals.Delete(uid)
		}
	}
}
