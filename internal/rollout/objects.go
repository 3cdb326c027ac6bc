package rollout

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// ProgressName returns the name of an upgrade's progress object for a node.
// The name ends in a hash, which keeps it unique even if the first part is truncated, or if an upgrade's name is reused.
func ProgressName(u *v1alpha1.OSUpgrade, node string) string {
	name := u.Name + "-" + node
	sum := sha256.Sum256([]byte(string(u.UID) + "/" + node))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), 200)], ".-"), sum[:5])
}

func newProgress(u *v1alpha1.OSUpgrade, node string, image v1alpha1.Image) *v1alpha1.OSUpgradeProgress {
	return &v1alpha1.OSUpgradeProgress{
		ObjectMeta: metav1.ObjectMeta{
			Name:   ProgressName(u, node),
			Labels: map[string]string{v1alpha1.UpgradeLabel: u.Name, v1alpha1.UpgradeUIDLabel: string(u.UID)},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: "OSUpgrade", Name: u.Name, UID: u.UID, Controller: new(true),
			}},
		},
		Spec: v1alpha1.OSUpgradeProgressSpec{NodeName: node, Action: u.Spec.Action, Image: image, Attempt: 1},
	}
}

// InFlight reports whether a progress object's node is about to reboot, may be rebooting, or is on trial.
func InFlight(p *v1alpha1.OSUpgradeProgress) bool {
	return midReboot(p) || (p.Spec.Step == v1alpha1.StepReboot && !p.Finished())
}

// midReboot reports whether the agent's latest report says that the node is rebooting or on trial, even if that report belongs to an
// earlier attempt. In both states, the agent has not reported a confirmed slot since the reboot began.
func midReboot(p *v1alpha1.OSUpgradeProgress) bool {
	return p.Status.Agent != nil && (p.Status.Agent.State == v1alpha1.AgentRebooting || p.Status.Agent.State == v1alpha1.AgentTrial)
}

// accepted reports whether the agent has accepted the current attempt's request to reboot.
func accepted(p *v1alpha1.OSUpgradeProgress) bool {
	switch p.CurrentState() {
	case v1alpha1.AgentRebooting, v1alpha1.AgentTrial:
		return p.Spec.Step == v1alpha1.StepReboot
	case v1alpha1.AgentBooted:
		// A node that has been sent back to its previous image may reboot into that image by itself, before it is asked to. That counts as an
		// accepted request.
		return p.Spec.Step == v1alpha1.StepReboot || p.Spec.GoBack != nil
	}
	return false
}

// Withdrawn returns a copy of p without its request to reboot. If the agent has already accepted the request, the copy is unchanged.
func Withdrawn(p *v1alpha1.OSUpgradeProgress) *v1alpha1.OSUpgradeProgress {
	p = p.DeepCopy()
	if p.Spec.Step == v1alpha1.StepReboot && !accepted(p) {
		// An agent that has fallen back to the same version reports a failure, though the node has booted the image.
		hasBooted := p.CurrentState() == v1alpha1.AgentFailed && p.Spec.Order != nil && p.Status.Agent.BootID != p.Spec.Order.BootID
		if p.Spec.GoBack == nil && !hasBooted {
			p.Spec.Boots = max(p.Spec.Boots-1, 0)
		}
		p.Spec.Step, p.Spec.Order, p.Spec.CopyDatastore = v1alpha1.StepStage, nil, false
		// A node that is going back to its previous image keeps spec.trial, because that trial was started by the previous attempt, and not by
		// this request.
		if p.Spec.GoBack == nil {
			p.Spec.Trial = nil
		}
	}
	return p
}

// Retried returns a copy of p whose spec is reset to try again after a failure.
func Retried(p *v1alpha1.OSUpgradeProgress) *v1alpha1.OSUpgradeProgress {
	p = nextAttempt(p)
	p.Spec.Retries++
	return p
}

func nextAttempt(p *v1alpha1.OSUpgradeProgress) *v1alpha1.OSUpgradeProgress {
	p = p.DeepCopy()
	p.Spec.Attempt++
	p.Spec.Step, p.Spec.Order, p.Spec.Trial, p.Spec.GoBack, p.Spec.CopyDatastore = "", nil, nil, nil, false
	return p
}

func cordoned(node *corev1.Node, upgrade string) *corev1.Node {
	node = node.DeepCopy()
	node.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.CordonAnnotation, upgrade)
	return node
}

// Uncordoned returns a copy of the node. The copy is schedulable, and lacks the annotation that marks a rollout's cordon.
func Uncordoned(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	node.Spec.Unschedulable = false
	delete(node.Annotations, v1alpha1.CordonAnnotation)
	return node
}

func hasFinalizer(o Object) bool { return slices.Contains(o.GetFinalizers(), v1alpha1.Finalizer) }

func withFinalizer[T Object](o T) T {
	o = WithoutFinalizer(o)
	o.SetFinalizers(append(o.GetFinalizers(), v1alpha1.Finalizer))
	return o
}

// WithoutFinalizer returns a copy of o without our finalizer.
func WithoutFinalizer[T Object](o T) T {
	o = o.DeepCopyObject().(T)
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == v1alpha1.Finalizer }))
	return o
}

// ControlPlane reports whether a node's labels say that it runs an API server or etcd. It returns false for a nil node.
func ControlPlane(node *corev1.Node) bool {
	return runsAPIServer(node) || hasLabel(node, rolePrefix+"etcd")
}

func runsAPIServer(node *corev1.Node) bool {
	return hasLabel(node, rolePrefix+"control-plane") || hasLabel(node, rolePrefix+"master") || hasLabel(node, microK8sControlPlane)
}

const (
	rolePrefix = "node-role.kubernetes.io/"
	// microK8sControlPlane is the only label that marks a control-plane node in MicroK8s.
	microK8sControlPlane = "node.kubernetes.io/microk8s-controlplane"
)

func hasLabel(node *corev1.Node, key string) bool {
	return node != nil && metav1.HasLabel(node.ObjectMeta, key)
}

// TrimNode returns a copy of a Node with only the fields that decisions read.
func TrimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, CreationTimestamp: node.CreationTimestamp, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable},
	}
	// Keep all annotations, because the patch that uncordons the Node is computed from this copy. If the copy held only the cordon annotation,
	// removing it would empty the map. The patch would then set the whole map to null, and delete the Node's other annotations.
	trimmed.Annotations = node.Annotations
	trimmed.Status.NodeInfo.BootID = node.Status.NodeInfo.BootID
	trimmed.Status.NodeInfo.KubeletVersion = node.Status.NodeInfo.KubeletVersion
	trimmed.Status.NodeInfo.Architecture = node.Status.NodeInfo.Architecture
	if c := component.ReadyCondition(node); c != nil {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
	}
	return trimmed
}

// TrimOSNode returns a copy of an OSNode with only the fields that decisions read.
func TrimOSNode(osNode *v1alpha1.OSNode) *v1alpha1.OSNode {
	return &v1alpha1.OSNode{
		ObjectMeta: metav1.ObjectMeta{Name: osNode.Name, UID: osNode.UID, ResourceVersion: osNode.ResourceVersion},
		Status:     osNode.Status,
	}
}

// HasTimeout reports whether a node is in a step that ends by itself, one way or the other.
func HasTimeout(p *v1alpha1.OSUpgradeProgress) bool {
	phase := p.CurrentPhase()
	waitsWithLimit := slices.Contains([]v1alpha1.NodeReason{
		v1alpha1.ReasonAwaitingAgent, v1alpha1.ReasonAwaitingJob, v1alpha1.ReasonAwaitingPods, v1alpha1.ReasonDegraded,
	}, p.Status.Reason)
	return phase.Active() || phase == v1alpha1.NodeStaging || (waitsWithLimit && !phase.IsFailure())
}
