package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// imageTTL is how long findImage caches the pod template from which the test pods take their container image.
const imageTTL = 10 * time.Second

// testPods lists, creates and deletes test pods. A test pod shows that a node whose new image is on trial can still start a pod (see
// docs/trial.md).
type testPods struct {
	client    *kube.Client
	namespace string

	states   map[string]rollout.TestPodState
	listedAt time.Time
	// refusals maps a pod's name to the reason why the API server last refused to create that pod.
	refusals map[string]refusal
	// The field ours holds the pod spec of the agents or of the controller. The test pods take their container image from this spec.
	ours   corev1.PodSpec
	limits []corev1.LimitRange
	readAt time.Time
}

// RecentTestPods returns the cached states of the test pods, or nil if the pods were not listed within the last rollout.TestPodPoll. Without this
// cache, every change to any watched object would cause a list request.
func (r *Reconciler) RecentTestPods() map[string]rollout.TestPodState {
	if time.Since(r.testPods.listedAt) >= rollout.TestPodPoll {
		return nil
	}
	return r.testPods.states
}

func (t *testPods) list(ctx context.Context) (map[string]rollout.TestPodState, error) {
	var pods corev1.PodList
	if err := t.client.List(ctx, &pods, client.InNamespace(t.namespace), client.MatchingLabels(component.Selector(component.TestPod))); err != nil {
		return nil, fmt.Errorf("listing the test pods: %w", err)
	}
	maps.DeleteFunc(t.refusals, func(_ string, r refusal) bool { return time.Since(r.at) > time.Minute })
	t.states, t.listedAt = map[string]rollout.TestPodState{}, time.Now()
	for name, refused := range t.refusals {
		t.states[name] = rollout.TestPodState{Problem: refused.reason}
	}
	for i := range pods.Items {
		t.states[pods.Items[i].Name] = testPodState(&pods.Items[i])
	}
	return t.states, nil
}

func testPodState(pod *corev1.Pod) rollout.TestPodState {
	state := rollout.TestPodState{
		Exists: true, Succeeded: pod.Status.Phase == corev1.PodSucceeded, Failed: pod.Status.Phase == corev1.PodFailed,
		Created: pod.CreationTimestamp.Time, Problem: pod.Status.Message,
		Name: pod.Namespace + "/" + pod.Name, NoRoom: strings.HasPrefix(pod.Status.Reason, "OutOf"),
	}
	for _, c := range pod.Status.ContainerStatuses {
		state.ResolvesNames = c.State.Terminated != nil && c.State.Terminated.Message == component.NameWasResolved
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 {
			state.Problem = cmp.Or(ended.Message, ended.Reason)
		} else if c.State.Waiting != nil {
			state.Problem, state.CannotPull = cmp.Or(c.State.Waiting.Message, c.State.Waiting.Reason), gate.IsPullFailure(c.State.Waiting.Reason)
		}
	}
	state.Problem = text.Clip(strings.TrimSpace(state.Problem), 300)
	return state
}

// create creates test pods. If the API server refuses a pod, the refusal is recorded for the node's status, and does not fail the
// reconcile. That pod is not tried again until gate.Poll has passed.
func (t *testPods) create(ctx context.Context, pods []rollout.TestPod) error {
	if len(pods) == 0 {
		return nil
	}
	if err := t.findImage(ctx); err != nil {
		return err
	}
	var mu sync.Mutex
	lastRefusals := maps.Clone(t.refusals)
	return kube.Each(pods, func(_ int, wanted rollout.TestPod) error {
		if time.Since(lastRefusals[wanted.Name].at) < gate.Poll {
			return nil
		}
		p := wanted.Progress
		pod := podspec.TestPod(t.ours, p.Spec.NodeName, t.limits)
		pod.Namespace, pod.Name = t.namespace, wanted.Name
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "OSUpgradeProgress", Name: p.Name, UID: p.UID}}
		err := client.IgnoreAlreadyExists(t.client.Create(ctx, pod))
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil:
			delete(t.refusals, pod.Name)
			t.states[pod.Name] = rollout.TestPodState{Exists: true, Created: time.Now()}
		case refused(err):
			t.refusals[pod.Name] = refusal{err.Error(), time.Now()}
		default:
			return fmt.Errorf("creating the test pod for node %s: %w", p.Spec.NodeName, err)
		}
		return nil
	})
}

// findImage sets t.ours to the pod spec from which the test pods take their container image. It prefers the agents' spec, whose image is
// already on every node that can be upgraded. If there is no agent DaemonSet, as when the agents are started manually, it uses the
// controller's spec instead. It also reads the namespace's LimitRanges.
func (t *testPods) findImage(ctx context.Context) error {
	if time.Since(t.readAt) < imageTTL {
		return nil
	}
	var agents appsv1.DaemonSet
	var controller appsv1.Deployment
	template := &agents.Spec.Template
	err := t.client.Get(ctx, client.ObjectKey{Namespace: t.namespace, Name: component.Name(component.Agent)}, &agents)
	if apierrors.IsNotFound(err) {
		template = &controller.Spec.Template
		err = t.client.Get(ctx, client.ObjectKey{Namespace: t.namespace, Name: component.Name(component.Controller)}, &controller)
	}
	if err != nil {
		return fmt.Errorf("finding the image for a test pod: %w", err)
	}
	ranges, err := t.client.Typed.CoreV1().LimitRanges(t.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("reading the LimitRanges that a test pod must meet: %w", err)
	}
	t.ours, t.limits, t.readAt = template.Spec, ranges.Items, time.Now()
	return nil
}

func (t *testPods) remove(ctx context.Context, names []string) error {
	return kube.Each(names, func(_ int, name string) error {
		return client.IgnoreNotFound(t.client.Delete(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name}}, atOnce))
	})
}

// atOnce is the option that deletes a test pod without waiting for its kubelet, which a bad OS image may have broken.
const atOnce = client.GracePeriodSeconds(0)

func (t *testPods) removeAll(ctx context.Context) error {
	return t.client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(t.namespace), client.MatchingLabels(component.Selector(component.TestPod)), atOnce)
}
