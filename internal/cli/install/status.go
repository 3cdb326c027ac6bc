package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Status summarizes the state of the whole install. Scripts rely on its JSON form.
type Status struct {
	Namespace     string            `json:"namespace"`
	PluginVersion string            `json:"pluginVersion"`
	Components    []ComponentStatus `json:"components"`
	// Leader is the name of the controller pod that holds the leader lease, or "" if no pod holds it.
	Leader string `json:"leader,omitempty"`
	// Keys are the public keys that sshd accepts.
	Keys    []sshkeys.Key  `json:"keys"`
	Rollout *RolloutStatus `json:"rollout,omitempty"`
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

// RolloutStatus is the state of one OSUpgrade: the one that is under way, or else the next in the queue, or else the newest.
type RolloutStatus struct {
	Name    string                `json:"name"`
	Version string                `json:"version"`
	Phase   v1alpha1.UpgradePhase `json:"phase"`
	Message string                `json:"message"`
	Started bool                  `json:"-"`
	// Problem says why an unfinished rollout makes no progress: it is halted, it was refused before it started, or no controller holds the
	// leader lease.
	Problem string `json:"problem,omitempty"`
}

// Fine reports whether something is installed, every component is ready and has no drift, and no rollout is stuck.
func (s *Status) Fine() bool {
	return len(s.Components) > 0 && (s.Rollout == nil || s.Rollout.Problem == "") &&
		!slices.ContainsFunc(s.Components, func(c ComponentStatus) bool { return !c.Ready || len(c.Drift) > 0 })
}

// Status returns the state of the install. It does not depend on the controller, so it also works when the controller is down.
func (in Installer) Status(ctx context.Context) (*Status, error) {
	status := &Status{Namespace: in.Namespace, PluginVersion: version.String()}
	s, err := in.readLive(ctx, component.All())
	if err != nil {
		return nil, err
	}
	if permissions := s.unreadable([]kube.Ref{in.recordRef(component.Controller)}); len(permissions) > 0 {
		return nil, &kube.MissingPermissionsError{Permissions: permissions}
	}
	installed := slices.DeleteFunc(component.All(), func(name string) bool { return !s.installed(name) })
	status.Components, status.Keys = make([]ComponentStatus, len(installed)), s.keys()
	for _, name := range component.All() {
		if err := s.unrecorded(name); err != nil {
			status.Components = append(status.Components, ComponentStatus{Name: name, Pods: "unknown", Problem: err.Error(), Drift: []string{}})
		}
	}
	if len(installed) == 0 {
		return status, cmp.Or(s.checkNamespace(component.All()), s.readActivity(ctx, status))
	}

	// Look for drift only in the components whose records this plugin understands. The objects that a newer plugin installed cannot be
	// compared with the objects that this plugin would install.
	known := slices.DeleteFunc(slices.Clone(installed), func(name string) bool {
		_, err := s.record(name, false)
		return errors.Is(err, record.ErrNewer)
	})
	plan := &Plan{}
	if len(known) > 0 {
		if plan, err = s.compareWith(ctx, Request{Components: known, ReadOnly: true, AllowDowngrade: true}, nil); err != nil {
			return nil, err
		}
	}
	if err := kube.Together(
		func() error {
			return kube.Each(installed, func(i int, name string) (err error) {
				status.Components[i], err = s.componentStatus(ctx, name)
				return err
			})
		},
		func() error { return s.readActivity(ctx, status) },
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
	status := ComponentStatus{Name: name, Version: r.Version, Pods: "none", Drift: []string{}}
	if errors.Is(err, record.ErrNewer) {
		status.DriftUnknown, err = err.Error(), nil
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
	state, err := ready.Workload(ctx, s.Client, ref, component.Selector(name))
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

// readActivity fills in status.Leader and status.Rollout. It does not depend on the components' install records, because a leader and a
// rollout can still exist after those records are deleted.
func (s *liveState) readActivity(ctx context.Context, status *Status) error {
	if crd := s.live[kube.CRDs()[0]]; crd == nil || !component.OurCRD(crd.GetLabels()) {
		// Without our OSUpgrade CRD, there are no rollouts, and no controller can become the leader.
		return nil
	}
	var upgrades v1alpha1.OSUpgradeList
	if err := kube.Together(
		func() error {
			leader, err := s.Client.Leader(ctx, s.Namespace)
			status.Leader = leader.Pod
			return err
		},
		func() error { return s.Client.List(ctx, &upgrades) },
	); err != nil {
		return err
	}
	u := rollout.Current(upgrades.Items)
	if u == nil {
		return nil
	}
	status.Rollout = &RolloutStatus{Name: u.Name, Version: u.Status.Version, Phase: u.Status.Phase, Message: u.Status.Message, Started: u.Status.StartedAt != nil}
	switch failed := u.Status.Phase == v1alpha1.UpgradeFailed; {
	case failed && u.Status.Underway():
		status.Rollout.Problem = "it is halted: see kubectl monok8s upgrade status"
	case failed:
		status.Rollout.Problem = "it was refused: " + u.Status.Message
	case !u.Status.Phase.Final() && status.Leader == "":
		status.Rollout.Problem = kube.NoLeader(s.Namespace)
	}
	return nil
}
