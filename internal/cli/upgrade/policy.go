package upgrade

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/releases"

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

// Policy returns the named policy, in order to change it, or nil if there is none. It refuses a policy that a deployment tool manages.
func (c Client) Policy(ctx context.Context, name string) (*v1alpha1.OSUpgradePolicy, error) {
	// The cache drops the field managers, which show such a tool.
	live := &v1alpha1.OSUpgradePolicy{}
	if err := c.API.Get(ctx, client.ObjectKey{Name: name}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if tool := install.Deployer(live); tool != "" {
		return nil, fmt.Errorf("%s manages policy %s, and would undo the change, so nothing was changed: change the policy where %[1]s takes it from", tool, name)
	}
	return live, nil
}

// PreviewPolicy checks a policy against the cluster and the API server's validation. It returns the nodes that the policy selects now, and
// what would block their drains. The argument old is the policy that p replaces, or nil.
func (c Client) PreviewPolicy(ctx context.Context, old, p *v1alpha1.OSUpgradePolicy) (nodes []Node, warnings []string, err error) {
	var in inventory
	var others map[string]*v1alpha1.OSUpgradePolicy
	if err := kube.Together(
		func() (err error) { in, err = c.inventory(ctx, upgradesOnly); return err },
		func() (err error) { others, err = c.policies(ctx); return err },
	); err != nil {
		return nil, nil, err
	}
	in.Policies = others
	spec := v1alpha1.OSUpgradeSpec{NodeSelector: p.Spec.NodeSelector, RolloutOptions: p.Spec.Template}
	names, err := in.MatchingSelector(spec)
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(spec.SkipNodes, name) })
	for _, name := range names {
		nodes = append(nodes, in.node(name, p.Spec.Action.OrDefault()))
	}
	if old != nil {
		// A node that was skipped earlier may have been deleted since.
		spec.SkipNodes = slices.DeleteFunc(slices.Clone(spec.SkipNodes), func(name string) bool { return slices.Contains(old.Spec.Template.SkipNodes, name) })
	}
	warnings, cronJobErr := c.checkCronJobs(ctx, spec)
	if overlap := policy.Overlap(policy.World{World: in.World}, p); overlap != "" {
		err = errors.New(overlap)
	} else if len(nodes) == 0 {
		err = cmp.Or(err, errors.New("no managed node is selected: see kubectl monok8s nodes"))
	}
	// Nothing may stand in the way of suspending a policy.
	if err = cmp.Or(in.checkSkipped(spec), err, cronJobErr); err != nil && (old == nil || !p.Spec.Suspend) {
		return nil, nil, err
	} else if err != nil {
		warnings = append(warnings, err.Error())
	}
	if len(in.Nodes) > 1 && !spec.Drain.Skip {
		var drains Preview
		if c.previewPods(ctx, in, &drains, names, spec.RolloutOptions); len(drains.Staying) > 0 {
			warnings = append(warnings, "these pods stay on their nodes through a reboot: "+drains.DescribeStaying())
		}
		warnings = append(warnings, drains.Warnings...)
	}
	return nodes, warnings, c.SetPolicy(ctx, old, p, true)
}

// SetPolicy creates a policy if old is nil, and otherwise writes the differences from old. Either way the controller checks the policy's
// catalog at once.
func (c Client) SetPolicy(ctx context.Context, old, p *v1alpha1.OSUpgradePolicy, dryRun bool) error {
	writer := client.WithFieldValidation(c.API, metav1.FieldValidationStrict)
	if dryRun {
		writer = client.NewDryRunClient(writer)
	}
	if old == nil {
		return writer.Create(ctx, p.DeepCopy())
	}
	changed := old.DeepCopy()
	changed.Spec = p.Spec
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, v1alpha1.CheckAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	return writer.Patch(ctx, changed.DeepCopy(), client.MergeFrom(old))
}

// CoveringPolicy returns the policy whose settings a rollback or a reboot should take, or nil if no policy selects any of its nodes. A
// policy of the more similar action is preferred.
func (c Client) CoveringPolicy(ctx context.Context, spec v1alpha1.OSUpgradeSpec) (covering *v1alpha1.OSUpgradePolicy, _ error) {
	policies, err := c.policies(ctx)
	if errors.Is(err, errNoPolicyCRD) {
		return nil, nil
	} else if len(policies) == 0 {
		return nil, err
	}
	in, err := c.inventory(ctx, wholeHistory)
	if err != nil {
		return nil, err
	}
	ours, _ := in.Matching(spec, releases.Release{}) // Preflight reports the error
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		p := policies[name]
		theirs, _ := in.MatchingSelector(v1alpha1.OSUpgradeSpec{NodeSelector: p.Spec.NodeSelector}) // an invalid selector covers nothing
		isSimilar := (p.Spec.Action == v1alpha1.ActionReboot) == (spec.Action == v1alpha1.ActionReboot)
		if sets.New(ours...).HasAny(theirs...) && (covering == nil || isSimilar) {
			covering = p
		}
	}
	return covering, nil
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
	if _, err := c.Policy(ctx, name); err != nil {
		return "", "", err
	}
	if attempt := policies[name].Status.Active; attempt != nil {
		active = attempt.Upgrade
	}
	if active != "" && policies[name].Spec.Suspend {
		// Only the policy holds its upgrade back, so without this pause the nodes would start to reboot.
		if _, err := c.Pause(ctx, active, true); err != nil && !errors.Is(err, errEnded) {
			return "", "", err
		}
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
			if old := policies[name]; awaitsRetry(old) && !slices.Contains(retried, name) {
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

func awaitsRetry(p *v1alpha1.OSUpgradePolicy) bool {
	stall := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionStalled)
	return len(p.Status.Rejected) > 0 || (stall != nil && stall.Reason == v1alpha1.ReasonRepeating)
}
