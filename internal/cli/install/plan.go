package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Plan lists, in order, every change that an install or uninstall will make.
type Plan struct {
	Components []string
	Settings   map[string]render.Settings
	Changes    []apply.Change
	// Warnings are shown to the user, and do not stop the command.
	Warnings []string
	// Blockers are errors that stop an install. A diff can still be shown.
	Blockers []error
	// Obstacles are problems that would keep pods from running. They stop an install only if the install waits for the pods.
	Obstacles []error

	// Unlabeled lists the nodes from which "uninstall --purge" will remove the managed-node label.
	Unlabeled []string

	state *liveState
	// asInstalled is true for a component if its record already holds the planned settings and this plugin's version. The component's
	// desired objects are then the same as those that were last applied. Only in that case may the compare method call
	// apply.Applier.IgnoreDefaults, which stops a locally computed diff from reporting the API server's default values as changes.
	asInstalled map[string]bool
	// release aborts the rollouts that are under way or queued. If the controller or the CRDs are being removed, it also removes the
	// rollouts' cordons and finalizers. It is nil unless the plan is an uninstall that removes the controller, the agent or the CRDs.
	release func(context.Context) error
}

// Plan compares the request with the cluster, and writes nothing.
func (in Installer) Plan(ctx context.Context, r Request) (*Plan, error) { return in.plan(ctx, r, nil) }

// plan implements Installer.Plan. The `made` argument is nil except when converge plans again after an install. In that case, `made` lists
// the objects that the install wrote. The new plan deletes any of them that are no longer desired, except for Secrets, CRDs and the
// namespace.
func (in Installer) plan(ctx context.Context, r Request, made []kube.Ref) (*Plan, error) {
	var s *liveState
	var builds map[string][]string
	if err := kube.Together(
		func() (err error) { s, err = in.readLive(ctx, r.likely()); return err },
		func() error { builds = in.sampleBuilds(ctx); return nil },
	); err != nil {
		return nil, err
	}
	s.builds = builds
	if err := s.checkVersion(); err != nil {
		return nil, err
	}
	return s.compareWith(ctx, r, made)
}

func (s *liveState) compareWith(ctx context.Context, r Request, made []kube.Ref) (p *Plan, err error) {
	p = &Plan{Settings: map[string]render.Settings{}, asInstalled: map[string]bool{}, state: s}
	if p.Components, err = r.cover(s.installed); err != nil {
		return nil, err
	}
	desired, listed, err := p.render(r)
	if err != nil {
		return nil, err
	}
	// Remove the Secrets from `made`, so that they are not deleted merely because the desired list lacks them. That list includes a Secret
	// only when the Secret must be written, so it can lack a Secret that is still in use. Only unusedProxySecrets decides which Secrets to
	// delete.
	made = slices.DeleteFunc(slices.Clone(made), func(ref kube.Ref) bool { return ref.Kind == "Secret" })
	stale := unwanted(slices.Concat(listed, made, s.unusedProxySecrets(p.Settings)), refsOf(desired))
	if err := s.fetch(ctx, slices.Concat(refsOf(desired), stale)); err != nil {
		return nil, err
	}
	if err := errors.Join(s.checkNamespace(p.Components), s.checkOwners(desired)); err != nil {
		return nil, err
	}

	// The user must be able to read the record of every component that the request might apply to. Otherwise an installed component would
	// look as if it were not installed.
	needed := slices.Concat(refsOf(desired), stale, []kube.Ref{s.ref("Namespace", s.Namespace)}, s.recordRefs(r.likely()))
	if err := p.compare(ctx, desired, s.unreadable(needed), r.ReadOnly); err != nil {
		return nil, err
	}
	// Deletions come first, before the components' records are updated. If the install is interrupted, the old records still list the
	// objects that remain to be deleted.
	p.Changes = slices.Concat(p.removals(stale), p.Changes)
	p.checkWorkloads()
	for _, name := range component.All() {
		if r.File != nil && len(r.Components) == 0 && s.installed(name) && !slices.Contains(p.Components, name) {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s is installed but is not in the settings file, and will keep running: "+
				"to remove it, run kubectl monok8s uninstall %[1]s", name))
		}
	}
	return p, nil
}

// render computes each component's settings, and stores them in p.Settings. It returns the desired objects, and the objects that the
// existing records list.
func (p *Plan) render(r Request) (desired []apply.Object, listed []kube.Ref, err error) {
	s := p.state
	if live := s.live[s.ref("Namespace", s.Namespace)]; live == nil || component.Ours(live.GetLabels()) {
		namespace, err := render.Namespace(s.Namespace)
		if err != nil {
			return nil, nil, err
		}
		desired = append(desired, namespace)
	}
	for _, name := range p.Components {
		_, fromFile := r.File[name]
		old, err := s.record(name, r.Reset || fromFile)
		if err != nil {
			return nil, nil, err
		}
		if version.Older(version.String(), old.Version) && !r.AllowDowngrade {
			return nil, nil, fmt.Errorf("%s was installed by plugin %s, which is newer than this plugin (%s): upgrade the plugin, or pass --allow-downgrade",
				name, old.Version, version.String())
		}
		secret, err := p.resolveSettings(r, name, old.Settings)
		if err != nil {
			return nil, nil, err
		}
		if image := p.Settings[name].Image; image != "" && image == old.Settings.Image {
			p.noteOtherBuild(name, old.Version)
		}
		p.asInstalled[name] = old.Version == version.String() && equality.Semantic.DeepEqual(old.Settings, p.Settings[name])
		// The component's existing record may hold the proxy password, but the new record will not. Objects are written in the order of the
		// desired list, so add the Secret before the component's other objects, which include the new record. An interrupted install then
		// cannot lose the password.
		if secret != nil {
			desired = append(desired, secret)
		}
		if err := checkLabels(p.Settings[name].Labels, old.Settings.Labels); err != nil {
			return nil, nil, err
		}
		objects, err := render.Objects(name, s.Namespace, p.Settings[name])
		if err != nil {
			return nil, nil, err
		}
		desired, listed = append(desired, objects...), append(listed, s.listed(old)...)
	}
	return desired, listed, nil
}

// unwanted returns the objects to delete: those in refs that are not in wanted. It never returns a CRD or a namespace, because deleting
// either also deletes the objects that belong to it. Only "uninstall --purge" deletes CRDs and namespaces.
func unwanted(refs, wanted []kube.Ref) (stale []kube.Ref) {
	for _, ref := range refs {
		if ref.Kind != kube.CRD && ref.Kind != "Namespace" && !slices.Contains(wanted, ref) && !slices.Contains(stale, ref) {
			stale = append(stale, ref)
		}
	}
	return stale
}

// compare fills p.Changes with a preview of each desired object. The previews run concurrently, so they take one round trip. A preview is
// computed locally if readOnly is set, or if a deployment tool manages the object. Otherwise it is a server-side dry-run.
func (p *Plan) compare(ctx context.Context, desired []apply.Object, unreadable []kube.Permission, readOnly bool) error {
	s, applier := p.state, p.state.applier()
	p.Changes = make([]apply.Change, len(desired))
	errs := make([]error, len(desired))
	if err := kube.Each(desired, func(i int, o apply.Object) error {
		live, err := applier.Whole(ctx, o, s.live[kube.RefOf(o)])
		if err != nil {
			return err
		}
		if readOnly || deployer(live) != "" {
			p.Changes[i], errs[i] = applier.Compare(keepManagedBy(o, live), live)
			if errs[i] == nil && p.asInstalled[componentOf(p.Changes[i])] {
				applier.IgnoreDefaults(&p.Changes[i])
			}
		} else {
			p.Changes[i], errs[i] = applier.Preview(ctx, o, live)
		}
		p.Changes[i].Exclusive = isRecord(kube.RefOf(o))
		return nil
	}); err != nil {
		return err
	}

	if len(unreadable) > 0 || slices.ContainsFunc(errs, apierrors.IsForbidden) {
		if err := p.requirePermissions(ctx, unreadable, nil); err != nil {
			return err
		}
	}
	for i, err := range errs {
		if apierrors.IsInvalid(err) && p.Changes[i].Live != nil {
			errs[i] = fmt.Errorf("%w\nNothing was changed. If the field is immutable, delete %s yourself and run the command again", err, p.Changes[i].Ref)
		}
	}
	p.noteDeployers()
	return errors.Join(errs...)
}

// requirePermissions checks that the user has the permissions that the plan needs, and those in the extra argument. If any are missing, it
// returns an error that lists them. A read that was refused is missing whatever an access review would say, because a gateway in front of
// the API server may have rules of its own.
func (p *Plan) requirePermissions(ctx context.Context, refused, extra []kube.Permission) error {
	lacking, err := p.state.applier().Lacks(ctx, p.Changes, extra)
	if err != nil || len(refused)+len(lacking) == 0 {
		return err
	}
	return &kube.MissingPermissionsError{Permissions: slices.Concat(refused, lacking)}
}

// removals returns a Delete change for each object in refs that exists, has our labels, and is not managed by a deployment tool. It adds
// a warning for every other object in refs that exists.
func (p *Plan) removals(refs []kube.Ref) (changes []apply.Change) {
	for _, ref := range refs {
		switch live := p.state.live[ref]; {
		case live == nil:
		case deployer(live) != "":
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s is managed by %s, so the plugin does not delete it", ref, deployer(live)))
		case !component.Ours(live.GetLabels()):
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s does not have this plugin's labels, so the plugin does not delete it", ref))
		default:
			changes = append(changes, apply.Removal(live))
		}
	}
	return changes
}

// Differs reports whether the plan creates, updates or deletes any object. A change of field ownership alone does not count.
func (p *Plan) Differs() bool {
	return slices.ContainsFunc(p.Changes, func(c apply.Change) bool { return c.Differs() })
}

func isRecord(ref kube.Ref) bool {
	return ref.Kind == "ConfigMap" && slices.ContainsFunc(component.All(), func(name string) bool { return ref.Name == component.RecordName(name) })
}
