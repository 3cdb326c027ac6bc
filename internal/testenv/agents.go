package testenv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Agents plays the agent and the kubelet of every node, with no image and no delay.
type Agents struct {
	Client *kube.Client
	// Allow, if set, sees each report first. It may change it, or hold it back by returning false.
	Allow func(node string, report *v1alpha1.AgentStatus) bool
	// SilentKubelet keeps a node's new boot out of its Node.
	SilentKubelet func(node string) bool
}

// Run answers orders until ctx ends.
func (a Agents) Run(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	objects := kube.NewMirror(a.Client, kube.MirrorOptions[*v1alpha1.OSUpgradeProgress]{Kind: "OSUpgradeProgress", Changed: kube.Signal(changed)})
	var watch sync.WaitGroup
	watch.Go(func() { _ = objects.Run(ctx) })
	defer watch.Wait()
	for ctx.Err() == nil {
		var open []*v1alpha1.OSUpgradeProgress
		for _, p := range objects.Snapshot() {
			if p.Spec.Step != "" && !p.Finished() && (p.CurrentState() != v1alpha1.AgentStaged || p.Spec.Step == v1alpha1.StepReboot) {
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

func (a Agents) step(ctx context.Context, p *v1alpha1.OSUpgradeProgress) error {
	report := v1alpha1.AgentStatus{State: v1alpha1.AgentStaged, Attempt: p.Spec.Attempt}
	switch p.CurrentState() {
	case v1alpha1.AgentStaged:
		report.State = v1alpha1.AgentRebooting
	case v1alpha1.AgentRebooting:
		report.State, report.RunningVersion = v1alpha1.AgentBooted, p.Spec.Image.Version
		report.BootID = fmt.Sprintf("boot-%s-%d", p.UID, p.Spec.Attempt)
	default:
	}
	if a.Allow != nil && !a.Allow(p.Spec.NodeName, &report) {
		return errors.New("held back")
	}
	if report.State == v1alpha1.AgentBooted && (a.SilentKubelet == nil || !a.SilentKubelet(p.Spec.NodeName)) {
		node := &corev1.Node{}
		node.Name = p.Spec.NodeName
		patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":%q}}}`, report.BootID)
		if err := a.Client.Status().Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
	}
	p.Status.Agent = &report
	return a.Client.Status().Update(ctx, p)
}
