package testenv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Agents simulates the agent and the kubelet of every node. The simulated agents answer without delay, and never download or write an image.
type Agents struct {
	Client *kube.Client
	// Build is the version that the agents report. The default is the version of the test binary.
	Build string
	// Program and Datastore are what every agent reports.
	Program   v1alpha1.Program
	Datastore v1alpha1.Datastore
	// Allow, if set, is called before an agent's status report is written. Allow may change the report, or block it by returning false.
	//
	// Allow never sees the state AgentTrial. When a node reboots into a trial, Allow sees AgentBooted, and the simulated agent changes
	// that state to AgentTrial after Allow returns. Allow sees AgentBooted again when the node confirms its slot, which ends the trial.
	Allow func(node string, report *v1alpha1.AgentStatus) bool
	// SilentKubelet, if set, reports whether a node's kubelet should fail to report a new boot in the Node object.
	SilentKubelet func(node string) bool
	// TestPodFails, if set, returns the reason why a node's test pod cannot start in a boot, or "" to let the pod succeed.
	TestPodFails func(node string, boot Boot) string
	// HasDNS, if set, reports whether a test pod can use the cluster's DNS in a boot.
	HasDNS func(boot Boot) bool
	// DeadKubelet, if set, reports whether a node's kubelet should stop renewing its Lease.
	DeadKubelet func(node string) bool

	// boots maps a node's name to its current Boot. osNodes maps a node's name to the OSNode that was last written.
	boots, osNodes sync.Map
}

// Boot describes one boot of a simulated node: its ID, and the image that the node runs.
type Boot struct {
	ID, Version, Checksum string
	// Previous is the version in the node's idle slot, if the node can go back to that version.
	Previous       string
	RebootRequired bool
	// OnTrial is set while the node's slot is not confirmed.
	OnTrial bool
}

func (a *Agents) boot(node string) Boot {
	boot, _ := a.boots.LoadOrStore(node, Boot{ID: FirstBoot, Version: OldVersion})
	return boot.(Boot)
}

// Add creates a Node, and the OSNode that the node's agent would create.
func (a *Agents) Add(ctx context.Context, node *corev1.Node) error {
	if err := a.Client.Create(ctx, node); err != nil {
		return err
	}
	return a.describe(ctx, node.Name, a.boot(node.Name))
}

// Boot simulates a boot of a node. First the kubelet reports the boot in the Node, unless SilentKubelet prevents that. Then the agent
// reports the boot in the OSNode.
func (a *Agents) Boot(ctx context.Context, name string, boot Boot) error {
	if a.SilentKubelet == nil || !a.SilentKubelet(name) {
		info := map[string]string{"bootID": boot.ID}
		// An image that is named after a Kubernetes version contains the kubelet of that version.
		if strings.HasPrefix(boot.Version, "v1.") {
			info["kubeletVersion"] = boot.Version
		}
		patch, err := json.Marshal(map[string]any{"status": map[string]any{"nodeInfo": info}})
		if err != nil {
			return err
		}
		if err := a.Client.Status().Patch(ctx, Node(name), client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
	}
	if err := a.describe(ctx, name, boot); err != nil {
		return err
	}
	a.boots.Store(name, boot)
	return nil
}

func (a *Agents) describe(ctx context.Context, name string, boot Boot) (err error) {
	osNode := &v1alpha1.OSNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	last, exists := a.osNodes.Load(name)
	if exists {
		osNode = last.(*v1alpha1.OSNode).DeepCopy()
		osNode.ManagedFields = nil
	}
	osNode.Status = v1alpha1.OSNodeStatus{
		Program: a.Program, Datastore: a.Datastore,
		BootID: boot.ID, Version: boot.Version, Checksum: boot.Checksum, Architecture: "arm64", RebootRequired: boot.RebootRequired,
		IdleSlot:     &v1alpha1.IdleSlot{Path: "/dev/idle", Bytes: 1 << 30, Version: boot.Previous, Previous: boot.Previous != ""},
		AgentVersion: cmp.Or(a.Build, version.String()),
		Conditions:   []metav1.Condition{{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSlotIdle, LastTransitionTime: metav1.Now()}},
	}
	if boot.OnTrial {
		osNode.Status.IdleSlot, osNode.Status.Conditions[0].Status, osNode.Status.Conditions[0].Reason = nil, metav1.ConditionFalse, v1alpha1.ReasonUnconfirmed
	}
	if exists {
		err = a.Client.Update(ctx, osNode)
	} else {
		err = a.Client.Create(ctx, osNode)
	}
	if err == nil {
		a.osNodes.Store(name, osNode)
	}
	return err
}

// Run carries out the steps that the controller requests in OSUpgradeProgress objects, and simulates the test pods, until ctx ends.
func (a *Agents) Run(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	objects := kube.NewCache(a.Client, kube.CacheOptions[*v1alpha1.OSUpgradeProgress]{Kind: "OSUpgradeProgress", Changed: changed})
	var watch sync.WaitGroup
	watch.Go(func() { _ = objects.Run(ctx) })
	watch.Go(func() { a.runTestPods(ctx) })
	defer watch.Wait()
	for ctx.Err() == nil {
		var open []*v1alpha1.OSUpgradeProgress
		for _, p := range objects.Snapshot() {
			if a.hasWork(p) {
				open = append(open, p.DeepCopy())
			}
			if gate := p.Status.Gate; gate != nil && gate.FinalCheck != nil && p.CurrentPhase() == v1alpha1.NodeVerifying {
				a.renewLease(ctx, p.Spec.NodeName)
			}
		}
		// If a status update fails, for example with a conflict, the next iteration repeats it.
		_ = kube.Each(open, func(_ int, p *v1alpha1.OSUpgradeProgress) error {
			if a.step(ctx, p) == nil {
				objects.Observe(p)
			}
			return nil
		})
		select {
		case <-changed:
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

func (a *Agents) hasWork(p *v1alpha1.OSUpgradeProgress) bool {
	switch {
	case p.Spec.Step == "" || p.Finished() || p.Restored():
		return false
	case p.CurrentState() == v1alpha1.AgentTrial:
		return p.Spec.Trial.Confirm
	case a.staged(p):
		return p.Spec.Step == v1alpha1.StepReboot
	}
	return true
}

func (a *Agents) staged(p *v1alpha1.OSUpgradeProgress) bool {
	if p.Spec.GoBack != nil && p.CurrentState() == "" && a.boot(p.Spec.NodeName).OnTrial {
		// A node on trial can go back without staging anything, because any reboot boots its old image.
		return true
	}
	return p.CurrentState() == v1alpha1.AgentStaged && p.Status.Agent.BootID == a.boot(p.Spec.NodeName).ID
}

func (a *Agents) step(ctx context.Context, p *v1alpha1.OSUpgradeProgress) error {
	node, next := p.Spec.NodeName, a.boot(p.Spec.NodeName)
	switch action, version := p.Request(); action {
	case v1alpha1.ActionUpgrade:
		next = Boot{Version: version, Checksum: p.Spec.Image.Checksum, Previous: next.Version}
	case v1alpha1.ActionRollback:
		next = Boot{Version: version}
	}
	report := v1alpha1.AgentStatus{State: v1alpha1.AgentStaged, Attempt: p.Spec.Attempt, BootID: a.boot(node).ID, RunningVersion: a.boot(node).Version}
	switch {
	case p.CurrentState() == v1alpha1.AgentTrial:
		next, report.State = a.boot(node), v1alpha1.AgentBooted
	case a.staged(p):
		report.State = v1alpha1.AgentRebooting
	case p.CurrentState() == v1alpha1.AgentRebooting:
		report.State, report.RunningVersion, report.BootID = v1alpha1.AgentBooted, next.Version, fmt.Sprintf("boot-%s-%d", p.UID, p.Spec.Attempt)
	}
	if a.Allow != nil && !a.Allow(node, &report) {
		return errors.New("the test held back the agent's report")
	}
	if report.State == v1alpha1.AgentBooted {
		_, target := p.Request()
		fellBack := report.RunningVersion != target && report.RunningVersion == p.Spec.Order.FromVersion
		next.OnTrial = p.Spec.Trial != nil && !p.Spec.Trial.Confirm && p.Spec.GoBack == nil && !fellBack
		next.ID, next.Version, next.RebootRequired = report.BootID, report.RunningVersion, false
		if next.OnTrial {
			report.State = v1alpha1.AgentTrial
		}
		if err := a.settle(ctx, node, next); err != nil {
			return err
		}
	}
	p.Status.Agent = &report
	return a.Client.Status().Update(ctx, p)
}

// settle makes the given Boot the node's current boot:
//
//   - If the boot ID is new, settle simulates a reboot.
//   - If the boot ID is unchanged and the node is confirming its slot, settle only ends the trial.
//   - Otherwise settle does nothing. This happens when a step is repeated after a failed status update.
func (a *Agents) settle(ctx context.Context, node string, boot Boot) error {
	switch now := a.boot(node); {
	case now.ID != boot.ID:
		return a.Boot(ctx, node, boot)
	case now.OnTrial && !boot.OnTrial:
		now.OnTrial = false
		if err := a.describe(ctx, node, now); err != nil {
			return err
		}
		a.boots.Store(node, now)
	}
	return nil
}
