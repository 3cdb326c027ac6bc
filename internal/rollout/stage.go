package rollout

import (
	"fmt"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const notReady = "is NotReady"

// stagedPerSlot is how far staging runs ahead: one node's image is ready as another reboots.
const stagedPerSlot = 2

// stage gives the order to stage, when it is the node's turn.
func (m *member) stage() {
	// The control plane has slots of its own, or the workers that wait for it could fill them all.
	full := m.staged >= stagedPerSlot*m.budget
	if ControlPlane(m.node) {
		full = m.stagedControlPlane >= stagedPerSlot
	}
	// A retried node may have lost its slot while it was down, to nodes that now wait for it.
	full = full && m.progress.Spec.Attempt == 1
	switch {
	case !Ready(m.node):
		m.Waits[m.name] = skipAdvice(m.name)
	case m.others[m.name] != "":
		m.Waits[m.name] = fmt.Sprintf("node %s is busy with osupgradeprogress/%s: let that finish, or delete it", m.name, m.others[m.name])
	case m.halted || full:
	default:
		m.countStaged()
		m.keepPlace()
		ordered := m.progress.DeepCopy()
		ordered.Spec.Step = v1alpha1.StepStage
		m.write(m.progress, ordered)
		return
	}
	m.set(v1alpha1.NodePending, "")
}

// keepPlace holds the node's place in the order until it is staged. After a
// retry, this is what keeps a bad image from reaching a second node first.
func (m *member) keepPlace() {
	if m.node != nil && Ready(m.node) && m.unavailable[m.name] == "" {
		m.earlier = append(m.earlier, m.name)
	}
}

func skipAdvice(node string) string {
	return fmt.Sprintf("node %s %s: bring it back, or run kubectl monok8s upgrade skip --node %[1]s", node, notReady)
}

// awaitStaging fails a node whose staging has stood still. Movement is noted by
// our own clock, a few times in each timeout, since a board may have no right time.
func (m *member) awaitStaging() {
	p, timeout := m.progress, m.nodeTimeout()
	status := m.status(v1alpha1.NodeStaging, "")
	var bytes int64
	if p.CurrentState() == "" {
		m.Waits[m.name] = fmt.Sprintf("the agent on %s has not answered yet", m.name)
	} else {
		bytes = p.Status.Agent.Bytes
	}
	switch {
	case bytes != status.SeenBytes:
		if m.expired(status.Since.Time, timeout/4) {
			status.SeenBytes, status.Since = bytes, m.now()
		}
	case !m.expired(status.Since.Time, timeout):
	case p.CurrentState() == "":
		status = m.status(v1alpha1.NodeFailed, fmt.Sprintf("the agent did not answer within %s; see kubectl monok8s status", timeout))
	default:
		status = m.status(v1alpha1.NodeFailed, fmt.Sprintf("staging has not moved for %s", timeout))
	}
	m.put(status)
}
