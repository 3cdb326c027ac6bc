package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Removal holds the arguments that a user gave to the uninstall command.
type Removal struct {
	// Components lists the components that the user named. An empty list means all components.
	Components []string
	// Purge also removes the CRDs, if the controller or the agent is uninstalled. If no component stays installed, Purge removes the
	// managed-node label from the nodes too. In that case it also deletes the namespace, if the namespace has our labels and holds no other
	// objects.
	Purge bool
	// Force allows the uninstall even while a rollout is under way, or a node is rebooting or on trial.
	Force bool
}

// PlanRemoval returns the plan for an uninstall, and checks that the plan can be carried out. It writes nothing.
func (in Installer) PlanRemoval(ctx context.Context, r Removal) (*Plan, error) {
	covered := slices.DeleteFunc(component.All(), func(name string) bool {
		return len(r.Components) > 0 && !slices.Contains(r.Components, name)
	})
	s, err := in.readLive(ctx, covered)
	if err != nil {
		return nil, err
	}
	p := &Plan{Components: covered, state: s}
	if home := s.otherInstallNamespace(covered); home != "" {
		return nil, fmt.Errorf("monok8s is installed in namespace %s, not %s: pass --namespace %[1]s", home, in.Namespace)
	}

	// For each component, refs holds the record first and then the component's objects, with the RBAC objects before the workload. refs is
	// reversed below, so the workload is deleted before its RBAC objects, and the record is deleted after all the objects that are listed
	// in the record.
	var refs []kube.Ref
	for _, name := range covered {
		old, err := s.record(name, true)
		if err := errors.Join(err, s.unrecorded(name)); err != nil {
			return nil, err
		}
		refs = append(refs, in.recordRef(name))
		// The component's record may be missing because someone deleted the namespace that held it. Deleting a namespace leaves the
		// component's cluster-scoped objects behind, so look for those objects under their usual names.
		if !s.installed(name) {
			refs = append(refs, slices.DeleteFunc(in.likely(name), func(ref kube.Ref) bool {
				return ref.Namespace != "" || s.live[ref] == nil || !component.Ours(s.live[ref].GetLabels())
			})...)
		}
		refs = append(refs, slices.DeleteFunc(s.listed(old), func(ref kube.Ref) bool { return ref.Kind == kube.CRD })...)
	}
	gone := map[string]render.Settings{}
	for _, name := range covered {
		gone[name] = render.Settings{}
	}
	refs = append(refs, s.unusedProxySecrets(gone)...)
	slices.Reverse(refs)
	if r.Purge {
		if refs, err = p.purge(ctx, refs); err != nil {
			return nil, err
		}
	}
	if err := s.fetch(ctx, refs); err != nil {
		return nil, err
	}
	// Removing the rest, or only the nodes' labels, would break what that tool keeps running.
	isDeployed := func(ref kube.Ref) bool { return ref.Kind != "Namespace" && deployer(s.live[ref]) != "" }
	if i := slices.IndexFunc(refs, isDeployed); i >= 0 && r.Purge {
		return nil, fmt.Errorf("%s manages %s, so nothing was removed: remove monok8s with %[1]s first, and then run uninstall --purge for what is left", deployer(s.live[refs[i]]), refs[i])
	}
	p.Changes = p.removals(refs)

	permissions, err := p.checkRollouts(ctx, r.Force)
	if err != nil {
		return nil, err
	}
	for _, node := range p.Unlabeled {
		permissions = append(permissions, kube.Ref{Kind: "Node", Name: node}.Permission("patch"))
	}
	if err := p.requirePermissions(ctx, p.refusedReads(refs, r.Purge), permissions); err != nil {
		return nil, fmt.Errorf("%w\nNothing was removed", err)
	}
	return p, nil
}

// refusedReads returns the reads that an uninstall of refs rests on, and that were refused. A purge depends on which components stay.
// The nodes carry our cordons and labels.
func (p *Plan) refusedReads(refs []kube.Ref, purge bool) []kube.Permission {
	s := p.state
	if purge {
		refs = slices.Concat(refs, s.recordRefs(component.All()), []kube.Ref{s.ref("Namespace", s.Namespace)})
	}
	refused := s.unreadable(refs)
	if changesNodes := purge || p.release != nil; changesNodes && s.nodes == nil {
		refused = append(refused, kube.Ref{Kind: "Node"}.Permission("list"))
	}
	return refused
}

// purge appends to refs the extra objects that --purge deletes, and returns the result. It fails if the controller or the agent stays
// installed, because both need the CRDs. It adds the CRDs if either of those components is being uninstalled.
//
// If no component stays installed, purge also sets p.Unlabeled to the nodes that have the managed-node label. In that case it appends the
// namespace to refs too, if the namespace has our labels and would be left empty.
func (p *Plan) purge(ctx context.Context, refs []kube.Ref) ([]kube.Ref, error) {
	s := p.state
	staying := slices.DeleteFunc(component.All(), func(name string) bool { return slices.Contains(p.Components, name) || !s.installed(name) })
	if i := slices.IndexFunc(staying, func(name string) bool { return name != component.SSHD }); i >= 0 {
		return nil, fmt.Errorf("--purge would remove the CRDs that the %s needs: uninstall the %[1]s too, or drop --purge", staying[i])
	}
	if slices.Contains(p.Components, component.Controller) || slices.Contains(p.Components, component.Agent) {
		refs = append(refs, kube.CRDs()...)
	}

	if len(staying) == 0 && s.nodes != nil {
		for _, node := range s.nodes.Items {
			if component.ManagedNode(node.Labels) {
				p.Unlabeled = append(p.Unlabeled, node.Name)
			}
		}
	}

	ref := s.ref("Namespace", s.Namespace)
	if live := s.live[ref]; len(staying) > 0 || live == nil || !component.Ours(live.GetLabels()) || live.GetDeletionTimestamp() != nil {
		return refs, nil
	}
	if err := s.fetch(ctx, refs); err != nil {
		return nil, err
	}
	going := (&Plan{state: s}).removals(refs)
	switch others, err := s.otherObjects(ctx, going); {
	case err != nil:
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s is kept, since some of its contents cannot be listed: %v", ref, err))
	case len(others) > 0:
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s is kept, since it also holds %s", ref, text.List(others)))
	default:
		refs = append(refs, ref)
	}
	return refs, nil
}

// Uninstall carries out a plan from PlanRemoval.
func (p *Plan) Uninstall(ctx context.Context, done func(apply.Change)) error {
	// p.release aborts the rollouts and removes their finalizers. It must run after the controller is deleted, so that the controller cannot
	// resume the rollouts. It must run before the CRDs are deleted, because the finalizers would block that deletion.
	split := slices.IndexFunc(p.Changes, func(c apply.Change) bool { return c.Kind == kube.CRD || c.Kind == "Namespace" })
	if split < 0 {
		split = len(p.Changes)
	}
	var removed int
	count := func(c apply.Change) { removed++; done(c) }
	err := p.state.execute(ctx, p.Changes[:split], count)
	if err == nil && p.release != nil {
		err = p.release(ctx)
	}
	if err == nil {
		err = p.state.execute(ctx, p.Changes[split:], count)
	}
	if err == nil {
		err = p.unlabel(ctx)
	}
	if err == nil || removed == len(p.Changes) {
		return err
	}
	var remaining []string
	for _, c := range p.Changes[removed:] {
		remaining = append(remaining, c.String())
	}
	return errors.Join(err, fmt.Errorf("these objects were not removed (run uninstall again to remove them): %s", text.List(remaining)))
}

func (p *Plan) unlabel(ctx context.Context) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, component.ManagedNodeLabel))
	return kube.Each(p.Unlabeled, func(_ int, name string) error {
		return client.IgnoreNotFound(p.state.Client.Patch(ctx, kube.Ref{Kind: "Node", Name: name}.Object(), patch))
	})
}

// TryRemovals has the API server check each deletion of a plan from PlanRemoval, with its admission rules.
func (p *Plan) TryRemovals(ctx context.Context) error {
	return kube.Each(p.Changes, func(_ int, c apply.Change) error {
		return client.IgnoreNotFound(p.state.Client.Delete(ctx, c.Object(), client.DryRunAll))
	})
}
