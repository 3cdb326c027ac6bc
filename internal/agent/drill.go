package agent

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A drill tests that a board can fall back without the agent's help. The board's deadline is a timer that reboots the node if the running
// slot is still unconfirmed when the timer expires. In a drill, the agent stops extending that deadline, and waits for the reboot.

// drillRecord is the result of the last drill. It stays in the journal after the attempt has ended.
type drillRecord struct {
	// At is the Unix time, in seconds, at which the agent recorded the result. The agent does so after the node has rebooted. At is 0 if
	// there has been no drill.
	At int64 `json:"at"`
	// Failure says why the drill failed. It is "" if the drill passed, which means that the node rebooted while the agent was waiting for
	// the board's deadline.
	Failure string `json:"failure,omitempty"`
}

func (d drillRecord) result() v1alpha1.DrillResult {
	if d.At == 0 {
		return v1alpha1.DrillResult{}
	}
	return v1alpha1.DrillResult{Passed: d.Failure == "", At: metav1.Unix(d.At, 0)}
}

// beginDrill accepts the controller's request to go back to the old slot, and starts waiting for the board's deadline to reboot the node.
// `now` is the node's uptime in seconds.
func beginDrill(ctx context.Context, r *reconciliation, now int64) error {
	wait := r.object.Spec.GoBack.AwaitDeadlineSeconds
	message := fmt.Sprintf("waiting up to %s for the board's deadline to reboot the node", time.Duration(wait)*time.Second)
	if err := r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentRebooting, Message: message}); err != nil {
		return err
	}
	r.journal.Trial.DrillWait, r.journal.Trial.Deadline = wait, now+wait
	return r.record(ctx, armed)
}

// handleDrilling waits for the board's deadline to reboot the node. If that has not happened within Trial.DrillWait seconds, the drill fails and
// the agent reboots the node itself.
func handleDrilling(ctx context.Context, r *reconciliation) (time.Duration, error) {
	t := r.journal.Trial
	if now, err := uptime(); err != nil || now < t.Deadline {
		return poll, err
	}
	return abandonTrial(ctx, r, fmt.Sprintf("the board's deadline did not reboot the node within %s, so the agent rebooted the node",
		time.Duration(t.DrillWait)*time.Second))
}

// drillOutcome returns the result of a drill. Call it only after the node has booted its old slot again.
func (t trial) drillOutcome() drillRecord {
	outcome := drillRecord{At: time.Now().Unix(), Failure: t.Abandoned}
	if t.DrillWait == 0 && t.Abandoned == "" {
		outcome.Failure = "the node rebooted too early for the drill to test the board's deadline (find the cause of that reboot, and run the drill again)"
	}
	return outcome
}
