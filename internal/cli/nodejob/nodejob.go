// Package nodejob starts a temporary pod on a node. It works whether or not monok8s is installed in the cluster.
package nodejob

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

const (
	// startTimeout is how long a pod may take to start. It is long enough to pull an image over a slow link.
	startTimeout = 5 * time.Minute
	// pickUpTimeout is the longest time that a working kubelet is expected to take to acknowledge a new pod.
	pickUpTimeout = 15 * time.Second
)

// ErrIgnored is returned if the node's kubelet has not acknowledged the pod within pickUpTimeout.
var ErrIgnored = errors.New("the node's kubelet does not start new pods")

// Runner starts Jobs that each run a single pod.
type Runner struct {
	Client *kube.Client
	// What, such as "the loading pod", describes the pod in error messages.
	What string
	// Ready is called repeatedly with the running pod, until it returns true. If Ready is nil, Start instead waits for the pod to exit
	// successfully.
	Ready  func(context.Context, *corev1.Pod) (bool, error)
	Report func(ready.State)
	// Ended, if it is set, is called with the termination message of a pod that has exited successfully. It is used only if Ready is nil.
	Ended func(message string)
}

// Start creates the Job, and waits until r.Ready returns true for the Job's pod. If r.Ready is nil, Start instead waits until the pod has
// exited successfully.
//
// The returned stop function deletes the Job at once, and may be called even after an error. If stop is never called, the cluster deletes
// the Job later.
func (r Runner) Start(ctx context.Context, job *batchv1.Job) (stop func(), err error) {
	if privileged := job.Spec.Template.Spec.HostPID; privileged {
		if err := r.prepareNamespace(ctx, job.Namespace); err != nil {
			return func() {}, err
		}
	}
	// Some clusters refuse a pod with a critical priority class unless a quota allows it, and some refuse a pod with no CPU limit. So if
	// the pod is refused, try up to three variants: without its priority class, with a CPU limit, and with both changes. Dropping the
	// priority class is acceptable, because it matters only on a node that is short of resources.
	for _, try := range []struct{ withoutPriority, withCPULimit bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		if stop != nil {
			stop()
		}
		fitted := job.DeepCopy()
		pod := &fitted.Spec.Template.Spec
		if try.withoutPriority {
			pod.PriorityClassName = ""
		}
		if limits := pod.Containers[0].Resources.Limits; try.withCPULimit && limits != nil && limits.Cpu().IsZero() {
			limits[corev1.ResourceCPU] = resource.MustParse("500m")
		}
		stop, err = r.start(ctx, fitted)
		if stuck, ok := errors.AsType[*ready.Error](err); !ok || stuck.Cause.Reason != ready.FailedCreate {
			break
		}
	}
	return stop, err
}

// Run creates the Job, waits for its pod to exit successfully, and then deletes the Job.
func Run(ctx context.Context, c *kube.Client, what string, job *batchv1.Job) error {
	stop, err := Runner{Client: c, What: what, Report: func(ready.State) {}}.Start(ctx, job)
	stop()
	return err
}

func (r Runner) start(ctx context.Context, job *batchv1.Job) (stop func(), err error) {
	if err := r.Client.Create(ctx, job); err != nil {
		return func() {}, fmt.Errorf("creating the Job for the temporary pod: %w", err)
	}
	stop = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = r.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	}
	timeout := startTimeout
	// The Job's deadline includes the image pull, so there is no point in waiting longer than that deadline.
	if seconds := job.Spec.ActiveDeadlineSeconds; seconds != nil {
		timeout = min(timeout, time.Duration(*seconds)*time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	return stop, ready.Waiter{
		What: r.What, Report: r.Report, Interval: 50 * time.Millisecond,
		Look: func(ctx context.Context) (ready.State, error) { return r.look(ctx, job, time.Since(began)) },
	}.Wait(ctx)
}

func (r Runner) look(ctx context.Context, job *batchv1.Job, waited time.Duration) (ready.State, error) {
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)}); err != nil {
		return ready.State{}, err
	}
	if len(pods.Items) == 0 {
		return ready.State{Progress: "waiting for the pod to be created", Cause: ready.Refusal(ctx, r.Client, job)}, nil
	}
	pod := &pods.Items[0]
	switch {
	case pod.Status.StartTime == nil && pod.Status.Phase == corev1.PodPending && waited > pickUpTimeout:
		return ready.State{}, ErrIgnored
	case r.Ready == nil && hasSucceeded(pod):
		if r.Ended != nil {
			r.Ended(pod.Status.ContainerStatuses[0].State.Terminated.Message)
		}
		return ready.State{Done: true}, nil
	case r.Ready == nil || pod.Status.Phase != corev1.PodRunning:
		return ready.State{Progress: "starting pod " + pod.Name, Cause: ready.PodCause(ctx, r.Client, pod)}, nil
	}
	done, err := r.Ready(ctx, pod)
	return ready.State{Done: done, Progress: "starting pod " + pod.Name}, err
}

// hasSucceeded reports whether the pod's container has exited with code 0. It does not use the pod's phase, which changes only later,
// once the pod's sandbox has stopped.
func hasSucceeded(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) == 1 && statuses[0].State.Terminated != nil && statuses[0].State.Terminated.ExitCode == 0
}

// prepareNamespace creates the namespace if it is missing. If the namespace already exists, prepareNamespace checks that it allows
// privileged pods. If the namespace was created by this call, or is younger than pickUpTimeout, prepareNamespace also waits for its default
// service account. If the user lacks permission to read the namespace, prepareNamespace does nothing, and any problem shows up when the Job
// is started.
func (r Runner) prepareNamespace(ctx context.Context, name string) error {
	live := kube.Ref{Kind: "Namespace", Name: name}.Object()
	switch err := r.Client.Get(ctx, client.ObjectKeyFromObject(live), live); {
	case err == nil && time.Since(live.GetCreationTimestamp().Time).Abs() < pickUpTimeout:
		r.awaitServiceAccount(ctx, name)
		return ready.AllowsPrivileged(live, r.What)
	case err == nil:
		return ready.AllowsPrivileged(live, r.What)
	case apierrors.IsForbidden(err):
		return nil
	case !apierrors.IsNotFound(err):
		return err
	}
	namespace, err := render.Namespace(name)
	if err == nil {
		err = r.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(namespace), client.FieldOwner(component.FieldManager))
	}
	if err == nil {
		r.awaitServiceAccount(ctx, name)
	}
	return err
}

// awaitServiceAccount waits briefly for a new namespace's default service account, without which no pod can be created.
func (r Runner) awaitServiceAccount(ctx context.Context, namespace string) {
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, pickUpTimeout, true, func(ctx context.Context) (bool, error) {
		return !apierrors.IsNotFound(r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "default"}, &corev1.ServiceAccount{})), nil
	})
}
