package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var errNoPolicyCRD = errors.New("the OSUpgradePolicy CRD is not installed: run kubectl monok8s install")

func (c Client) policies(ctx context.Context) (map[string]*v1alpha1.OSUpgradePolicy, error) {
	policies := cache.New(c.API).Policies
	if err := policies.Load(ctx); apierrors.IsNotFound(err) {
		return nil, errNoPolicyCRD
	} else if err != nil {
		return nil, err
	}
	return policies.Snapshot(), nil
}

// PreviewPolicy checks a policy against the cluster and the API server's validation, and returns the nodes that the policy selects now.
func (c Client) PreviewPolicy(ctx context.Context, p *v1alpha1.OSUpgradePolicy) (nodes []Node, err error) {
	var in inventory
	var others map[string]*v1alpha1.OSUpgradePolicy
	if err := kube.Together(
		func() (err error) { in, err = c.inventory(ctx); return err },
		func() (err error) { others, err = c.policies(ctx); return err },
	); err != nil {
		return nil, err
	}
	if old := others[p.Name]; old != nil && old.Spec.Action.OrDefault() != p.Spec.Action.OrDefault() {
		return nil, fmt.Errorf("policy %s already exists with a different action (%s): pass another --name", p.Name, old.Spec.Action.OrDefault())
	}
	in.Policies = others
	if overlap := policy.Overlap(policy.World{World: in.World}, p); overlap != "" {
		return nil, errors.New(overlap)
	}
	spec := v1alpha1.OSUpgradeSpec{NodeSelector: p.Spec.NodeSelector, RolloutOptions: p.Spec.Template}
	names, err := in.MatchingSelector(spec)
	if err := errors.Join(err, in.checkSkipped(spec)); err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(spec.SkipNodes, name) {
			nodes = append(nodes, in.node(name, p.Spec.Action.OrDefault()))
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("no managed node is selected: see kubectl monok8s nodes")
	}
	if _, err := c.checkCronJobs(ctx, spec); err != nil {
		return nil, err
	}
	return nodes, c.SetPolicy(ctx, p, true)
}

// SetPolicy creates a policy. If a policy with the same name exists, SetPolicy replaces that policy's spec instead.
func (c Client) SetPolicy(ctx context.Context, p *v1alpha1.OSUpgradePolicy, dryRun bool) error {
	var writer client.Client = c.API
	if dryRun {
		writer = client.NewDryRunClient(writer)
	}
	return kube.RetryOnConflict(func() error {
		live := &v1alpha1.OSUpgradePolicy{}
		if err := c.API.Get(ctx, client.ObjectKeyFromObject(p), live); apierrors.IsNotFound(err) {
			return writer.Create(ctx, p.DeepCopy())
		} else if err != nil {
			return err
		}
		// Keep the existing value of Retries, because a change would make the controller retry the images that the policy has rejected.
		retries := live.Spec.Retries
		live.Spec = *p.Spec.DeepCopy()
		live.Spec.Retries = retries
		return writer.Update(ctx, live)
	})
}

// Unfollow deletes the named policy, or the only policy if name is "". It returns the names of the deleted policy and of that policy's
// active upgrade. The second name is "" if no upgrade is active. Deleting the policy does not stop its active upgrade.
func (c Client) Unfollow(ctx context.Context, name string) (deleted, active string, err error) {
	policies, err := c.policies(ctx)
	names := slices.Sorted(maps.Keys(policies))
	switch {
	case err != nil:
		return "", "", err
	case len(names) == 0:
		return "", "", errors.New("there is no policy to delete")
	case name == "" && len(names) == 1:
		name = names[0]
	case policies[name] == nil:
		return "", "", fmt.Errorf("specify which of the existing policies to delete: %s", text.List(names))
	}
	if attempt := policies[name].Status.Active; attempt != nil {
		active = attempt.Upgrade
	}
	return name, active, c.API.Delete(ctx, policies[name].DeepCopy())
}

// RetryPolicies makes each policy that has rejected an image try that image again, and returns the names of those policies. It
// does nothing if the current rollout has not ended. If the upgrades cannot be listed, it returns the error and changes no policy.
func (c Client) RetryPolicies(ctx context.Context) (retried []string, err error) {
	switch current, err := c.Find(ctx, ""); {
	case errors.Is(err, ErrNone):
		// Continue although no upgrade exists, because a policy remembers the images that it rejected after its upgrades are deleted.
	case err != nil:
		return nil, err
	case !current.Status.Phase.Final():
		return nil, nil
	}
	err = kube.RetryOnConflict(func() error {
		policies, err := c.policies(ctx)
		// Ignore a missing policy CRD, and a lack of permission to read policies, so that the "upgrade retry" command can still retry the
		// current upgrade.
		if err != nil && !errors.Is(err, errNoPolicyCRD) && !apierrors.IsForbidden(err) {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(policies)) {
			if old := policies[name]; len(old.Status.Rejected) > 0 && !slices.Contains(retried, name) {
				p := old.DeepCopy()
				p.Spec.Retries++
				if err := c.API.Change(ctx, old, p); err != nil {
					return err
				}
				retried = append(retried, name)
			}
		}
		return nil
	})
	return retried, err
}
