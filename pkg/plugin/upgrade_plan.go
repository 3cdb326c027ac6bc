package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// showPreview prints what a person is asked to agree to.
func (a *app) showPreview(ctx context.Context, spec v1alpha1.OSUpgradeSpec, preview *upgrade.Preview) {
	var rows [][]string
	var otherImage, overwritten, noReturn []string
	var images []v1alpha1.Image
	for i, node := range preview.Nodes {
		role := "worker"
		if node.ControlPlane {
			role = "control plane"
		}
		rows = append(rows, []string{"", strconv.Itoa(i + 1), node.Name, role, node.Architecture, describeChange(spec, node)})
		if node.OtherImage && !node.Skipped {
			otherImage = append(otherImage, node.Name)
		}
		if node.RollbackImage != "" {
			overwritten = append(overwritten, fmt.Sprintf("%s (%s)", node.Name, node.RollbackImage))
		}
		if node.PointOfNoReturn {
			noReturn = append(noReturn, node.Name)
		}
		if node.Target.URL != "" && !slices.Contains(images, node.Target) {
			images = append(images, node.Target)
		}
	}
	var facts [][]string
	if undone := preview.Undone; undone != nil && undone.Status.Underway() {
		facts = append(facts, []string{"Undoes:", "upgrade " + undone.Name + ", which is aborted first"})
	} else if undone != nil {
		facts = append(facts, []string{"Undoes:", "upgrade " + undone.Name})
	}
	var unfetchable []string
	for _, image := range images {
		described, err := describeImage(ctx, image, spec.CABundle)
		if facts = append(facts, []string{"Image:", described}); err != nil {
			unfetchable = append(unfetchable, fmt.Sprintf("the image cannot be fetched from here, though the nodes may fare better: %v", err))
		}
	}
	if len(images) == 0 && spec.Catalog.URL != "" {
		facts = append(facts, []string{"Image:", "not known until the controller has read the catalog"})
	}

	if !spec.NoPeers && len(preview.Nodes) > 1 && slices.ContainsFunc(images, func(image v1alpha1.Image) bool { return image.Index != "" }) {
		facts = append(facts, []string{"Peers:", "nodes in one zone, or with no zone label and one router, copy from each other"})
	}

	a.err.say("%s of %s%s, %d at a time, in %s:", spec.Action.OrDefault(), text.Count(len(preview.Nodes), "node"), toVersion(spec.Version), preview.Budget, a.cluster())
	a.err.sayAll(table(rows))
	a.err.sayAll(table(slices.Concat(facts, describeGate(spec, preview.Coverage), describeCare(spec))))
	if len(overwritten) > 0 {
		a.warn("staging overwrites the image that a rollback would boot, even if this upgrade is paused or aborted, on " + text.List(overwritten))
	}
	if len(noReturn) > 0 {
		a.warn(fmt.Sprintf("point of no return on %s: a control-plane node that changes its minor version of Kubernetes is confirmed once it is Ready, and never goes back by itself; have a backup of etcd", text.List(noReturn)))
	}
	a.warn(unfetchable...)
	if len(otherImage) > 0 {
		a.warn(fmt.Sprintf("an image with the same version and another checksum stays on %s: pass --reinstall to replace it", text.List(otherImage)))
	}
	a.warn(preview.Warnings...)
}

func describeChange(spec v1alpha1.OSUpgradeSpec, node upgrade.PreviewNode) string {
	switch reboot := spec.Action == v1alpha1.ActionReboot; {
	case node.Skipped:
		return node.Version + ", skipped"
	case reboot && node.UpToDate:
		return node.Version + ", needs no reboot"
	case reboot:
		return node.Version
	case node.OtherImage:
		return node.Version + " already, with another checksum"
	case node.UpToDate:
		return node.Version + " already"
	}
	return node.Version + " -> " + node.Target.Version
}

// describeGate says what a node must show after its reboot. The flags always set the timeout and the soak.
func describeGate(spec v1alpha1.OSUpgradeSpec, coverage *gate.Coverage) (facts [][]string) {
	timeout, outcome := duration.HumanDuration(spec.Gate.Timeout.Duration), "it goes back"
	if spec.Gate.OnFailure == v1alpha1.GateHalt || spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		outcome = "the rollout halts"
	}
	switch {
	case !spec.Gate.Skip:
		facts = append(facts, []string{"Gate:", "a node's pods get " + timeout + " to be ready again, or " + outcome})
	case spec.AfterNode != "":
		facts = append(facts, []string{"Gate:", "the Job after a node gets " + timeout + " to complete, or " + outcome})
	default:
		facts = append(facts, []string{"Gate:", "off"})
	}
	if coverage != nil {
		facts = append(facts, []string{"Watches:", cmp.Or(text.List(coverage.Watched), "no workload, as none is ready on these nodes")})
		if len(coverage.Ignored) > 0 {
			facts = append(facts, []string{"Ignores:", strings.Join(coverage.Ignored, ", ") + ", already failing"})
		}
	}
	if soak := spec.Soak.Duration; soak > 0 {
		facts = append(facts, []string{"Soak:", "each node must stay well for " + duration.HumanDuration(soak) + " before it has passed"})
	}
	return facts
}

// describeCare lists what else holds a rollout back.
func describeCare(spec v1alpha1.OSUpgradeSpec) (facts [][]string) {
	for _, job := range [][]string{{"Before:", spec.BeforeNode}, {"After:", spec.AfterNode}} {
		if job[1] != "" {
			facts = append(facts, []string{job[0], "a Job for each node, from cronjob/" + job[1]})
		}
	}
	if spec.LimitRate > 0 {
		facts = append(facts, []string{"Limit:", "each node takes up to " + describeRate(spec.LimitRate)})
	}
	if spec.Canary > 0 {
		facts = append(facts, []string{"Canary:", "it pauses after " + text.Count(int(spec.Canary), "node")})
	}
	for _, window := range spec.Windows {
		facts = append(facts, []string{"Window:", rollout.FormatWindow(window)})
	}
	return facts
}

// describeImage gives an image's address and size. It fails if a server answers, and not with the image.
func describeImage(ctx context.Context, image v1alpha1.Image, caBundle string) (string, error) {
	address := image.URL
	if strings.HasPrefix(address, "file:") {
		return download.Redact(address) + ", on each node", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var file download.FileInfo
	client, err := download.NewClient(caBundle)
	if err == nil {
		file, err = download.Stat(ctx, client, address)
	}
	switch size := text.Bytes(file.Size); {
	case file.Ranges && image.Index != "":
		return fmt.Sprintf("%s, %s, of which each node fetches what it lacks", download.Redact(address), size), nil
	case err == nil && image.Index != "":
		if file.Size == 0 {
			size = "the whole file"
		}
		return fmt.Sprintf("%s, %s for each node, because the server serves no ranges", download.Redact(address), size), nil
	case file.Size > 0:
		return fmt.Sprintf("%s, %s for each node", download.Redact(address), size), nil
	case download.Unreachable(err):
		return download.Redact(address) + ", which cannot be reached from here", nil
	}
	return download.Redact(address) + ", of unknown size", err
}
