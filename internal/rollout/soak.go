package rollout

import (
	"cmp"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// gateWait tracks a wait for a node's workloads to be ready. A node has two such waits: after the drain, and after the reboot. The wait is
// recorded in the node's progress object. That object's status.Reason is faultReason while there is a fault, and ReasonSoaking otherwise.
// Its status.Since is the time when the reason last changed.
type gateWait struct {
	node  *nodeView
	phase v1alpha1.NodePhase
	// faultReason is the value of status.Reason while there is a fault.
	faultReason v1alpha1.NodeReason
	start       time.Time
	timeout     time.Duration
	// gate is a copy of the node's gate status, which the wait may change.
	gate *v1alpha1.GateStatus
}

// copyOfGate returns a copy of the node's gate status. The result is never nil, even if the progress object has no gate status.
func copyOfGate(p *v1alpha1.OSUpgradeProgress) *v1alpha1.GateStatus {
	return cmp.Or(p.Status.Gate.DeepCopy(), &v1alpha1.GateStatus{FromVersion: VersionBefore(p)})
}

func (w gateWait) isSoaking() bool {
	return w.node.phase() == w.phase && w.node.progress.Status.Reason == v1alpha1.ReasonSoaking
}

// faultStatus returns the node's status with the fault as its message. It also returns the fault, with Final set if the wait should give
// up. That happens in two cases (see gate.Clock.Judge for the details):
//
//   - The fault has lasted for w.timeout.
//   - The whole wait has lasted for w.timeout, and faults have interrupted the soak too many times.
func (w gateWait) faultStatus(fault gate.Fault, prefix string) (v1alpha1.OSUpgradeProgressStatus, gate.Fault) {
	status := w.node.statusIn(w.phase, w.faultReason, prefix+fault.Message)
	status.Gate = w.gate.DeepCopy()
	status.Gate.FinalCheck = nil
	if w.isSoaking() {
		status.Gate.Lapses++
	}
	clock := gate.Clock{Start: w.start, FaultSince: status.Since.Time, Lapses: status.Gate.Lapses, Timeout: w.timeout}
	return status, clock.Judge(fault, w.node.now)
}

// soakStatus returns the status of a node that has no fault. If the soak begins now, the status records the given restart counts of the
// pods, so that later checks can detect a restart during the soak.
func (w gateWait) soakStatus(message string, restarts map[string]int32) v1alpha1.OSUpgradeProgressStatus {
	status := w.node.statusIn(w.phase, v1alpha1.ReasonSoaking, message)
	status.Gate = w.gate.DeepCopy()
	if !w.isSoaking() {
		status.Gate.Soaked, status.Gate.Restarts = true, restarts
	}
	return status
}
