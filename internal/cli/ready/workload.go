package ready

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Permissions returns the permissions that the Workload function needs, apart from reading the Deployment or DaemonSet itself.
func Permissions(namespace string) []kube.Permission {
	return []kube.Permission{
		kube.Ref{Kind: "Pod", Namespace: namespace}.Permission("list"),
		kube.Ref{Kind: "ReplicaSet", Namespace: namespace}.Permission("list"),
	}
}

// workload holds the state of a Deployment or a DaemonSet in a form that is common to both.
type workload struct {
	want int32
	// complete is set if the workload's status is up to date and shows every pod as updated and available.
	complete bool
	// exclusive is set for a Deployment with the Recreate strategy. Such a workload is not ready while an old pod is still running or
	// terminating.
	exclusive bool
	// surges is set for a Deployment with the RollingUpdate strategy, which keeps its old pods running until its new pods are ready.
	surges bool
	// perNode is set for a DaemonSet whose status is up to date. If perNode is set, and all the unready pods are on NotReady nodes, the
	// DaemonSet is reported as stuck with the reason NodeNotReady. Waiting would not help, because those pods cannot move to other nodes.
	perNode bool
	current func(*corev1.Pod) bool
	// podOwner is the object that creates the up-to-date pods: the DaemonSet itself, or the Deployment's current ReplicaSet. It is nil if
	// that ReplicaSet is not known yet. When a pod cannot be created, podOwner's conditions or events say why.
	podOwner client.Object
}

// Workload returns the state of a Deployment or DaemonSet whose pods have the given labels. The argument live is that workload if the
// caller has just read it, or else nil.
func Workload(ctx context.Context, c *kube.Client, ref kube.Ref, live *unstructured.Unstructured, selector map[string]string) (State, error) {
	look := deployment
	if ref.Kind == "DaemonSet" {
		look = daemonSet
	}
	read := func(into client.Object) error {
		if live != nil {
			return runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, into)
		}
		return c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, into)
	}
	list := func(into client.ObjectList) error {
		return c.List(ctx, into, client.InNamespace(ref.Namespace), client.MatchingLabels(selector))
	}
	var r workload
	var pods corev1.PodList
	if err := kube.Together(func() (err error) { r, err = look(read, list); return err }, func() error { return list(&pods) }); err != nil {
		return State{}, err
	}
	var state State
	var made, up int32
	var behind []string // the nodes with a pod that is outdated or not ready
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.Spec.NodeName != "" && !kube.PodStopped(pod) && (!kube.PodReady(pod) || !r.current(pod)) {
			behind = append(behind, pod.Spec.NodeName)
		}
		switch {
		case kube.PodStopped(pod):
		case pod.DeletionTimestamp != nil || !r.current(pod):
			if r.exclusive && pod.Spec.NodeName != "" {
				state.Lingering = append(state.Lingering, pod.Spec.NodeName)
				state.Cause = cmp.Or(state.Cause, overdue(pod))
			}
		case kube.PodReady(pod):
			made, up = made+1, up+1
		default:
			made++
			if pod.Status.Phase == corev1.PodRunning {
				state.Unready = pod
			}
			if !state.Cause.Known() {
				state.Cause = PodCause(ctx, c, pod)
			}
		}
	}
	if r.complete && r.want == 0 {
		return State{Progress: "0 of 0 pods ready", Cause: because("the workload has no pods: no node matches its node selector, or it is scaled to 0")}, nil
	}
	state.Done = r.complete && up >= r.want && len(state.Lingering) == 0
	state.Ready, state.Desired, state.Progress = up, r.want, fmt.Sprintf("%d of %d pods ready", up, r.want)
	behind = slices.Compact(slices.Sorted(slices.Values(behind)))
	switch {
	case r.perNode && int(up)+len(behind) >= int(r.want) && allDown(ctx, c, behind):
		state.Unready, state.Cause = nil, Cause{Reason: NodeNotReady, Message: fmt.Sprintf(
			"%s; the remaining pods will start when these NotReady nodes are back: %s", state.Progress, text.List(behind))}
	case len(state.Lingering) > 0:
		state.Progress += fmt.Sprintf(", old pods that have not stopped yet: %d", len(state.Lingering))
	case !state.Done && !state.Cause.Known() && allDown(ctx, c, behind):
		state.Unready, state.Cause = nil, because("%s; the other pods are on these NotReady nodes: %s", state.Progress, text.List(behind))
	case !state.Cause.Known() && made < r.want && r.podOwner != nil:
		state.Cause = Refusal(ctx, c, r.podOwner)
	}
	state.Replacing = r.surges && !state.Done && !state.Cause.Known() && staysAvailable(pods.Items, r.want)
	return state, nil
}

// staysAvailable reports whether a workload is still available during a rolling update. The argument want is the desired number of pods. At
// least that many pods (old or new) must be ready, and no unready pod may be more than a minute old. Pods that have stopped or are
// terminating are ignored. The result is false if want is 0.
func staysAvailable(pods []corev1.Pod, want int32) bool {
	const startTime = time.Minute
	var ready int32
	for i := range pods {
		switch pod := &pods[i]; {
		case kube.PodStopped(pod) || pod.DeletionTimestamp != nil:
		case kube.PodReady(pod):
			ready++
		case time.Since(pod.CreationTimestamp.Time) > startTime:
			return false
		}
	}
	return want > 0 && ready >= want
}

func overdue(pod *corev1.Pod) Cause {
	const slack = 3 * time.Second
	if pod.DeletionTimestamp == nil || time.Since(pod.DeletionTimestamp.Time) < slack {
		return Cause{}
	}
	return because("node %s has not stopped the old pod %s; is the node down?", pod.Spec.NodeName, pod.Name)
}

func deployment(read func(client.Object) error, list func(client.ObjectList) error) (workload, error) {
	const revision = "deployment.kubernetes.io/revision"
	var d appsv1.Deployment
	if err := read(&d); err != nil {
		return workload{}, err
	}
	want, observed := *d.Spec.Replicas, d.Status.ObservedGeneration >= d.Generation
	r := workload{
		want:      want,
		complete:  observed && d.Status.UpdatedReplicas == want && d.Status.Replicas == want && d.Status.AvailableReplicas == want,
		exclusive: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType,
		surges:    d.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType,
	}
	if r.complete {
		// Every pod that is not leaving is up to date, so the ReplicaSets, of which there is one for each past revision, can stay unread.
		r.current = func(pod *corev1.Pod) bool {
			owner := metav1.GetControllerOfNoCopy(pod)
			return owner != nil && owner.Kind == "ReplicaSet"
		}
		return r, nil
	}
	var sets appsv1.ReplicaSetList
	if err := list(&sets); err != nil {
		return workload{}, err
	}
	for i := range sets.Items {
		if set := &sets.Items[i]; observed && metav1.IsControlledBy(set, &d) && set.Annotations[revision] == d.Annotations[revision] {
			r.podOwner = set
		}
	}
	r.current = func(pod *corev1.Pod) bool { return r.podOwner != nil && metav1.IsControlledBy(pod, r.podOwner) }
	return r, nil
}

func daemonSet(read func(client.Object) error, _ func(client.ObjectList) error) (workload, error) {
	var d appsv1.DaemonSet
	if err := read(&d); err != nil {
		return workload{}, err
	}
	want := d.Status.DesiredNumberScheduled
	return workload{
		want:     want,
		complete: d.Status.ObservedGeneration >= d.Generation && d.Status.UpdatedNumberScheduled == want && d.Status.NumberAvailable == want,
		podOwner: &d,
		perNode:  d.Status.ObservedGeneration >= d.Generation,
		current: func(pod *corev1.Pod) bool {
			return metav1.IsControlledBy(pod, &d) && pod.Labels["pod-template-generation"] == d.Annotations[appsv1.DeprecatedTemplateGeneration]
		},
	}, nil
}
