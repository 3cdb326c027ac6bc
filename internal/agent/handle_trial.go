package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A slot on trial is booted but not confirmed, so any reboot boots the old image. The agent confirms the slot only when the controller
// gives the verdict that the new image works. If the controller neither gives a verdict nor renews the trial within the trial's timeout,
// the agent reboots the node. That reboot does not need the API server.

const (
	// extendInterval is how often the agent extends the board's deadline. That deadline is a timer that reboots the node if the running
	// slot is still unconfirmed.
	extendInterval = time.Minute
	// maxExtension is the furthest into the future that the agent moves the board's deadline. If the agent dies after an extension, the
	// board therefore reboots the node within this time, even if the trial's timeout is longer.
	maxExtension = 15 * time.Minute
	// extensionMargin is added to each extension, so that the agent reboots the node before the board's deadline does.
	extensionMargin = time.Minute
)

// trial is the journal's record of a slot that waits for the controller's verdict. It has the zero value if the attempt has no trial.
// Without a trial, the agent confirms the slot once the node is Ready and passes the board's health check.
type trial struct {
	// Timeout and RenewedAt are the last values seen in spec.trial. Timeout is in seconds, and RenewedAt is in Unix seconds.
	Timeout   int64 `json:"timeout"`
	RenewedAt int64 `json:"renewedAt"`
	// BootID is the ID of the boot in which the new slot is on trial. It is "" until the agent has run in that boot. The bootloader tries a
	// slot only once, so any later boot runs the old slot.
	BootID string `json:"bootID,omitempty"`
	// Deadline is when the agent gives up the trial and reboots the node. It is measured in seconds since the node booted the new slot,
	// because a board's wall clock may jump.
	Deadline int64 `json:"deadline,omitempty"`
	// Ready is set once the node has been Ready, and has passed the board's health check.
	Ready bool `json:"ready,omitempty"`
	// DrillWait is used in a drill, which tests that the board's deadline reboots the node. It is how many seconds the agent waits for that
	// reboot, and is 0 until the wait begins.
	DrillWait int64 `json:"drillWait,omitempty"`
	// Abandoned says why the agent ended the trial by rebooting the node into the old image.
	Abandoned string `json:"abandoned,omitempty"`
	// SentBack is set if the agent did so because the controller told it to.
	SentBack bool `json:"sentBack,omitempty"`
	// WasCutOff is set if the agent lost the API server after the node had been Ready. Its kubelet may then have done so too.
	WasCutOff bool `json:"wasCutOff,omitempty"`
}

// extension is the result of the last attempt to extend the board's deadline.
type extension struct {
	at time.Time
	// warning says why the board's deadline could not be moved, or is "".
	warning string
}

func trialOf(o *v1alpha1.OSUpgradeProgress) trial {
	// A request to go back gets no trial, because it returns the node to an image that the node has run before.
	if o.Spec.Trial == nil || o.Spec.GoBack != nil {
		return trial{}
	}
	return trial{Timeout: int64(o.Spec.Trial.Timeout.Seconds()), RenewedAt: o.Spec.Trial.RenewedAt.Unix()}
}

func (t trial) isRenewedBy(request *v1alpha1.Trial) bool {
	return request != nil && (request.RenewedAt.Unix() != t.RenewedAt || int64(request.Timeout.Seconds()) != t.Timeout)
}

// uptime returns the seconds since the kernel booted. The agent shares the node's kernel.
func uptime() (int64, error) {
	content, err := os.ReadFile("/proc/uptime")
	if err != nil {
		return 0, fmt.Errorf("reading the uptime: %w", err)
	}
	var seconds float64
	_, err = fmt.Sscan(string(content), &seconds)
	return int64(seconds), err
}

// handleOnTrial follows the controller, and enforces the trial's deadline even if the API server is unreachable. Errors from the API
// server are logged and not returned, because the backoff after a returned error could make the agent miss the trial's deadline.
func handleOnTrial(ctx context.Context, r *reconciliation) (time.Duration, error) {
	now, err := uptime()
	if err != nil {
		return 0, err
	}
	t, o := &r.journal.Trial, r.trialObject()
	switch {
	case o != nil && t.isRenewedBy(o.Spec.Trial):
		deadline := t.Deadline
		t.RenewedAt, t.Timeout = o.Spec.Trial.RenewedAt.Unix(), int64(o.Spec.Trial.Timeout.Seconds())
		t.Deadline = now + t.Timeout
		if err := r.record(ctx, armed); err == nil || now < deadline {
			return next, err
		}
		return abandonTrial(ctx, r, "the agent could not save the trial's extended deadline to its journal file, so the agent rebooted the node")
	case now >= t.Deadline:
		return abandonTrial(ctx, r, fmt.Sprintf("no verdict on the trial arrived from the controller within %s, so the agent rebooted the node; %s",
			time.Duration(t.Timeout)*time.Second, lastKnown(ctx, r)))
	case t.Ready && !t.WasCutOff && r.objects.Err() != nil:
		t.WasCutOff = true
		// If this write fails, the trial must still go on to its deadline. The next reconcile tries again.
		_ = r.record(ctx, armed)
	}

	left := time.Duration(t.Deadline-now) * time.Second
	if t.Ready {
		extendDeadline(ctx, r, left)
	}
	if o == nil || r.objects.Err() != nil {
		return poll, nil
	}
	r.object = o
	requeueAfter, err := followVerdict(ctx, r, now)
	if err != nil {
		r.Logger.WarnContext(ctx, "cannot take the next step of the trial, will retry", "error", err)
		requeueAfter = poll
	}
	return min(requeueAfter, left), nil
}

// trialObject returns the progress object that the journal names, even if that object now requests a later attempt. It returns nil if the
// object has been deleted, or replaced by another object of the same name.
func (r *reconciliation) trialObject() *v1alpha1.OSUpgradeProgress {
	if o := r.objects.Snapshot()[r.journal.Name]; o != nil && o.UID == r.journal.UID {
		return o
	}
	return nil
}

// handleRebooted starts the trial's timeout, or records that the node has already fallen back.
// If the hook cannot say which slot is running, the agent assumes that the new slot is running.
func handleRebooted(ctx context.Context, r *reconciliation) (time.Duration, error) {
	now, err := uptime()
	if err != nil {
		return 0, err
	}
	if fellBack, err := runsOldSlot(ctx, r); err == nil && fellBack {
		r.journal.FellBack = true
	} else if !noteReturn(ctx, r) {
		r.journal.Trial.BootID, r.journal.Trial.Deadline = r.bootID, now+r.journal.Trial.Timeout
	}
	return next, r.record(ctx, armed)
}

// followVerdict does what the controller asks of a node on trial.
func followVerdict(ctx context.Context, r *reconciliation, now int64) (time.Duration, error) {
	o, t := r.object, &r.journal.Trial
	switch {
	case o.Spec.GoBack != nil && o.Spec.Step == v1alpha1.StepReboot && wanted(o):
		// learnVersion asks the hook for the running OS version, which is needed only for the status. Its error is ignored, because a
		// broken hook must not keep the node from going back to the old image.
		_ = r.learnVersion(ctx)
		r.journal.Datastore.SentBack = *o.Spec.GoBack
		if o.Spec.GoBack.IsDrill() {
			return next, beginDrill(ctx, r, now)
		}
		if err := r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentRebooting}); err != nil {
			return 0, err
		}
		t.SentBack = true
		return abandonTrial(ctx, r, "the new image failed its trial")
	case !r.journal.isAbout(o) || !wanted(o):
		// If the object requests a later attempt than the journal's, the controller is draining the node before it orders the reboot into
		// the old image. If the object has no unfinished request, no verdict will come. In both cases the agent waits.
		return 10 * poll, nil
	case t.Ready && o.Spec.Trial != nil && o.Spec.Trial.Confirm:
		return handleConfirming(ctx, r)
	case t.Ready:
		if r.version = r.inspected.status.Version; r.version == "" {
			return 10 * poll, nil
		}
		return 10 * poll, r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentTrial, Message: r.extension.warning})
	}
	if works, requeueAfter, err := nodeWorks(ctx, r); !works {
		return requeueAfter, err
	}
	t.Ready, t.Deadline = true, now+t.Timeout
	return next, r.record(ctx, armed)
}

// extendDeadline keeps the board's own deadline from ending the trial early. It moves that deadline at most maxExtension into the future,
// so that the board still falls back soon if the agent dies during a long trial.
func extendDeadline(ctx context.Context, r *reconciliation, left time.Duration) {
	if time.Since(r.extension.at) < extendInterval {
		return
	}
	has, err := r.host.features(ctx)
	if err == nil && !has.extend {
		err = errors.New("the boot hook has no extend verb")
	} else if err == nil {
		// The board's deadline must last until the next extension, which is extendInterval from now. So extend by at least that much, even
		// if the trial has less time left: the controller may renew the trial in the meantime.
		seconds := min(max(left, extendInterval)+extensionMargin, maxExtension).Seconds()
		_, err = r.host.hook(ctx, "extend", strconv.Itoa(int(seconds)))
	}
	r.extension = extension{at: time.Now()}
	if err != nil {
		r.extension.warning = fmt.Sprintf("the board's boot deadline cannot be extended, so the board may reboot the node before the trial ends: %v", err)
	}
}

func handleAbandoning(ctx context.Context, r *reconciliation) (time.Duration, error) {
	return abandonTrial(ctx, r, r.journal.Trial.Abandoned)
}

// abandonTrial reboots the node without confirming its slot. A bad image may have a broken hook, so if the hook's "reboot" verb fails,
// the node's own reboot program is run instead.
func abandonTrial(ctx context.Context, r *reconciliation, why string) (time.Duration, error) {
	if !r.rebootAsked.IsZero() && time.Since(r.rebootAsked) < r.host.hookTimeout {
		return poll, nil
	}
	var journalErr error
	if r.journal.Trial.Abandoned == "" {
		keepEvidence(ctx, r, "")
		r.journal.Trial.Abandoned = why
		// The node is rebooted even if this write fails, because only the reason for the reboot would be lost.
		journalErr = r.record(ctx, armed)
	}
	r.Logger.WarnContext(ctx, "rebooting into the old image", "why", why)
	if hookErr := r.run(ctx, "reboot"); !rebootIsUnderWay(ctx, hookErr) {
		if err := r.host.reboot(ctx); !rebootIsUnderWay(ctx, err) {
			return 0, errors.Join(journalErr, hookErr, err)
		}
	}
	r.rebootAsked = time.Now()
	return poll, nil
}
