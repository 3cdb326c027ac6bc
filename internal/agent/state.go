package agent

import (
	"context"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// state says what the agent has to do next. It is never stored: observe derives it from the journal, the boot ID and the progress object.
type state string

// These are the agent's states. docs/architecture.md has a diagram of them.
const (
	// stateIdle: no progress object has a request.
	stateIdle state = "Idle"
	// statePreparing: the agent does what is possible while the node is in service, such as staging the image.
	statePreparing state = "Preparing"
	// stateStaged: the node is prepared, and has not been told to reboot.
	stateStaged state = "Staged"
	// stateArming: the node has been told to reboot, and the agent has not accepted that yet.
	stateArming state = "Arming"
	// stateJournalLost: the agent's last report says that it has accepted a reboot, but the journal does not.
	stateJournalLost state = "JournalLost"
	// stateBooted and stateFailed: the attempt has ended, and its result is to be reported.
	stateBooted state = "Booted"
	stateFailed state = "Failed"
	// stateAlreadyBack: the node is told to go back, and the reboot that ended its trial has already done all that can be done.
	stateAlreadyBack state = "AlreadyBack"

	// The journal's step is "armed" in all the other states.

	// stateRebooting: the node has not rebooted yet.
	stateRebooting state = "Rebooting"
	// stateDisarming: the reboot will not happen.
	stateDisarming state = "Disarming"
	// stateRebooted: the agent runs for the first time since the reboot into a trial, and does not know yet which slot has booted.
	stateRebooted state = "Rebooted"
	// stateOnTrial: the new slot runs, and waits for the controller's verdict.
	stateOnTrial state = "OnTrial"
	// stateDrilling: the agent waits for the board's deadline to end the trial.
	stateDrilling state = "Drilling"
	// stateAbandoning: the agent has given the trial up, and reboots the node.
	stateAbandoning state = "Abandoning"
	// stateConfirming: the running slot needs no verdict, because the attempt has no trial or the node has fallen back.
	stateConfirming state = "Confirming"
)

// handler takes the next step in one state. It returns the delay before the next reconcile, or 0 if none is needed until an object changes.
type handler func(context.Context, *reconciliation) (time.Duration, error)

var handlers = map[state]handler{
	stateIdle:        handleIdle,
	statePreparing:   handlePreparing,
	stateStaged:      handleStaged,
	stateArming:      handleArming,
	stateJournalLost: handleJournalLost,
	stateBooted:      handleBooted,
	stateFailed:      handleFailed,
	stateAlreadyBack: handleAlreadyBack,
	stateRebooting:   handleRebooting,
	stateDisarming:   handleDisarming,
	stateRebooted:    handleRebooted,
	stateOnTrial:     handleOnTrial,
	stateDrilling:    handleDrilling,
	stateAbandoning:  handleAbandoning,
	stateConfirming:  handleConfirming,
}

// inTrialBoot reports whether the node may run a slot that waits for a verdict. The agent then goes on even without the API server.
func (s state) inTrialBoot() bool {
	return slices.Contains([]state{stateRebooted, stateOnTrial, stateDrilling, stateAbandoning}, s)
}

// observe returns the agent's state. The progress object o may be nil.
func observe(j journal, bootID string, o *v1alpha1.OSUpgradeProgress) state {
	switch {
	case j.Step == armed:
		return observeArmed(j, bootID)
	case o == nil:
		return stateIdle
	case !j.isAbout(o):
		return observeNewAttempt(j, o)
	case j.Step == failed:
		return stateFailed
	case j.Step == booted:
		return stateBooted
	case j.Step == staging:
		return statePreparing
	case o.Spec.Step == v1alpha1.StepReboot:
		return stateArming
	}
	return stateStaged
}

func observeNewAttempt(j journal, o *v1alpha1.OSUpgradeProgress) state {
	switch {
	case j.UID == o.UID && (j.FellBack || j.Returned) && o.Spec.GoBack != nil:
		return stateAlreadyBack
	case midReboot(o.CurrentState()):
		return stateJournalLost
	}
	return statePreparing
}

func observeArmed(j journal, bootID string) state {
	trialIsOver := j.FellBack || j.Returned || (j.Trial.BootID != "" && j.Trial.BootID != bootID)
	switch {
	case j.BootID == bootID && j.Failure != "":
		return stateDisarming
	case j.BootID == bootID:
		return stateRebooting
	case j.Trial.Timeout == 0 || trialIsOver:
		return stateConfirming
	case j.Trial.BootID == "":
		return stateRebooted
	case j.Trial.Abandoned != "":
		return stateAbandoning
	case j.Trial.DrillWait > 0:
		return stateDrilling
	}
	return stateOnTrial
}
