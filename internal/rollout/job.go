package rollout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Job describes a Kubernetes Job that the controller creates from a CronJob's template, for one attempt on one node.
type Job struct {
	Name, CronJob string
	// Progress is the progress object that owns the Job.
	Progress *v1alpha1.OSUpgradeProgress
	// From and To are the node's versions before and after its reboot.
	From, To string
}

// JobState is the observed state of a Job.
type JobState struct {
	Exists, Complete, Failed bool
	// Problem says why the Job has failed or, if it does not exist, why it cannot be created.
	Problem string
}

// newJob describes the Job that runs before or after a node's upgrade. `when` is either "before" or "after".
// The Job's name is deterministic, so that one attempt never creates the same Job twice.
func newJob(p *v1alpha1.OSUpgradeProgress, cronJob, when, fromVersion string) Job {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", p.Name, p.Spec.Attempt, cronJob))
	name := fmt.Sprintf("%s-%s-%x", strings.TrimRight(cronJob[:min(len(cronJob), 45)], ".-"), when, sum[:5])
	return Job{Name: name, CronJob: cronJob, Progress: p, From: fromVersion, To: cmp.Or(p.Spec.Image.Version, fromVersion)}
}

// fault returns the reason why the Job is not complete, or the zero Fault if it is complete.
func (s JobState) fault(job Job) gate.Fault {
	// Listing the node in Fault.Nodes tells failGate that the failure happened on this node. The node already runs the new image when its
	// afterNode Job runs, so the node goes back if the Job fails or times out. The Job never runs on the old image, so it is no evidence.
	node := []string{job.Progress.Spec.NodeName}
	switch {
	case s.Complete:
		return gate.Fault{}
	case s.Failed:
		return gate.Fault{Message: fmt.Sprintf("job/%s failed: %s", job.Name, s.Problem), Nodes: node, Final: true, Cause: v1alpha1.CauseUnknown}
	case s.Problem != "":
		return gate.Fault{Message: fmt.Sprintf("job/%s cannot be created: %s", job.Name, s.Problem), Nodes: node, Final: true, Cause: v1alpha1.CauseSite}
	}
	return gate.Fault{Message: fmt.Sprintf("job/%s has not completed", job.Name), Nodes: node, Cause: v1alpha1.CauseUnknown}
}

// startJob returns a transition that creates a Job. The controller does not watch Jobs, so the transition also asks for another decision at
// once.
func startJob(n *nodeView, job Job) transition {
	return transition{kind: kindStartJob, newJob: &job, recheck: n.now}
}
