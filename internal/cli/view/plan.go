package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/maintenance"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Plan returns the lines and warnings that the user confirms before a rollout. The images argument holds extra table rows that describe
// the OS images. Each row has two cells: a label and a description.
func Plan(s *screen.Screen, spec v1alpha1.OSUpgradeSpec, preview *upgrade.Preview, cluster string, images [][]string) (lines, warnings []string) {
	var rows [][]string
	var otherImage, overwritten, noReturn []string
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
			overwritten = append(overwritten, fmt.Sprintf("%s (previous image: %s)", node.Name, node.RollbackImage))
		}
		if node.PointOfNoReturn {
			noReturn = append(noReturn, node.Name)
		}
	}
	var facts [][]string
	if undone := preview.Undone; undone != nil && undone.Status.Underway() {
		facts = append(facts, []string{"Undoes:", "upgrade " + undone.Name + ", which is aborted first"})
	} else if undone != nil {
		facts = append(facts, []string{"Undoes:", "upgrade " + undone.Name})
	}
	facts = append(facts, images...)
	if len(images) == 0 && spec.Catalog.URL != "" {
		facts = append(facts, []string{"Image:", "not known until the controller has read the catalog"})
	}

	if !spec.NoPeers && len(preview.Nodes) > 1 && slices.ContainsFunc(preview.Images(), func(image v1alpha1.Image) bool { return image.Index != "" }) {
		facts = append(facts, []string{"Peers:", "nodes in the same zone copy the image from each other; nodes with no zone label do so if they share a router"})
	}

	facts = append(facts, describeData(preview)...)
	title := fmt.Sprintf("%s of %s%s, %d at a time, in %s:", spec.Action.OrDefault(), text.Count(len(preview.Nodes), "node"), toVersion(spec.Version), preview.Budget, cluster)
	lines = slices.Concat(s.Fit(title, 2), s.FitTable(rows), s.FitTable(slices.Concat(facts, describeGate(spec, preview.Coverage), describeSafeguards(spec))))
	if len(overwritten) > 0 {
		warnings = append(warnings, "this upgrade overwrites the image from before the last upgrade, so you can no longer roll back to that image on "+text.List(overwritten)+
			". A pause does not prevent this, and an abort does not restore the image")
	}
	if len(noReturn) > 0 {
		warnings = append(warnings, fmt.Sprintf("point of no return on %s: a control-plane node that changes its minor version of Kubernetes gets no trial. "+
			"Once the node is Ready, it keeps the new image, and is never rolled back automatically; back up etcd first", text.List(noReturn)))
	}
	if len(otherImage) > 0 {
		warnings = append(warnings, fmt.Sprintf("the target version already runs on %s, but from an image with another checksum: pass --reinstall to replace that image", text.List(otherImage)))
	}
	return lines, append(warnings, preview.Warnings...)
}

// describeData returns table rows that say what happens to the data of pods and of the cluster.
func describeData(preview *upgrade.Preview) (facts [][]string) {
	if len(preview.Staying) > 0 {
		facts = append(facts, []string{"Stays:", preview.DescribeStaying()})
	}
	for _, node := range preview.Nodes {
		when := "if the old version cannot start on the newer data"
		if node.AlwaysRestores {
			when = "because the minor version changes"
		}
		if node.CopiedDatastore != "" {
			facts = append(facts, []string{"Data:", fmt.Sprintf("node %s copies %s before its trial. A fallback restores that copy %s, "+
				"and the cluster's state then goes back to the start of the trial", node.Name, node.CopiedDatastore, when)})
		} else if node.LacksDatastore {
			facts = append(facts, []string{"Data:", "the datastore of node " + node.Name + " is external or was not found, so no copy is made, and a fallback cannot restore it"})
		}
	}
	return facts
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
		return node.Version + " already, but from an image with another checksum"
	case node.UpToDate:
		return node.Version + " already"
	}
	return node.Version + " -> " + node.Target.Version
}

// describeGate returns table rows that describe the checks that a node must pass after its reboot. spec.Gate.Timeout and spec.Soak must not
// be nil; the command-line flags always set both.
func describeGate(spec v1alpha1.OSUpgradeSpec, coverage *gate.Coverage) (facts [][]string) {
	timeout, outcome := duration.HumanDuration(spec.Gate.Timeout.Duration), "the node goes back to its old image"
	if spec.Gate.OnFailure == v1alpha1.GateHalt || spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		outcome = "the rollout halts"
	}
	switch {
	case !spec.Gate.Skip:
		facts = append(facts, []string{"Gate:", "a node's pods must be ready again within " + timeout + "; otherwise " + outcome})
	case spec.AfterNode != "":
		facts = append(facts, []string{"Gate:", "the --after-node Job must complete within " + timeout + "; otherwise " + outcome})
	default:
		facts = append(facts, []string{"Gate:", "off"})
	}
	if coverage != nil {
		facts = append(facts, []string{"Watches:", cmp.Or(text.List(coverage.Watched), "no workloads, because these nodes have no workload that is ready and has not restarted recently")})
		if len(coverage.Ignored) > 0 {
			facts = append(facts, []string{"Ignores:", strings.Join(coverage.Ignored, ", ") + " (already failing before the rollout)"})
		}
	}
	if soak := spec.Soak.Duration; soak > 0 {
		facts = append(facts, []string{"Soak:", "each node must stay healthy for " + duration.HumanDuration(soak) + " to pass"})
	}
	return facts
}

// describeSafeguards returns table rows for the options that slow or pause a rollout: the Jobs before and after each node, the drill, the
// rate limit, the canary nodes and the maintenance windows.
func describeSafeguards(spec v1alpha1.OSUpgradeSpec) (facts [][]string) {
	for _, job := range [][]string{{"Before:", spec.BeforeNode}, {"After:", spec.AfterNode}} {
		if job[1] != "" {
			facts = append(facts, []string{job[0], "a Job for each node, from cronjob/" + job[1]})
		}
	}
	if spec.Drill {
		facts = append(facts, []string{"Drill:", "after the node passes its health checks, it waits for the board's deadline (a timer on the node) to reboot it into the old image. The drill fails if that takes over " + duration.HumanDuration(spec.NodeTimeout.Duration)})
	}
	if spec.LimitRate > 0 {
		facts = append(facts, []string{"Limit:", "each node downloads " + Rate(spec.LimitRate)})
	}
	if spec.Canary > 0 {
		facts = append(facts, []string{"Canary:", "the rollout pauses after " + text.Count(int(spec.Canary), "node")})
	}
	for _, window := range spec.Windows {
		facts = append(facts, []string{"Window:", maintenance.FormatWindow(window)})
	}
	if len(spec.Windows) == 0 {
		facts = append(facts, []string{"Window:", "none, so a node may reboot at any hour"})
	}
	return facts
}

// Download describes how many bytes all the nodes of a rollout will download from the server, in total.
func Download(d upgrade.Download) string {
	if d.AtMost {
		return "at most " + text.Bytes(d.Bytes) + " from the server, in total for all the nodes"
	}
	return "about " + text.Bytes(d.Bytes) + " from the server, in total for all the nodes"
}

// Rate describes a download rate limit, given in bytes per second. A rate of 0 means no limit.
func Rate(rate int64) string {
	if rate == 0 {
		return "with no rate limit"
	}
	return "at most " + text.Bytes(rate) + " a second from the server"
}
