package reconciler

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// announce is called after each successful write, and passes each new status to StatusWritten. It logs any
// change of phase. It also records an Event on the upgrade when the upgrade changes phase, or when a node succeeds, is skipped, fails or is
// rolled back.
func (r *Reconciler) announce(ctx context.Context, w rollout.Write) {
	if !w.Status {
		r.logPolicyAction(ctx, w)
		return
	}
	r.StatusWritten(w.New)
	switch o := w.New.(type) {
	case *v1alpha1.OSUpgrade:
		if phase := o.Status.Phase; phase != w.Old.(*v1alpha1.OSUpgrade).Status.Phase {
			r.log.InfoContext(ctx, "upgrade changed phase", "upgrade", o.Name, "phase", phase, "message", o.Status.Message)
			r.event(ctx, metav1.OwnerReference{Name: o.Name, UID: o.UID}, phase == v1alpha1.UpgradeFailed, string(phase), o.Status.Message)
		}
	case *v1alpha1.OSUpgradeProgress:
		phase, owner := o.Status.Phase, metav1.GetControllerOf(o)
		if phase == w.Old.(*v1alpha1.OSUpgradeProgress).CurrentPhase() || owner == nil {
			return
		}
		r.log.InfoContext(ctx, "node changed phase", "upgrade", owner.Name, "node", o.Spec.NodeName, "phase", phase, "message", o.Status.Message)
		if phase.Done() || phase.IsFailure() {
			r.event(ctx, *owner, phase.IsFailure(), "Node"+string(phase), strings.TrimSuffix("node "+o.Spec.NodeName+": "+o.Status.Message, ": "))
		}
	}
}

func (r *Reconciler) logPolicyAction(ctx context.Context, w rollout.Write) {
	u, isUpgrade := w.New.(*v1alpha1.OSUpgrade)
	if !isUpgrade {
		return
	}
	if why := u.Annotations[v1alpha1.EndedByPolicyAnnotation]; w.Old == nil {
		r.log.InfoContext(ctx, "upgrade created by its policy", "upgrade", u.Name, "version", u.Spec.Version)
	} else if why != w.Old.GetAnnotations()[v1alpha1.EndedByPolicyAnnotation] {
		r.log.InfoContext(ctx, "upgrade aborted by its policy", "upgrade", u.Name, "reason", why)
	}
}

// event records a Kubernetes Event on an upgrade. A failure is only logged, because the status is the authoritative record.
func (r *Reconciler) event(ctx context.Context, upgrade metav1.OwnerReference, warning bool, reason, message string) {
	now := metav1.Now()
	event := &corev1.Event{
		// The events of a cluster-scoped object go to the default namespace.
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: upgrade.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "OSUpgrade", Name: upgrade.Name, UID: upgrade.UID,
		},
		Type: corev1.EventTypeNormal, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: component.Name(component.Controller)},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	if err := r.client.Create(ctx, event); err != nil {
		r.log.WarnContext(ctx, "cannot record a Kubernetes Event", "upgrade", upgrade.Name, "reason", reason, "error", err)
	}
}

// unhelpfulWarnings would hide the Event that says why a pod has failed. The first only repeats that it has, and healthy pods get the others.
var unhelpfulWarnings = []string{"BackOff", "MissingClusterDNS", "DNSConfigForming"}

// lastWarning returns the message of a pod's latest warning Event. It returns "" if the Events may not be read, because they only explain a
// fault, and must not keep a node from going back.
func (r *Reconciler) lastWarning(ctx context.Context, pod string) (string, error) {
	namespace, name, _ := strings.Cut(pod, "/")
	selector := fields.Set{"involvedObject.kind": "Pod", "involvedObject.name": name, "type": corev1.EventTypeWarning}
	var message string
	var latest time.Time
	err := kube.EachListed(ctx, r.client.Typed.CoreV1().Events(namespace).List, metav1.ListOptions{FieldSelector: selector.String(), Limit: 100}, func(e *corev1.Event) error {
		if at := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time); !slices.Contains(unhelpfulWarnings, e.Reason) && !at.Before(latest) {
			message, latest = e.Message, at
		}
		return nil
	})
	if err != nil {
		r.log.WarnContext(ctx, "cannot read a failing pod's Events", "pod", pod, "error", err)
	}
	return text.Clip(text.HideSecrets(text.Line(message)), 240), ctx.Err()
}
