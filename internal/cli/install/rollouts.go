package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// rollouts holds the cluster's OSUpgrades, their progress objects, and the names of the nodes that a rollout has cordoned.
type rollouts struct {
	upgrades v1alpha1.OSUpgradeList
	progress v1alpha1.OSUpgradeProgressList
	cordoned []string
}

// readRollouts reads the state of all rollouts. The list of upgrades or of progress objects is left empty if its CRD is missing or belongs
// to another program. The cordoned nodes are taken from s.nodes, which is not read again.
func (s *liveState) readRollouts(ctx context.Context) (*rollouts, error) {
	r := &rollouts{}
	if s.nodes != nil {
		for _, node := range s.nodes.Items {
			if node.Annotations[v1alpha1.CordonAnnotation] != "" {
				r.cordoned = append(r.cordoned, node.Name)
			}
		}
	}
	lists := []client.ObjectList{&r.upgrades, &r.progress}
	return r, kube.Each(kube.CRDs()[:len(lists)], func(i int, crd kube.Ref) error {
		if live := s.live[crd]; live != nil && !component.OurCRD(live.GetLabels()) {
			return nil
		}
		return client.IgnoreNotFound(s.Client.List(ctx, lists[i]))
	})
}

// checkRollouts checks that an uninstall would not interrupt a rollout. It does nothing unless the plan removes the controller, the agent
// or the CRDs. It fails if a rollout is under way, or if a node is rebooting or on trial. With force, those cases are only warnings. If the
// uninstall can go ahead, checkRollouts sets p.release to the function that cleans up the rollouts, and returns the permissions that the
// cleanup needs.
func (p *Plan) checkRollouts(ctx context.Context, force bool) ([]kube.Permission, error) {
	s := p.state
	// isRemoved reports whether the plan removes a component's workload. A component can be in p.Components and still keep its workload,
	// because the plan does not delete a workload that another tool manages.
	//
	// The controller also counts as removed if it is in p.Components and its workload is already gone. The uninstall then cleans up any
	// cordons and finalizers that the controller left behind.
	isRemoved := func(name string) bool {
		ref := s.workloadRef(name)
		return slices.Contains(p.Components, name) &&
			((name == component.Controller && s.live[ref] == nil) || slices.ContainsFunc(p.Changes, func(c apply.Change) bool { return c.Ref == ref }))
	}
	purgesCRDs := slices.ContainsFunc(p.Changes, func(c apply.Change) bool { return c.Kind == kube.CRD })
	if !isRemoved(component.Controller) && !isRemoved(component.Agent) && !purgesCRDs {
		return nil, nil
	}
	r, err := s.readRollouts(ctx)
	if err != nil {
		return nil, fmt.Errorf("checking for a rollout: %w", err)
	}
	for _, u := range r.upgrades.Items {
		switch {
		case rollout.Queued(&u):
			p.Warnings = append(p.Warnings, fmt.Sprintf("uninstalling aborts the queued rollout %s, which would otherwise start after the next install", u.Name))
		case !u.Status.Underway():
		case force:
			p.Warnings = append(p.Warnings, fmt.Sprintf("uninstalling aborts rollout %s, and uncordons the nodes that the rollout cordoned", u.Name))
		case u.Status.Phase == v1alpha1.UpgradeFailed:
			return nil, fmt.Errorf("rollout %s is halted, but has not ended: run kubectl monok8s upgrade abort, or pass --force", u.Name)
		default:
			return nil, fmt.Errorf("rollout %s is under way: let it finish, run kubectl monok8s upgrade abort, or pass --force", u.Name)
		}
	}
	var rebooting []string
	for i := range r.progress.Items {
		if o := &r.progress.Items[i]; rollout.InFlight(o) && !o.Finished() {
			rebooting = append(rebooting, o.Spec.NodeName)
		}
	}
	if len(rebooting) > 0 && !force {
		return nil, fmt.Errorf("an upgrade still has nodes that are rebooting or on trial (%s): let the upgrade finish, or pass --force", text.List(rebooting))
	} else if len(rebooting) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("after the uninstall, the new image will not be confirmed on %s: "+
			"each of these nodes will reboot into its old image when its trial times out, without a drain", text.List(rebooting)))
	}

	p.release = s.abort
	if isRemoved(component.Controller) || purgesCRDs {
		p.release = s.release
	}
	return r.permissions(), nil
}

// permissions returns the permissions that liveState.release needs in order to clean up these rollouts.
func (r *rollouts) permissions() (permissions []kube.Permission) {
	for _, node := range r.cordoned {
		ref := kube.Ref{Kind: "Node", Name: node}
		permissions = append(permissions, ref.Permission("get"), ref.Permission("patch"))
	}
	if slices.ContainsFunc(r.upgrades.Items, func(u v1alpha1.OSUpgrade) bool {
		return slices.Contains(u.Finalizers, v1alpha1.Finalizer) || rollout.Queued(&u)
	}) {
		permissions = append(permissions, kube.Ref{Kind: "OSUpgrade"}.Permission("patch"), kube.Ref{Kind: "OSUpgradeProgress"}.Permission("patch"))
	}
	return permissions
}

// abort ends the rollouts that are under way or queued, so that no controller continues them, now or after a later install.
func (s *liveState) abort(ctx context.Context) error {
	r, err := s.readRollouts(ctx)
	if err != nil {
		return err
	}
	return kube.Each(r.upgrades.Items, func(_ int, u v1alpha1.OSUpgrade) error {
		if !u.Status.Underway() && !rollout.Queued(&u) {
			return nil
		}
		return client.IgnoreNotFound(s.Client.Patch(ctx, &u, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"abort":true}}`))))
	})
}

// release does the cleanup that the controller would have done if it had not been removed. It aborts the rollouts, and withdraws each
// reboot request that the node's agent has not accepted yet. It then uncordons the nodes that the rollouts cordoned, and removes our
// finalizers.
func (s *liveState) release(ctx context.Context) error {
	if err := s.abort(ctx); err != nil {
		return err
	}
	return kube.RetryOnConflict(func() (err error) {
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
			return s.patch(ctx, &old, rollout.WithoutFinalizer(&old))
		})
	})
}

func (s *liveState) patch(ctx context.Context, old, changed client.Object) error {
	return client.IgnoreNotFound(s.Client.Change(ctx, old, changed))
}
