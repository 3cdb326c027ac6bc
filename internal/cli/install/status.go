package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/record"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// Status summarizes the state of the whole install. Scripts rely on its JSON form.
type Status struct {
	Namespace     string            `json:"namespace"`
	PluginVersion string            `json:"pluginVersion"`
	Components    []ComponentStatus `json:"components"`
	// Keys are the public keys that sshd accepts.
	Keys []sshkeys.Key `json:"keys"`
	// LacksCRDs is set if the OSUpgrade CRD is missing or is another program's, so that there can be no rollout and no leader.
	LacksCRDs bool `json:"-"`
}

// ComponentStatus is the state of one installed component.
type ComponentStatus struct {
	Name string `json:"name"`
	// Version is the version of the plugin that installed the component.
	Version string `json:"version"`
	Image   string `json:"image"`
	Ready   bool   `json:"ready"`
	// Pods describes how many of the component's pods are ready, such as "1 of 2 pods ready". Problem says why some pods are not ready.
	Pods    string `json:"pods"`
	Problem string `json:"problem,omitempty"`
	// Count is a short form of the Pods field, such as "1 of 2 ready" or "updating". It is empty if the workload or the component's record
	// does not exist.
	Count string `json:"-"`
	// Drift lists the objects that would change if the user ran the install command with this version of the plugin.
	Drift []string `json:"drift"`
	// DriftUnknown says why the drift cannot be computed.
	DriftUnknown string `json:"driftUnknown,omitempty"`
}

// Fine reports whether something is installed, and every component is ready and has no drift.
func (s *Status) Fine() bool {
	return len(s.Components) > 0 && !slices.ContainsFunc(s.Components, func(c ComponentStatus) bool { return !c.Ready || len(c.Drift) > 0 })
}

// Status returns the state of the install. It does not depend on the controller, so it also works when the controller is down.
func (in Installer) Status(ctx context.Context) (*Status, error) {
	status := &Status{Namespace: in.Namespace, PluginVersion: version.String()}
	apply.PrepareToCompare()
	s, err := in.readLive(ctx, component.All())
	if err != nil {
		return nil, err
	}
	// Without these, a component or one of sshd's keys would look absent.
	shown := []kube.Ref{in.ref("ConfigMap", component.Name(component.SSHD))}
	for _, name := range component.All() {
		shown = append(shown, in.recordRef(name), in.workloadRef(name))
	}
	if permissions := s.unreadable(shown); len(permissions) > 0 {
		return nil, &kube.MissingPermissionsError{Permissions: permissions}
	}
	if crd := kube.CRDs()[0]; !slices.Contains(s.forbidden, crd) {
		status.LacksCRDs = s.live[crd] == nil || !component.OurCRD(s.live[crd].GetLabels())
	}
	installed := slices.DeleteFunc(component.All(), func(name string) bool { return !s.installed(name) })
	status.Components, status.Keys = make([]ComponentStatus, len(installed)), s.keys()
	for _, name := range component.All() {
		if err := s.unrecorded(name); err != nil {
			status.Components = append(status.Components, ComponentStatus{Name: name, Pods: "unknown", Problem: err.Error(), Drift: []string{}})
		}
	}
	if len(installed) == 0 {
		return status, s.checkNamespace(component.All())
	}

	// Another version of the plugin renders other objects, so this plugin cannot tell drift from that difference.
	known := slices.DeleteFunc(slices.Clone(installed), func(name string) bool { return s.whyNotComparable(name) != "" })
	// The comparison adds to s while the pods are read.
	before := *s
	before.live = maps.Clone(s.live)
	plan := &Plan{}
	if err := kube.Together(
		func() error {
			return kube.Each(installed, func(i int, name string) (err error) {
				status.Components[i], err = before.componentStatus(ctx, name)
				return err
			})
		},
		func() (err error) {
			if len(known) > 0 {
				plan, err = s.compareWith(ctx, Request{Components: known, ReadOnly: true}, nil)
			}
			return err
		},
	); err != nil {
		return nil, err
	}
	for _, c := range plan.Changes {
		if c.Differs() {
			// An object that belongs to no component, such as the Namespace, is reported under the first component.
			i := max(slices.Index(installed, componentOf(c)), 0)
			status.Components[i].Drift = append(status.Components[i].Drift, c.String())
		}
	}
	return status, nil
}

// whyNotComparable returns "" for a damaged record, which the comparison reports.
func (s *liveState) whyNotComparable(name string) string {
	switch r, err := s.record(name, false); {
	case errors.Is(err, record.ErrNewer):
		return err.Error()
	case err == nil && r.Version != version.String():
		return fmt.Sprintf("drift was not checked, because the install is from plugin %s, and this is %s: kubectl monok8s diff shows what this plugin would change",
			r.Version, version.String())
	}
	return ""
}

// keys returns every SSH key that is in sshd's record or in the ConfigMap that sshd's pods mount. Both are read because, if they differ,
// a running pod may have the keys from either source.
func (s *liveState) keys() []sshkeys.Key {
	// The error is ignored here, because componentStatus reports a damaged record.
	r, _ := s.record(component.SSHD, true)
	lines := r.Settings.AuthorizedKeys
	if live := s.live[s.ref("ConfigMap", component.Name(component.SSHD))]; live != nil && (s.installed(component.SSHD) || component.Ours(live.GetLabels())) {
		mounted, _, _ := unstructured.NestedString(live.Object, "data", "authorized_keys")
		lines += "\n" + mounted
	}
	keys := []sshkeys.Key{}
	for line := range strings.Lines(lines) { // parse each line separately, so that a bad line does not hide the other keys
		parsed, err := sshkeys.Parse(line)
		if err == nil && !slices.ContainsFunc(keys, func(k sshkeys.Key) bool { return k.String() == parsed[0].String() }) {
			keys = append(keys, parsed[0])
		}
	}
	for i := range keys {
		keys[i] = keys[i].At(time.Now())
	}
	return keys
}

func componentOf(c apply.Change) string {
	if c.Desired != nil {
		return c.Desired.GetLabels()[component.ComponentLabel]
	}
	return c.Live.GetLabels()[component.ComponentLabel]
}

func (s *liveState) componentStatus(ctx context.Context, name string) (ComponentStatus, error) {
	r, err := s.record(name, false)
	status := ComponentStatus{Name: name, Version: r.Version, Pods: "none", Drift: []string{}, DriftUnknown: s.whyNotComparable(name)}
	if errors.Is(err, record.ErrNewer) {
		err = nil
	}
	ref := s.workloadRef(name)
	if err != nil || s.live[ref] == nil {
		status.Problem = ref.String() + " is missing"
		return status, err
	}
	containers, _, _ := unstructured.NestedSlice(s.live[ref].Object, "spec", "template", "spec", "containers")
	for _, c := range containers {
		if c := c.(map[string]any); c["name"] == name {
			status.Image, _ = c["image"].(string)
		}
	}
	state, err := ready.Workload(ctx, s.Client, ref, s.live[ref], component.Selector(name))
	state.Cause = cmp.Or(state.Cause, s.failingCheck(ctx, state.Unready))
	if state.Replacing && !state.Cause.Known() {
		// A healthy rolling update counts as ready. The controller replaces its own pod at the end of a rollout, and monitoring tools must
		// not report that as a fault.
		status.Ready, status.Pods, status.Count = true, state.Progress+", during a rolling update", "updating"
		return status, err
	}
	status.Ready, status.Pods, status.Problem = state.Done, state.Progress, state.Cause.String()
	status.Count = fmt.Sprintf("%d of %d ready", state.Ready, state.Desired)
	return status, err
}
