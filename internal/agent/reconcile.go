package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// poll is how often something that cannot be watched is looked at.
	poll = time.Second
	// next asks for another reconcile straight away.
	next = time.Millisecond
	// maxMessage is how long a message in a status may be.
	maxMessage = 1024
)

// reconciliation is one step of the agent, from the journal and the objects as they are now.
type reconciliation struct {
	*agent

	moved       func()
	journal     journal
	journalPath string
	bootID      string
	// version is the running OS version, once the hook has told it.
	version string
	// object is the one that the reconcile works on. It may be nil.
	object *v1alpha1.OSUpgradeProgress
}

func (a *agent) reconcile(ctx context.Context, _ string, moved func()) (again time.Duration, err error) {
	r := &reconciliation{agent: a, moved: moved}
	if r.bootID, err = a.host.bootID(); err != nil {
		return 0, fmt.Errorf("reading the boot ID: %w", err)
	}
	if r.journalPath, err = a.host.path(path.Join(component.AgentStateDir, "journal.json")); err != nil {
		return 0, err
	}
	r.journal, err = readJournal(r.journalPath)
	onTrial := err == nil && r.inTrialBoot()
	if a.objects.Err() != nil && onTrial {
		return r.attendTrial(ctx)
	} else if a.objects.Err() != nil {
		return poll, nil
	}
	r.keepEvidenceIfSentBack(ctx)
	due := r.keepOSNode(ctx, err)
	r.keepOffer()
	switch r.object = r.choose(); {
	case err != nil:
		return due, r.refuse(ctx, err)
	case onTrial:
		again, err = r.attendTrial(ctx)
	default:
		again, err = r.advance(ctx)
	}
	return min(cmp.Or(again, due), due), err
}

// advance takes the next step, and says when the one after it is due, or 0 if that waits for a change.
func (r *reconciliation) advance(ctx context.Context) (time.Duration, error) {
	j, o := r.journal, r.object
	switch {
	case j.Step == armed && j.BootID == r.bootID:
		return r.reboot(ctx)
	case j.Step == armed:
		return r.confirm(ctx)
	case o == nil:
		return 0, nil
	case !j.about(o) && j.UID == o.UID && j.FellBack && o.Spec.GoBack != nil:
		// The node was on trial when it was sent back, and the reboot out of that trial was all that it took.
		r.journal = j.begin(o)
		if o.Spec.GoBack.IsDrill() {
			r.journal.Drilled, r.journal.LastDrill = true, j.Trial.drillOutcome()
		}
		return next, r.record(ctx, booted)
	case !j.about(o) && midReboot(o.CurrentState()):
		return next, r.recoverJournal(ctx)
	case j.about(o) && j.Step == failed:
		return 0, r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentFailed, Message: j.Failure})
	case j.about(o) && j.Step == booted:
		return 0, r.reportBoot(ctx)
	case !j.about(o) || j.Step == staging:
		return next, r.prepare(ctx)
	case o.Spec.Step == v1alpha1.StepReboot:
		return next, r.arm(ctx)
	}
	if err := r.learnVersion(ctx); err != nil {
		return next, r.fail(ctx, err)
	}
	return 0, r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentStaged})
}

// choose returns the object that owns the node: the journal's, for as long as it is open, and then the oldest open one.
func (r *reconciliation) choose() (oldest *v1alpha1.OSUpgradeProgress) {
	var owner *v1alpha1.OSUpgradeProgress
	for _, o := range r.objects.Snapshot() {
		switch {
		case r.journal.about(o) && wanted(o):
			return o
		case r.journal.about(o) && o.CurrentPhase().Active() && o.CurrentState() == v1alpha1.AgentBooted:
			owner = o // the controller still compares its boot ID with the node's
		case wanted(o) && (oldest == nil || cmp.Or(o.CreationTimestamp.Compare(oldest.CreationTimestamp.Time), cmp.Compare(o.Name, oldest.Name)) < 0):
			oldest = o
		}
	}
	if r.journal.Step == armed {
		return owner
	}
	return cmp.Or(owner, oldest)
}

// wanted reports whether an object still asks for anything. Deleting it calls off all but an accepted request, and the way back from a trial.
func wanted(o *v1alpha1.OSUpgradeProgress) bool {
	if o == nil || o.Spec.Step == "" || o.Finished() || o.Restored() {
		return false
	}
	leavesTrial := o.Spec.GoBack != nil && o.Status.Agent != nil && o.Status.Agent.State == v1alpha1.AgentTrial
	return o.DeletionTimestamp == nil || midReboot(o.CurrentState()) || leavesTrial
}

// midReboot reports whether a state is between accepting a reboot and running a permanent slot.
func midReboot(state v1alpha1.AgentState) bool {
	return state == v1alpha1.AgentRebooting || state == v1alpha1.AgentTrial
}

func (r *reconciliation) learnVersion(ctx context.Context) (err error) {
	r.version, err = r.host.ask(ctx, "version")
	if r.plainReboot() { // which needs no hook
		return nil
	}
	return err
}

func (r *reconciliation) plainReboot() bool { return r.journal.Action == v1alpha1.ActionReboot }

// prepare does all that can be done while the node is in service.
func (r *reconciliation) prepare(ctx context.Context) error {
	if !r.journal.about(r.object) {
		r.journal = r.journal.begin(r.object)
	}
	switch r.journal.Action {
	case v1alpha1.ActionReboot:
		return r.record(ctx, staged)
	case v1alpha1.ActionRollback:
		if err := r.findPrevious(ctx); err != nil {
			return r.fail(ctx, err)
		}
		return r.record(ctx, staged)
	}
	return r.stage(ctx)
}

// record moves the journal on.
func (r *reconciliation) record(ctx context.Context, to step) error {
	r.journal.Step = to
	if err := r.act("journal "+string(to), func() error { return writeJournal(r.journalPath, r.journal) }); err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	r.Logger.InfoContext(ctx, "step recorded", "object", r.journal.Name, "attempt", r.journal.Attempt, "step", to, "failure", r.journal.Failure)
	return nil
}

// fail ends an attempt that has armed no slot. It is an outcome, not an error of the reconcile, unless the reconcile itself was cut short.
func (r *reconciliation) fail(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.journal.Failure = cause.Error()
	err := r.record(ctx, failed)
	if err == nil {
		return nil
	}
	// No slot is armed, so the report can end the attempt even if it had been accepted.
	if message := cause.Error(); message != err.Error() {
		r.journal.Failure = message + "; and " + err.Error()
	}
	return r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentFailed, Message: r.journal.Failure})
}

// refuse tells every open object why the agent cannot go on, while the journal
// stays as it is. An accepted request stands: the node may still be on trial, and so must stay cordoned.
func (r *reconciliation) refuse(ctx context.Context, cause error) error {
	r.Logger.ErrorContext(ctx, "the agent cannot go on", "error", cause)
	for _, o := range r.objects.Snapshot() {
		about, state := reconciliation{agent: r.agent, object: o, bootID: r.bootID}, v1alpha1.AgentFailed
		if midReboot(o.CurrentState()) {
			about.bootID, about.version, state = o.Status.Agent.BootID, o.Status.Agent.RunningVersion, o.CurrentState()
		}
		if wanted(o) {
			if err := about.report(ctx, v1alpha1.AgentStatus{State: state, Message: cause.Error()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// report writes status.agent if it is news. Accepting fails if the object has
// changed at all since it was read; any other report, if it is another object.
func (r *reconciliation) report(ctx context.Context, status v1alpha1.AgentStatus) error {
	o := r.object
	status.Attempt, status.BootID, status.RunningVersion = o.Spec.Attempt, r.bootID, r.version
	if status.Message = text.Clip(status.Message, maxMessage); r.journal.about(o) {
		status.Sources = r.journal.Sources
	}
	if o.Status.Agent != nil && *o.Status.Agent == status {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	operations := []operation{{"test", "/metadata/uid", o.UID}, {"add", "/status/agent", status}}
	if status.State == v1alpha1.AgentRebooting {
		operations = append(operations, operation{"replace", "/metadata/resourceVersion", o.ResourceVersion})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	written := &v1alpha1.OSUpgradeProgress{}
	written.Name = o.Name
	if err := r.client.Status().Patch(ctx, written, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("reporting %s on %s: %w", status.State, o.Name, err)
	}
	r.objects.Observe(written)
	return nil
}
