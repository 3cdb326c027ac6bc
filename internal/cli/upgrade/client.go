// Package upgrade implements the commands with which a user checks, views and controls rollouts.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// ErrNone says that the cluster has no upgrade at all.
var ErrNone = errors.New("there is no upgrade: begin one with kubectl monok8s upgrade start")

var errEnded = errors.New("has already ended")

var errNoCRD = errors.New("the OSUpgrade CRD is not installed: run kubectl monok8s install")

// Client carries out a user's commands on upgrades. It controls an upgrade only by changing the spec of API objects, which the controller
// then acts on.
type Client struct {
	API *kube.Client
	// Namespace is the namespace in which the controller and the agents run.
	Namespace string
}

func noCRD(err error) error {
	if apierrors.IsNotFound(err) {
		return errNoCRD
	}
	return err
}

// Find returns the named upgrade. If name is "", it returns the current upgrade, as chosen by rollout.Current.
func (c Client) Find(ctx context.Context, name string) (*v1alpha1.OSUpgrade, error) {
	objects := cache.New(c.API)
	if err := objects.LoadUpgrades(ctx); err != nil {
		return nil, noCRD(err)
	}
	return find(objects.World(), name)
}

func find(w rollout.World, name string) (*v1alpha1.OSUpgrade, error) {
	switch {
	case name == "" && len(w.Upgrades) == 0:
		return nil, ErrNone
	case name == "":
		return w.Current(), nil
	case w.Upgrades[name] == nil:
		return nil, fmt.Errorf("there is no upgrade %q: see kubectl monok8s upgrade list", name)
	}
	return w.Upgrades[name], nil
}

// edit calls the change callback on the named upgrade, or on the current upgrade if name is "", and saves the result. It returns the
// upgrade's name, and fails if the upgrade has ended. After a write conflict, it rereads the upgrade and repeats the callback.
func (c Client) edit(ctx context.Context, name string, change func(*v1alpha1.OSUpgrade) error) (string, error) {
	err := kube.RetryOnConflict(func() error {
		old, err := c.Find(ctx, name)
		if err != nil {
			return err
		}
		name = old.Name
		if old.Status.Phase.Final() {
			return fmt.Errorf("upgrade %s %w (%s)", name, errEnded, old.Status.Phase)
		}
		u := old.DeepCopy()
		if err := change(u); err != nil {
			return err
		}
		return c.API.Change(ctx, old, u)
	})
	return name, err
}

// Pause pauses an upgrade if paused is true, and otherwise resumes it. It returns the upgrade's name.
func (c Client) Pause(ctx context.Context, name string, paused bool) (string, error) {
	return c.edit(ctx, name, func(u *v1alpha1.OSUpgrade) error {
		if !paused && !u.Spec.Paused && u.Status.Phase == v1alpha1.UpgradeFailed {
			return fmt.Errorf("upgrade %s is halted, not paused, so it cannot be resumed: use retry, skip or abort", u.Name)
		}
		// A rollout stays paused after its canary nodes until spec.canary is set to 0. Resuming sets it to 0 only if those nodes have
		// already succeeded, so that an earlier pause and resume does not cancel the canary pause.
		u.Spec.Paused = paused
		if !paused && u.Status.Succeeded >= u.Spec.Canary {
			u.Spec.Canary = 0
		}
		return nil
	})
}

// LimitRate changes an upgrade's download rate limit. The new limit also applies to the downloads that are under way.
func (c Client) LimitRate(ctx context.Context, name string, bytesPerSecond int64) (string, error) {
	return c.edit(ctx, name, func(u *v1alpha1.OSUpgrade) error {
		u.Spec.LimitRate = bytesPerSecond
		return nil
	})
}

// Abort asks the controller to end an upgrade permanently. It does not wait for the upgrade to end.
func (c Client) Abort(ctx context.Context, name string) (string, error) {
	return c.edit(ctx, name, func(u *v1alpha1.OSUpgrade) error {
		u.Spec.Abort = true
		return nil
	})
}

// Skip excludes a node from an upgrade. Before the upgrade has started, any existing node is accepted. After that, the node must be part of
// the upgrade, or be a control-plane node. Control-plane nodes are accepted because an upgrade can be waiting for a control-plane node that
// is not part of the upgrade.
func (c Client) Skip(ctx context.Context, name, node string) (string, error) {
	return c.edit(ctx, name, func(u *v1alpha1.OSUpgrade) error {
		if !slices.Contains(u.Status.Nodes, node) {
			var live corev1.Node
			err := c.API.Get(ctx, client.ObjectKey{Name: node}, &live)
			if apierrors.IsNotFound(err) || (err == nil && u.Status.StartedAt != nil && !rollout.ControlPlane(&live)) {
				return fmt.Errorf("node %q is not part of upgrade %s: see kubectl monok8s upgrade status", node, u.Name)
			} else if err != nil {
				return err
			}
		}
		if !slices.Contains(u.Spec.SkipNodes, node) {
			u.Spec.SkipNodes = append(u.Spec.SkipNodes, node)
		}
		return nil
	})
}

// Retry begins a new attempt on the named node, which must have failed or rolled back. If node is "", it retries every such node. It
// returns the upgrade's name and the retried nodes. If node is "" and the upgrade failed before it started, Retry instead makes the
// controller check the upgrade again. The callback amend may change the upgrade's settings for the new attempt.
func (c Client) Retry(ctx context.Context, name, node string, amend func(*v1alpha1.OSUpgradeSpec)) (upgrade string, nodes []string, err error) {
	upgrade, err = c.edit(ctx, name, func(u *v1alpha1.OSUpgrade) error {
		amend(&u.Spec)
		if u.Status.Refused() && node == "" {
			u.Spec.Retries++
			return nil
		}
		var list v1alpha1.OSUpgradeProgressList
		if err := c.API.List(ctx, &list, client.MatchingLabels{v1alpha1.UpgradeUIDLabel: string(u.UID)}); err != nil {
			return err
		}
		for i := range list.Items {
			if p := &list.Items[i]; p.CurrentPhase().IsFailure() && (node == "" || node == p.Spec.NodeName) {
				if err := c.API.Change(ctx, p, rollout.Retried(p)); err != nil {
					return err
				}
				nodes = append(nodes, p.Spec.NodeName)
			}
		}
		if len(nodes) == 0 && node != "" {
			return fmt.Errorf("node %q has not failed in upgrade %s, so there is nothing to retry", node, u.Name)
		} else if len(nodes) == 0 {
			return fmt.Errorf("no node has failed in upgrade %s, so there is nothing to retry", u.Name)
		}
		return nil
	})
	return upgrade, nodes, err
}
