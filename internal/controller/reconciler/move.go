package reconciler

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// The controller patches its own Deployment to move its pod off a node that is about to reboot (see rollout.Move). These annotations
// record, on each of the controller's pods, the Move that created the pod.
const (
	movedFromAnnotation = v1alpha1.Group + "/moved-from"
	movedForAnnotation  = v1alpha1.Group + "/moved-for"
)

// controllerPods returns the controller's pods, oldest first, except those that have stopped or are being deleted.
func (r *Reconciler) controllerPods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, client.InNamespace(r.namespace), client.MatchingLabels(component.Selector(component.Controller))); err != nil {
		return nil, fmt.Errorf("listing the controller's pods: %w", err)
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || kube.PodStopped(&pod) }), nil
}

func moveOf(pod *corev1.Pod) rollout.Move {
	return rollout.Move{From: pod.Annotations[movedFromAnnotation], For: pod.Annotations[movedForAnnotation]}
}

// findController returns the node that runs the controller's ready pods, and a ControllerPod that describes the newest of those pods. The
// field ControllerPod.Successor is the newest controller pod that is scheduled on another node but is not ready, if there is one.
// findController returns "" and nil if no pod is ready, or if pods are ready on several nodes.
func (r *Reconciler) findController(ctx context.Context) (node string, found *rollout.ControllerPod, err error) {
	pods, err := r.controllerPods(ctx)
	for i := range pods {
		pod := &pods[i]
		switch {
		case !kube.PodReady(pod):
		case found != nil && pod.Spec.NodeName != node:
			return "", nil, nil
		default:
			node, found = pod.Spec.NodeName, &rollout.ControllerPod{MadeBy: moveOf(pod)}
		}
	}
	for i := range pods {
		pod := &pods[i]
		if found != nil && pod.Spec.NodeName != node && pod.Spec.NodeName != "" {
			found.Successor = &rollout.Successor{Name: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, MadeBy: moveOf(pod)}
			found.Successor.CannotPull = testPodState(pod).CannotPull
		}
	}
	return node, found, err
}

// undoMoves removes the node affinity that a Move added to the controller's Deployment, so that the replicas can spread over all nodes
// again. It is called when a rollout has ended.
func (r *Reconciler) undoMoves(ctx context.Context) error {
	pods, err := r.controllerPods(ctx)
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return moveOf(&pod).From != "" }) {
		r.move(ctx, rollout.Move{})
	}
	return err
}

// follow moves the controller's pod if the plan has a Move. When a later plan for the same upgrade has no Move, the move is over. follow
// then makes the Deployment's pod template match whichever controller pod is ready:
//   - If the Move succeeded, the ready pod is the new pod, so nothing changes.
//   - If the Move failed, the ready pod is the old pod, so the Deployment stops trying to start the new pod.
//
// The template is left alone while plan.NeedsPods is not empty, because such a plan has not yet decided whether a Move is needed.
func (r *Reconciler) follow(ctx context.Context, upgrade string, plan rollout.Plan) error {
	if plan.Move != nil {
		r.moving = upgrade
		r.move(ctx, *plan.Move)
	} else if r.moving == upgrade && len(plan.NeedsPods) == 0 {
		_, running, err := r.findController(ctx)
		if err != nil {
			return err
		} else if running != nil {
			r.move(ctx, running.MadeBy)
		}
		r.moving = ""
	}
	return nil
}

// move edits the controller's pod template, adding a node affinity that avoids the node move.From. The Deployment then starts a new pod,
// preferably on another node, before it stops the current pod. Cordoning the node is not enough, because the controller's pods tolerate a
// cordon. Passing the zero Move removes the affinity.
//
// The change is applied under the controller's own field manager, so the "diff" command does not report it as drift. It is applied without
// force, so it takes over no field that another manager owns.
func (r *Reconciler) move(ctx context.Context, move rollout.Move) {
	deployment := appsv1apply.Deployment(component.Name(component.Controller), r.namespace)
	if move.From != "" {
		elsewhere := corev1apply.NodeSelectorTerm().
			WithMatchFields(corev1apply.NodeSelectorRequirement().WithKey(metav1.ObjectNameField).WithOperator(corev1.NodeSelectorOpNotIn).WithValues(move.From))
		affinity := corev1apply.Affinity().WithNodeAffinity(corev1apply.NodeAffinity().
			WithPreferredDuringSchedulingIgnoredDuringExecution(corev1apply.PreferredSchedulingTerm().WithWeight(100).WithPreference(elsewhere)))
		deployment.WithSpec(appsv1apply.DeploymentSpec().WithTemplate(corev1apply.PodTemplateSpec().
			WithAnnotations(map[string]string{movedFromAnnotation: move.From, movedForAnnotation: move.For}).WithSpec(corev1apply.PodSpec().WithAffinity(affinity))))
	}
	options := metav1.ApplyOptions{FieldManager: component.Name(component.Controller)}
	if _, err := r.client.Typed.AppsV1().Deployments(r.namespace).Apply(ctx, deployment, options); err != nil {
		// The error is only logged, because if the pod does not move, the drain continues anyway after a timeout.
		r.log.WarnContext(ctx, "cannot update the controller's Deployment to move its pod off a node that will reboot, or to remove the node affinity that such a move added", "error", err)
	}
}
