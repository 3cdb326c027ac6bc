package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Site summarizes the state of one cluster. Scripts rely on its JSON form.
type Site struct {
	*install.Status
	// Leader is the name of the controller pod that holds the leader lease, or "" if no pod holds it.
	Leader string `json:"leader,omitempty"`
	// Builds lists, by component, the versions that the pods run. With a remembered image, these are not the version that installed them.
	Builds  map[string][]string `json:"builds,omitempty"`
	Rollout *RolloutStatus      `json:"rollout,omitempty"`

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
	// Unread says what is missing from this status, and why.
	Unread []string `json:"unread,omitempty"`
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

// Fine reports whether the install is healthy, no rollout or policy is stuck, and notifications arrive.
func (s *Site) Fine() bool {
	isStuck := (s.Rollout != nil && s.Rollout.Problem != "") || slices.ContainsFunc(s.Policies, func(p Policy) bool { return p.Stalled })
	return s.Status.Fine() && !isStuck && s.Webhook == nil
}

// ReadSite reads the status of one cluster. It fails only if the install's status cannot be read, and lists other failures in Unread.
func ReadSite(ctx context.Context, api *kube.Client, namespace string) (*Site, error) {
	site, objects := &Site{}, cache.New(api)
	var leader kube.Leader
	var nodesErr, upgradesErr, policiesErr, leaderErr, webhookErr error
	if err := kube.Together(
		func() (err error) {
			site.Status, err = install.Installer{Client: api, Namespace: namespace}.Status(ctx)
			return err
		},
		func() error { nodesErr = objects.LoadNodes(ctx); return nil },
		func() error { upgradesErr = objects.LoadUpgrades(ctx); return nil },
		func() error { policiesErr = objects.Policies.Load(ctx); return nil },
		func() error { leader, leaderErr = api.Leader(ctx, namespace); return nil },
		func() error { site.Webhook, webhookErr = webhookFailure(ctx, api, namespace); return nil },
	); err != nil {
		return nil, err
	}
	world, policies := objects.World(), objects.Policies.Snapshot()
	site.countNodes(world)
	if site.LacksCRDs {
		if len(world.Nodes) == 0 && (apierrors.IsForbidden(nodesErr) || kube.Unreachable(nodesErr)) {
			site.Unread = []string{fmt.Sprintf("the nodes cannot be read: %v", api.Explain(nodesErr))}
		}
		return site, nil
	}
	for what, err := range map[string]error{"nodes": nodesErr, "upgrades": upgradesErr, "policies": policiesErr, "leader": leaderErr, "notifications": webhookErr} {
		if err != nil {
			site.Unread = append(site.Unread, fmt.Sprintf("the %s cannot be read: %v", what, api.Explain(err)))
		}
	}
	slices.Sort(site.Unread)
	site.Leader, site.Builds, site.Rollout = leader.Pod, install.Builds(leader, maps.Values(world.OSNodes)), describeRollout(world.Current())
	if r := site.Rollout; r != nil && r.Problem == "" && !r.Phase.Final() && leader.Pod == "" && leaderErr == nil {
		if absence := (upgrade.Client{API: api, Namespace: namespace}).ExplainAbsence(ctx); !absence.IsExpected {
			r.Problem = absence.Message
		}
	}
	hasVersionPolicy := false
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		p := policies[name]
		site.Policies = append(site.Policies, describePolicy(p))
		if p.Spec.Action.OrDefault() == v1alpha1.ActionUpgrade {
			hasVersionPolicy, site.Behind = true, append(site.Behind, p.Status.Behind...)
		}
	}
	if !hasVersionPolicy && nodesErr == nil {
		site.Behind = behindLastUpgrade(world)
	}
	return site, nil
}

func describeRollout(u *v1alpha1.OSUpgrade) *RolloutStatus {
	if u == nil {
		return nil
	}
	r := &RolloutStatus{Name: u.Name, Version: u.Status.Version, Phase: u.Status.Phase, Message: u.Status.Message, Started: u.Status.StartedAt != nil}
	if r.Phase == v1alpha1.UpgradeFailed && u.Status.Underway() {
		r.Problem = "it is halted: see kubectl monok8s upgrade status"
	} else if r.Phase == v1alpha1.UpgradeFailed {
		r.Problem = "it was refused: " + u.Status.Message
	}
	return r
}

func webhookFailure(ctx context.Context, c *kube.Client, namespace string) (*component.WebhookFailure, error) {
	stored, err := c.Typed.CoreV1().ConfigMaps(namespace).Get(ctx, component.Outbox, metav1.GetOptions{})
	if err != nil || stored.Data[component.OutboxKey] == "" {
		return nil, client.IgnoreNotFound(err)
	}
	var outbox struct{ Failure *component.WebhookFailure }
	err = json.Unmarshal([]byte(stored.Data[component.OutboxKey]), &outbox)
	return outbox.Failure, err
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
