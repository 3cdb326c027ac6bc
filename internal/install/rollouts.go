package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// rollouts is what upgrades hold in the cluster.
type rollouts struct {
	upgrades v1alpha1.OSUpgradeList
	progress v1alpha1.OSUpgradeProgressList
	cordoned []string
}

// readRollouts finds none if the CRDs are missing or someone else's.
func (s *survey) readRollouts(ctx context.Context) (*rollouts, error) {
	r := &rollouts{}
	if s.nodes != nil {
		for _, node := range s.nodes.Items {
			if node.Annotations[v1alpha1.CordonAnnotation] != "" {
				r.cordoned = append(r.cordoned, node.Name)
			}
		}
	}
	lists := []client.ObjectList{&r.upgrades, &r.progress}
	return r, kube.Each(kube.CRDs(), func(i int, crd kube.Ref) error {
		if live := s.live[crd]; live != nil && !component.OurCRD(live.GetLabels()) {
			return nil
		}
		return client.IgnoreNotFound(s.Client.List(ctx, lists[i]))
	})
}

// checkRollouts refuses to remove what a rollout needs, and notes what must be released otherwise.
func (p *Plan) checkRollouts(ctx context.Context, force bool) error {
	r, err := p.survey.readRollouts(ctx)
	if err != nil {
		return fmt.Errorf("checking for a rollout: %w", err)
	}
	var rebooting []string
	for i := range r.progress.Items {
		if o := &r.progress.Items[i]; rollout.InFlight(o) && !o.Finished() {
			rebooting = append(rebooting, o.Spec.NodeName)
		}
	}
	for _, u := range r.upgrades.Items {
		if u.Status.Underway() && !force {
			return fmt.Errorf("rollout %s is under way (%s): let it finish, run upgrade abort, or pass --force", u.Name, u.Status.Phase)
		}
	}
	if len(rebooting) > 0 && !force {
		return fmt.Errorf("an upgrade is rebooting %s: let it finish, or pass --force", text.List(rebooting))
	}
	if len(rebooting) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s may still reboot, and with no agent to confirm the new image, fall back", text.List(rebooting)))
	}
	if slices.Contains(p.Components, component.Controller) {
		p.rollouts = r
	}
	return nil
}

// rights returns what release will need.
func (r *rollouts) rights() (rights []kube.Right) {
	if r == nil {
		return nil
	}
	for _, node := range r.cordoned {
		ref := kube.Ref{Kind: "Node", Name: node}
		rights = append(rights, ref.Right("get"), ref.Right("patch"))
	}
	if slices.ContainsFunc(r.upgrades.Items, func(u v1alpha1.OSUpgrade) bool { return slices.Contains(u.Finalizers, v1alpha1.Finalizer) }) {
		rights = append(rights, kube.Ref{Kind: "OSUpgrade"}.Right("patch"), kube.Ref{Kind: "OSUpgradeProgress"}.Right("patch"))
	}
	return rights
}

// release does what a controller that is gone cannot: it withdraws the orders
// that no agent has claimed, then lifts our cordons, then our finalizers. A
// rollout under way is marked as aborted, so that no later install resumes it.
func (s *survey) release(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if s.nodes, err = s.listIfAllowed(ctx, "Node"); err != nil {
			return err
		}
		r, err := s.readRollouts(ctx)
		if err != nil {
			return err
		}
		if err := kube.Each(r.progress.Items, func(_ int, old v1alpha1.OSUpgradeProgress) error {
			if old.Labels[v1alpha1.UpgradeUIDLabel] == "" || old.Finished() {
				return s.patch(ctx, &old, rollout.WithoutFinalizer(&old))
			}
			return s.patch(ctx, &old, rollout.WithoutFinalizer(rollout.Withdrawn(&old)))
		}); err != nil {
			return err
		}
		if err := kube.Each(r.cordoned, func(_ int, name string) error {
			var node corev1.Node
			if err := s.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || node.Annotations[v1alpha1.CordonAnnotation] == "" {
				return client.IgnoreNotFound(err)
			}
			return s.patch(ctx, &node, rollout.Uncordoned(&node))
		}); err != nil {
			return err
		}
		return kube.Each(r.upgrades.Items, func(_ int, old v1alpha1.OSUpgrade) error {
			u := rollout.WithoutFinalizer(&old)
			u.Spec.Abort = u.Spec.Abort || u.Status.Underway()
			return s.patch(ctx, &old, u)
		})
	})
}

func (s *survey) patch(ctx context.Context, old, changed client.Object) error {
	return client.IgnoreNotFound(s.Client.Change(ctx, old, changed))
}
