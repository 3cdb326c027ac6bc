package fleet

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Site summarizes the state of one cluster. Scripts rely on its JSON form.
type Site struct {
	*install.Status

	// OSVersions counts the managed nodes by the OS version that they run.
	OSVersions map[string]int `json:"osVersions,omitempty"`
	Policies   []Policy       `json:"policies,omitempty"`
	// Unmanaged lists the nodes that are never upgraded, because they lack the managed-node label.
	Unmanaged []string `json:"unmanaged,omitempty"`
	// Behind lists the nodes that do not run the version that they should:
	//   - If any policy has the action Upgrade, each such policy's nodes are compared with that policy's version.
	//   - If no policy has that action, the nodes that the last successful upgrade selects are compared with that upgrade's version. In
	//     this case, Behind is empty during a rollout and after a rollback.
	Behind []string `json:"behind,omitempty"`
	// Webhook is set while notifications are not arriving.
	Webhook *component.WebhookFailure `json:"webhookFailure,omitempty"`
}

// Policy is the state of one OSUpgradePolicy.
type Policy struct {
	Name   string          `json:"name"`
	Action v1alpha1.Action `json:"action"`
	// Follows is the channel or version in the policy's spec. Version is the version that Follows currently resolves to in this cluster.
	Follows       string     `json:"follows,omitempty"`
	Version       string     `json:"version,omitempty"`
	Ready         bool       `json:"ready"`
	Stalled       bool       `json:"stalled"`
	Suspended     bool       `json:"suspended,omitempty"`
	Message       string     `json:"message"`
	LastCheckedAt *time.Time `json:"lastCheckedAt,omitempty"`
}

// Fine reports whether the install is healthy, no policy is stalled, and notifications arrive.
func (s *Site) Fine() bool {
	return s.Status.Fine() && s.Webhook == nil && !slices.ContainsFunc(s.Policies, func(p Policy) bool { return p.Stalled })
}

// ReadSite reads the status of one cluster. It fails only if the install's status cannot be read. If the nodes or the policies cannot be
// read, it leaves them out of the result.
func ReadSite(ctx context.Context, client *kube.Client, namespace string) (*Site, error) {
	site, objects := &Site{}, cache.New(client)
	var loadErr error
	if err := kube.Together(
		func() (err error) {
			site.Status, err = install.Installer{Client: client, Namespace: namespace}.Status(ctx)
			return err
		},
		func() error { loadErr = objects.Load(ctx); return nil },
		func() error { _ = objects.Policies.Load(ctx); return nil },
		func() error { site.Webhook = webhookFailure(ctx, client, namespace); return nil },
	); err != nil {
		return nil, err
	}
	world, policies := objects.World(), objects.Policies.Snapshot()
	site.countNodes(world)
	hasVersionPolicy := false
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		p := policies[name]
		site.Policies = append(site.Policies, describePolicy(p))
		if p.Spec.Action.OrDefault() == v1alpha1.ActionUpgrade {
			hasVersionPolicy, site.Behind = true, append(site.Behind, p.Status.Behind...)
		}
	}
	if !hasVersionPolicy && loadErr == nil {
		site.Behind = behindLastUpgrade(world)
	}
	return site, nil
}

func webhookFailure(ctx context.Context, client *kube.Client, namespace string) *component.WebhookFailure {
	var outbox struct{ Failure *component.WebhookFailure }
	stored, err := client.Typed.CoreV1().ConfigMaps(namespace).Get(ctx, component.Outbox, metav1.GetOptions{})
	if err != nil || json.Unmarshal([]byte(stored.Data[component.OutboxKey]), &outbox) != nil {
		return nil
	}
	return outbox.Failure
}

func (s *Site) countNodes(world rollout.World) {
	s.OSVersions = map[string]int{}
	running := world.Running()
	for _, name := range slices.Sorted(maps.Keys(running)) {
		if component.ManagedNode(world.Nodes[name].Labels) {
			s.OSVersions[running[name].Version]++
		} else {
			s.Unmanaged = append(s.Unmanaged, name)
		}
	}
}

func describePolicy(p *v1alpha1.OSUpgradePolicy) Policy {
	described := Policy{
		Name: p.Name, Action: p.Spec.Action.OrDefault(), Follows: p.Spec.Version, Version: p.Status.Version, Message: p.Status.Message, Suspended: p.Spec.Suspend,
		Ready: meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady), Stalled: meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionStalled),
	}
	if p.Status.ObservedGeneration != p.Generation {
		described.Ready, described.Message = false, "the controller has not processed the latest change to this policy yet"
	}
	if checked := p.Status.LastCheckedAt; checked != nil {
		described.LastCheckedAt = new(checked.UTC())
	}
	return described
}

// behindLastUpgrade returns the managed nodes that match the selector of the last successful upgrade, and that do not run that upgrade's
// version. Reboots and drills do not count as upgrades. It returns no nodes while a rollout is under way, or if a rollback has succeeded
// since that upgrade.
func behindLastUpgrade(world rollout.World) []string {
	var last *v1alpha1.OSUpgrade
	for _, u := range world.Upgrades {
		if u.Status.Underway() {
			return nil
		}
		counts := u.Status.Phase == v1alpha1.UpgradeSucceeded && u.Spec.Action != v1alpha1.ActionReboot && !u.Spec.Drill && u.Status.StartedAt != nil
		if counts && (last == nil || last.Status.StartedAt.Before(u.Status.StartedAt)) {
			last = u
		}
	}
	if last == nil || last.Spec.Action == v1alpha1.ActionRollback {
		return nil
	}
	nodes, _ := world.MatchingSelector(last.Spec) // a selector that has since become invalid matches no node
	running := world.Running()
	return slices.DeleteFunc(nodes, func(name string) bool { return running[name].Is(last.Status.Version) })
}
