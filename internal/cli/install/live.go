// Package install plans and carries out installs and uninstalls. Three commands share the Plan type: the diff command shows a Plan, and
// the install and uninstall commands carry one out.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/record"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Installer reads and changes the monok8s install in one namespace.
type Installer struct {
	Client    *kube.Client
	Namespace string
}

func (in Installer) applier() apply.Applier {
	return apply.Applier{Client: in.Client, Manager: component.FieldManager}
}

func (in Installer) ref(kind, name string) kube.Ref {
	ref, _ := kube.NewRef(kind, in.Namespace, name)
	return ref
}

func (in Installer) recordRef(name string) kube.Ref {
	return in.ref("ConfigMap", component.RecordName(name))
}

func (in Installer) workloadRef(name string) kube.Ref {
	if name == component.Agent {
		return in.ref("DaemonSet", component.Name(name))
	}
	return in.ref("Deployment", component.Name(name))
}

// liveState holds the objects and facts that have been read from the cluster so far.
type liveState struct {
	Installer

	live      map[kube.Ref]apply.Object
	read      map[kube.Ref]bool
	forbidden []kube.Ref
	// nodes holds the metadata of every node. It is nil if the user may not list nodes.
	nodes *metav1.PartialObjectMetadataList
	// elsewhere is a namespace, other than Installer.Namespace, that holds a component's record. It is "" if none was found.
	elsewhere string
	// version is the API server's version.
	version string
	// builds holds versions that the pods run, by component.
	builds map[string][]string
}

func (in Installer) newLiveState() *liveState {
	return &liveState{Installer: in, live: map[kube.Ref]apply.Object{}, read: map[kube.Ref]bool{}}
}

func (in Installer) recordRefs(components []string) (refs []kube.Ref) {
	for _, name := range components {
		refs = append(refs, in.recordRef(name))
	}
	return refs
}

// readLive reads everything that a command is likely to need for the given components. The requests are concurrent, so they take one
// round trip.
func (in Installer) readLive(ctx context.Context, components []string) (*liveState, error) {
	s := in.newLiveState()
	refs := append(append(kube.CRDs(), in.ref("Namespace", in.Namespace)), in.recordRefs(component.All())...)
	for _, name := range components {
		refs = append(refs, in.likely(name)...)
	}
	return s, kube.Together(
		func() error { return s.fetch(ctx, refs) },
		func() (err error) { s.version, err = in.Client.ServerVersion(ctx); return err },
		func() (err error) { s.nodes, err = in.listIfAllowed(ctx, "Node"); return err },
		func() error {
			records, err := in.listIfAllowed(ctx, "ConfigMap", client.MatchingLabels{component.ManagedByLabel: component.FieldManager})
			if records != nil {
				for _, r := range records.Items {
					if r.Namespace != in.Namespace && r.Name == component.RecordName(r.Labels[component.ComponentLabel]) {
						s.elsewhere = r.Namespace
					}
				}
			}
			return err
		},
	)
}

// likely guesses which objects a component has, before the component's settings are known. An object that the guess misses is read later,
// at the cost of one more round trip.
func (in Installer) likely(name string) []kube.Ref {
	if name == component.SSHD {
		return []kube.Ref{in.ref("ConfigMap", component.Name(name)), in.ref("ResourceQuota", component.Name(name)), in.workloadRef(name)}
	}
	objects, _ := render.Objects(name, in.Namespace, render.Settings{SkipCRDs: true, Replicas: 2})
	return refsOf(objects)
}

func refsOf(objects []apply.Object) []kube.Ref {
	refs := make([]kube.Ref, len(objects))
	for i, o := range objects {
		refs[i] = kube.RefOf(o)
	}
	return refs
}

func (in Installer) listIfAllowed(ctx context.Context, kind string, options ...client.ListOption) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
	switch err := in.Client.List(ctx, list, options...); {
	case apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return list, nil
}

// fetch reads the objects in refs into s, skipping those that have already been read.
func (s *liveState) fetch(ctx context.Context, refs []kube.Ref) error {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref kube.Ref) bool {
		alreadyRead := s.read[ref]
		s.read[ref] = true
		return alreadyRead
	})
	live, forbidden, err := s.applier().Read(ctx, refs)
	maps.Copy(s.live, live)
	s.forbidden = append(s.forbidden, forbidden...)
	return err
}

// unreadable returns the permissions that the user lacks for reading refs: a get permission for each object whose read was forbidden.
func (s *liveState) unreadable(refs []kube.Ref) (permissions []kube.Permission) {
	for _, ref := range s.forbidden {
		if slices.Contains(refs, ref) {
			permissions = append(permissions, ref.Permission("get"))
		}
	}
	return permissions
}

// installed reports whether a component has a record: the ConfigMap that stores its settings and lists its objects. The ConfigMap counts
// only if it has our labels, or if a deployment tool manages it.
func (s *liveState) installed(name string) bool {
	o := s.live[s.recordRef(name)]
	return o != nil && (component.Ours(o.GetLabels()) || deployer(o) != "")
}

// unrecorded returns an error if a component's workload exists and has our labels, but its record is missing. Uninstall cannot delete such
// a component, because the record lists the objects to delete. A record that the user may not read does not count as missing.
func (s *liveState) unrecorded(name string) error {
	ref := s.workloadRef(name)
	if live := s.live[ref]; live != nil && component.Ours(live.GetLabels()) && !s.installed(name) && s.unreadable([]kube.Ref{s.recordRef(name)}) == nil {
		return fmt.Errorf("%s exists, but its settings record %s is gone: install %s again to recreate the record", ref, s.recordRef(name), name)
	}
	return nil
}

// record returns a component's record, which is empty if the component is not installed. If lenient is set, damaged settings and unknown
// settings fields are not errors. A record in an unknown format is an error even then.
//
// If the error matches record.ErrNewer, the result still holds the fields that this plugin knows. The exception is record.ErrFormat (an
// unknown format), which wraps record.ErrNewer: with that error, no field of the result can be trusted.
func (s *liveState) record(name string, lenient bool) (record.Record[render.Settings], error) {
	if !s.installed(name) {
		return record.Record[render.Settings]{}, nil
	}
	ref := s.recordRef(name)
	data, _, _ := unstructured.NestedStringMap(s.live[ref].Object, "data")
	r, err := record.Parse[render.Settings](data)
	switch damaged := errors.Is(err, record.ErrSettings); {
	case err == nil, lenient && !errors.Is(err, record.ErrFormat) && (damaged || errors.Is(err, record.ErrNewer)):
		return r, nil
	case damaged:
		return r, fmt.Errorf("%s: %w; to discard the stored settings, run kubectl monok8s install %s --reset --force-conflicts", ref, err, name)
	}
	return r, fmt.Errorf("%s: %w", ref, err)
}

// listed returns the objects that a record names, except those of a kind that this release does not know.
func (s *liveState) listed(r record.Record[render.Settings]) (refs []kube.Ref) {
	for _, o := range r.Objects {
		if ref, known := kube.NewRef(o.Kind, s.Namespace, o.Name); known && o.Name != "" {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Settings returns the stored settings of each installed component whose record the user may read. For two kinds of error, it also returns
// a partial result. If the error is record.ErrNewer, the result holds only the fields that this plugin knows. If the error is a
// kube.MissingPermissionsError, some components may be missing.
func (in Installer) Settings(ctx context.Context) (map[string]render.Settings, error) {
	s, refs := in.newLiveState(), in.recordRefs(component.All())
	if err := s.fetch(ctx, refs); err != nil {
		return nil, err
	}
	settings := map[string]render.Settings{}
	var partial error
	if missing := s.unreadable(refs); len(missing) > 0 {
		partial = &kube.MissingPermissionsError{Permissions: missing}
	}
	for _, name := range slices.DeleteFunc(component.All(), func(name string) bool { return !s.installed(name) }) {
		r, err := s.record(name, false)
		if err != nil && !errors.Is(err, record.ErrNewer) {
			return nil, err
		}
		settings[name], partial = r.Settings, cmp.Or(partial, err)
	}
	return settings, partial
}
