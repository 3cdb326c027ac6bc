package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// agentStartTimeout is how long Preflight waits for an agent that is starting. The wait is needed just after a rollout, because an agent
// reports the outcome of a reboot several seconds before its pod passes its readiness probe.
const agentStartTimeout = 30 * time.Second

// Preview is what an upgrade would do if it started now.
type Preview struct {
	Nodes  []PreviewNode
	Budget int
	// Undone is the upgrade that a rollback undoes, or nil.
	Undone *v1alpha1.OSUpgrade
	// Coverage lists the workloads that the gate (the health check after a node's reboot) would watch or ignore. Coverage is nil if the
	// gate is skipped, or if the pods could not be listed.
	Coverage *gate.Coverage
	// Staying names the pods that stay on their nodes through the reboot, because an eviction would damage them.
	Staying []string
	// Warnings are reasons why the upgrade might not go as the user expects.
	Warnings []string
}

// Images returns the target images of the selected nodes, without duplicates. The target images of nodes that are skipped or up to date are
// included.
func (p *Preview) Images() (images []v1alpha1.Image) {
	for _, node := range p.Nodes {
		if node.Target.URL != "" && !slices.ContainsFunc(images, func(image v1alpha1.Image) bool { return image.URL == node.Target.URL }) {
			images = append(images, node.Target)
		}
	}
	return images
}

// PreviewNode describes what the upgrade would do to one selected node.
type PreviewNode struct {
	Node

	ControlPlane, Skipped, UpToDate bool
	// Target is the image that the node would get. For a rollback, only its version is set.
	Target v1alpha1.Image
	// OtherImage is set if the node already runs the target version, but from an image whose checksum or index differs from Target's.
	OtherImage bool
	// RollbackImage is the version in the node's idle slot that a rollback would boot. Staging the new image would overwrite that version.
	// The field is "" if the slot holds no such version, or if no image would be staged on the node.
	RollbackImage string
	// PointOfNoReturn is set for a control-plane node whose data would be migrated with no copy. Such a node's new image gets no trial
	// period, so the rollout does not send the node back to its old image if its health checks fail.
	PointOfNoReturn bool

	// CopiedDatastore is the path of the datastore that is copied before the trial. AlwaysRestores is set if any fallback puts the copy back.
	CopiedDatastore string
	AlwaysRestores  bool
	// LacksDatastore is set for a k3s or k0s server whose datastore is external, or was not found.
	LacksDatastore bool
	// Site identifies a group of nodes that can copy an image from each other. All the nodes in a group have the same value.
	Site rollout.Site

	// etcdWarning advises the user to back up etcd. It is set only for a control-plane node, and only if a rollback might change the node's
	// minor version of Kubernetes.
	etcdWarning string
}

func (n PreviewNode) changes() bool { return !n.Skipped && !n.UpToDate }

// Preflight checks that an upgrade can run on the cluster, and that the API server would accept it. It creates nothing. For a rollback, it
// sets u.Spec.Undo to the name of the upgrade that will be undone, if there is one.
//
// The release argument is the release to upgrade to. If the caller could not reach the catalog, that release has no images. If some agents
// are still starting, Preflight calls the waiting callback once with the names of their nodes, and then waits for those agents.
func (c Client) Preflight(ctx context.Context, u *v1alpha1.OSUpgrade, release releases.Release, waiting func(nodes []string)) (*Preview, error) {
	var in inventory
	var preview *Preview
	wanted := upgradesOnly
	if u.Spec.Action == v1alpha1.ActionRollback {
		wanted = wholeHistory
	}
	deadline, told := time.Now().Add(agentStartTimeout), false
	if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (done bool, err error) {
		if in, err = c.inventory(ctx, wanted); err != nil {
			return false, err
		}
		if preview, err = in.preview(u.Spec, release); err != nil {
			return false, err
		}
		unfit := slices.DeleteFunc(slices.Clone(preview.Nodes), func(n PreviewNode) bool { return !n.changes() || n.Upgradable })
		switch {
		case len(unfit) == 0:
			return true, nil
		case time.Now().After(deadline) || slices.ContainsFunc(unfit, func(n PreviewNode) bool { return !n.starting }):
			return false, fmt.Errorf("%s cannot be %s:\n  %s\nFix these problems, or exclude the nodes with --selector or --skip-node",
				text.Count(len(unfit), "node"), rollout.PastTense(u.Spec.Action), strings.Join(byReason(unfit), "\n  "))
		case !told:
			told = true
			waiting(names(unfit))
		}
		return false, nil
	}); err != nil {
		return nil, err
	}
	if preview.Undone != nil && len(preview.Nodes) == 0 {
		return nil, rollout.NothingToUndo(preview.Undone)
	} else if preview.Undone != nil {
		u.Spec.Undo = preview.Undone.Name
	}
	if _, err := in.Select(u.Spec, release); err != nil {
		return nil, err
	}
	changing := slices.DeleteFunc(slices.Clone(preview.Nodes), func(n PreviewNode) bool { return !n.changes() })
	var unsuspended []string
	if err := kube.Together(
		func() error { return c.tryCreate(ctx, u) },
		func() (err error) { unsuspended, err = c.checkCronJobs(ctx, u.Spec); return err },
		func() error { c.previewPods(ctx, in, preview, names(changing), u.Spec.RolloutOptions); return nil },
	); err != nil {
		return nil, err
	}
	preview.Warnings = slices.Concat(unsuspended, group(changing, func(n PreviewNode) string { return n.etcdWarning }), preview.Warnings)
	if in.leaseErr != nil {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("cannot check that the agents run the controller's version: %v", in.leaseErr))
	}
	if !in.controllerReady {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("no controller pod is ready in namespace %s, "+
			"and the rollout cannot start without a controller", c.Namespace))
	}
	for _, other := range in.Upgrades {
		if other.Status.Underway() && other.Name != u.Spec.Undo {
			preview.Warnings = append(preview.Warnings, fmt.Sprintf("the new rollout will wait for upgrade %s to end: %s", other.Name, other.Status.Message))
		}
	}
	return preview, nil
}

// tryCreate has the API server validate the upgrade in a dry-run. Field validation is strict, so that a field which the installed CRD
// lacks causes an error instead of being dropped silently.
func (c Client) tryCreate(ctx context.Context, u *v1alpha1.OSUpgrade) error {
	err := c.API.Create(ctx, u.DeepCopy(), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsBadRequest(err) {
		return fmt.Errorf("%w\nThe installed CRDs may be older than this plugin: run kubectl monok8s install", err)
	}
	return err
}

func (c Client) checkCronJobs(ctx context.Context, spec v1alpha1.OSUpgradeSpec) (warnings []string, err error) {
	for _, name := range slices.Compact([]string{spec.BeforeNode, spec.AfterNode}) {
		if name == "" {
			continue
		}
		switch cronJob, err := c.API.CronJob(ctx, c.Namespace, name); {
		case apierrors.IsForbidden(err): // the user lacks permission to read the CronJob, so leave this check to the controller
		case err != nil:
			return nil, err
		case !ptr.Deref(cronJob.Spec.Suspend, false):
			warnings = append(warnings, fmt.Sprintf("cronjob %s is not suspended, so it also runs on its own schedule, with no NODE_NAME environment variable: "+
				"set suspend: true in its spec", name))
		}
	}
	return warnings, nil
}

// checkSkipped fails if spec.SkipNodes names a node that does not exist. The name may be a typo, which would leave the intended node in
// the rollout.
func (in inventory) checkSkipped(spec v1alpha1.OSUpgradeSpec) error {
	for _, name := range spec.SkipNodes {
		if in.Nodes[name] == nil {
			return fmt.Errorf("--skip-node %s: there is no such node; see kubectl monok8s nodes", name)
		}
	}
	return nil
}

func (in inventory) preview(spec v1alpha1.OSUpgradeSpec, release releases.Release) (*Preview, error) {
	if err := in.checkSkipped(spec); err != nil {
		return nil, err
	}
	selected, err := in.Matching(spec, release)
	if err != nil {
		return nil, err
	}
	preview := &Preview{Budget: rollout.Budget(spec, len(selected))}
	var moved map[string]rollout.MovedNode
	// The error is ignored, because in.Matching makes the same call and has succeeded above.
	if preview.Undone, _ = in.Undone(spec); preview.Undone != nil {
		moved = in.MovedBy(preview.Undone)
	}
	for _, name := range selected {
		node, running := in.Nodes[name], in.running[name]
		n := PreviewNode{
			Node: in.node(name, spec.Action.OrDefault()), ControlPlane: rollout.ControlPlane(node), Skipped: slices.Contains(spec.SkipNodes, name),
			Target: release.For(node), UpToDate: rollout.UpToDate(spec, node, running, release.Version),
		}
		n.Site = rollout.SiteOf(node, running, n.Target)
		n.OtherImage = n.UpToDate && running.OtherImage(n.Target)
		switch {
		// The node is still rebooting or on trial in the upgrade that is being undone, so its agent may not have reported the new image
		// yet. Take the version to roll back to from that upgrade's record of the node, instead of from the agent's report.
		case moved[name].InFlight:
			n.Target.Version, n.Upgradable = moved[name].From, true
			if moved[name].PointOfNoReturn {
				n.etcdWarning = olderMinorWarning
			}
		case spec.Action == v1alpha1.ActionRollback:
			n.Target.Version = running.Previous()
			if rollout.HoldsData(node, running) {
				n.etcdWarning = etcdWarning(running)
			}
		case spec.Action != v1alpha1.ActionReboot && n.changes():
			n.RollbackImage, n.PointOfNoReturn = running.Previous(), in.PointOfNoReturn(node, running, release)
			n.LacksDatastore = n.ControlPlane && running.Program().IsDistribution() && running.OSNode.Datastore.Path == ""
			if in.CopiesDatastore(node, running) {
				n.CopiedDatastore, n.AlwaysRestores = running.OSNode.Datastore.Path, rollout.MigratesData(node, running, release)
				if why := running.OSNode.Datastore.NoRoom; why != "" {
					n.Upgradable, n.Reason = false, why
				}
			}
		}
		preview.Nodes = append(preview.Nodes, n)
	}
	return preview, nil
}

func names(nodes []PreviewNode) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// group returns one line for each distinct key, in the form "NODE NAMES: KEY", sorted by key. Nodes whose key is "" are left out.
func group(nodes []PreviewNode, key func(PreviewNode) string) (lines []string) {
	groups := map[string][]string{}
	for _, n := range nodes {
		groups[key(n)] = append(groups[key(n)], n.Name)
	}
	delete(groups, "")
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		lines = append(lines, text.List(groups[value])+": "+text.Line(value))
	}
	return lines
}

func byReason(nodes []PreviewNode) []string {
	return group(nodes, func(n PreviewNode) string { return n.Reason })
}

const olderMinorWarning = "an older control plane may be unable to read what the newer version has stored in etcd; back up etcd first"

// etcdWarning returns the warning for the rollback of a control-plane node, or "" if the node would keep its minor version of Kubernetes.
func etcdWarning(running rollout.Running) string {
	switch previous := running.PreviousKubernetes(); {
	case previous == "":
		return "the rollback will boot an image whose Kubernetes version is unknown; " +
			"if that image has an older minor version, back up etcd first, and roll the workers back too"
	case releases.OtherMinor(running.Version, previous):
		return olderMinorWarning
	}
	return ""
}
