package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// Agents plays the agent and the kubelet of every node, with no image and no delay.
type Agents struct {
	Client *kube.Client
	// Build is the version that the agents report. The default is this process's.
	Build string
	// Allow, if set, sees each report first. It may change it, or hold it back by returning false.
	Allow func(node string, report *v1alpha1.AgentStatus) bool
	// SilentKubelet keeps a node's new boot out of its Node.
	SilentKubelet func(node string) bool

	// boots holds a Boot by node, and osNodes the OSNode that was last written.
	boots, osNodes sync.Map
}

// Boot is what a node runs from one power-on to the next.
type Boot struct {
	ID, Version, Checksum string
	// Previous is the version in its idle slot, if it can go back to that.
	Previous       string
	RebootRequired bool
}

func (a *Agents) boot(node string) Boot {
	boot, _ := a.boots.LoadOrStore(node, Boot{ID: FirstBoot, Version: OldVersion})
	return boot.(Boot)
}

// Add registers a node, and starts its agent.
func (a *Agents) Add(ctx context.Context, node *corev1.Node) error {
	if err := a.Client.Create(ctx, node); err != nil {
		return err
	}
	return a.describe(ctx, node.Name, a.boot(node.Name))
}

// Boot has a node come up, as its kubelet and then its agent tell it.
func (a *Agents) Boot(ctx context.Context, name string, boot Boot) error {
	if a.SilentKubelet == nil || !a.SilentKubelet(name) {
		patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":%q}}}`, boot.ID)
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
		BootID: boot.ID, Version: boot.Version, Checksum: boot.Checksum, Architecture: "arm64", RebootRequired: boot.RebootRequired,
		IdleSlot:     &v1alpha1.IdleSlot{Path: "/dev/idle", Bytes: 1 << 30, Version: boot.Previous, Previous: boot.Previous != ""},
		AgentVersion: cmp.Or(a.Build, version.String()),
		Conditions:   []metav1.Condition{{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSlotIdle, LastTransitionTime: metav1.Now()}},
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

// Run answers requests until ctx ends.
func (a *Agents) Run(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	objects := kube.NewCache(a.Client, kube.CacheOptions[*v1alpha1.OSUpgradeProgress]{Kind: "OSUpgradeProgress", Changed: changed})
	var watch sync.WaitGroup
	watch.Go(func() { _ = objects.Run(ctx) })
	defer watch.Wait()
	for ctx.Err() == nil {
		var open []*v1alpha1.OSUpgradeProgress
		for _, p := range objects.Snapshot() {
			if p.Spec.Step != "" && !p.Finished() && (!a.staged(p) || p.Spec.Step == v1alpha1.StepReboot) {
				open = append(open, p.DeepCopy())
			}
		}
		// A report that loses a race is made again in the next round.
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

func (a *Agents) staged(p *v1alpha1.OSUpgradeProgress) bool {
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
	if a.staged(p) {
		report.State = v1alpha1.AgentRebooting
	} else if p.CurrentState() == v1alpha1.AgentRebooting {
		report.State, report.RunningVersion, report.BootID = v1alpha1.AgentBooted, next.Version, fmt.Sprintf("boot-%s-%d", p.UID, p.Spec.Attempt)
	}
	if a.Allow != nil && !a.Allow(node, &report) {
		return errors.New("held back")
	}
	if report.State == v1alpha1.AgentBooted && a.boot(node).ID != report.BootID {
		next.ID, next.Version, next.RebootRequired = report.BootID, report.RunningVersion, false
		if err := a.Boot(ctx, node, next); err != nil {
			return err
		}
	}
	p.Status.Agent = &report
	return a.Client.Status().Update(ctx, p)
}
