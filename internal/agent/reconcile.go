package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// poll is the interval for checking state that cannot be watched.
	poll = time.Second
	// next is the requeue delay that asks for another reconcile at once.
	next = time.Millisecond
	// maxMessage is the length limit of a message in a status.
	maxMessage = 1024
)

// reconciliation holds the state of one reconcile. Each reconcile starts from the journal on disk and the cached progress objects (the
// OSUpgradeProgress objects of this node).
type reconciliation struct {
	*agent

	// moved is called to signal that the reconcile has made progress. Each call restarts the reconcile's timeout.
	moved       func()
	journal     journal
	journalPath string
	bootID      string
	// version is the running OS version, once the hook has reported it.
	version string
	// object is the progress object that the reconcile works on. It may be nil.
	object *v1alpha1.OSUpgradeProgress
}

func (a *agent) reconcile(ctx context.Context, _ string, moved func()) (requeueAfter time.Duration, err error) {
	r := &reconciliation{agent: a, moved: moved}
	if r.bootID, err = a.host.bootID(); err != nil {
		return 0, fmt.Errorf("reading the boot ID: %w", err)
	}
	if r.journalPath, err = a.host.path(path.Join(component.AgentStateDir, "journal.json")); err != nil {
		return 0, err
	}
	r.journal, err = readJournal(r.journalPath)
	if a.objects.Err() != nil {
		if state := observe(r.journal, r.bootID, nil); err == nil && state.inTrialBoot() {
			return handlers[state](ctx, r)
		}
		return poll, nil
	}
	keepEvidenceIfSentBack(ctx, r)
	due := inspector{r}.syncOSNode(ctx, err)
	r.updateOffer()
	r.tidyDownload()
	r.object = r.choose()
	if err != nil {
		return due, r.refuse(ctx, err)
	}
	requeueAfter, err = handlers[observe(r.journal, r.bootID, r.object)](ctx, r)
	return min(cmp.Or(requeueAfter, due), due), err
}

// choose returns the progress object that the agent must work on, or nil. It returns the first of these that exists:
//   - The object whose attempt is in the journal, if that object has a request or the controller is still checking the rebooted node.
//   - The oldest object that has a request. This case does not apply while the journal's step is "armed", because no other attempt may
//     begin while a slot is set to be tried or is waiting to be confirmed.
func (r *reconciliation) choose() (oldest *v1alpha1.OSUpgradeProgress) {
	var owner *v1alpha1.OSUpgradeProgress
	for _, o := range r.objects.Snapshot() {
		switch {
		case r.journal.isAbout(o) && wanted(o):
			return o
		case r.journal.isAbout(o) && o.CurrentPhase().Active() && o.CurrentState() == v1alpha1.AgentBooted:
			// The request is done, but the controller is still checking the node, and trusts only a report from the node's current boot.
			// If the node reboots again, the agent must therefore report the new boot ID in this object.
			owner = o
		case r.journal.isAbout(o) && r.journal.Datastore.NewerData != "" && midReboot(o.CurrentState()):
			// The controller has stopped waiting, but must still learn of the restore.
			owner = o
		case wanted(o) && (oldest == nil || cmp.Or(o.CreationTimestamp.Compare(oldest.CreationTimestamp.Time), cmp.Compare(o.Name, oldest.Name)) < 0):
			oldest = o
		}
	}
	if r.journal.Step == armed {
		return owner
	}
	return cmp.Or(owner, oldest)
}

// wanted reports whether an object has an unfinished request for the agent. A request in an object that was restored from a backup does not
// count. Deleting the object cancels its request, with two exceptions: a reboot that the agent has already accepted, and a request to
// return a node on trial to its old image.
func wanted(o *v1alpha1.OSUpgradeProgress) bool {
	if o == nil || o.Spec.Step == "" || o.Finished() || o.Restored() {
		return false
	}
	leavesTrial := o.Spec.GoBack != nil && o.Status.Agent != nil && o.Status.Agent.State == v1alpha1.AgentTrial
	return o.DeletionTimestamp == nil || midReboot(o.CurrentState()) || leavesTrial
}

// midReboot reports whether a state means that the agent has accepted a reboot request, and has not yet confirmed a slot.
func midReboot(state v1alpha1.AgentState) bool {
	return state == v1alpha1.AgentRebooting || state == v1alpha1.AgentTrial
}

func (r *reconciliation) learnVersion(ctx context.Context) (err error) {
	r.version, err = r.host.ask(ctx, "version")
	// A request that only reboots the node must work without a hook, so the hook's error is ignored.
	if r.plainReboot() {
		return nil
	}
	return err
}

func (r *reconciliation) plainReboot() bool { return r.journal.Action == v1alpha1.ActionReboot }

// record sets the journal's step, and writes the journal.
func (r *reconciliation) record(ctx context.Context, to step) error {
	r.journal.Step = to
	if err := r.act("journal "+string(to), func() error { return writeJournal(r.journalPath, r.journal) }); err != nil {
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	r.Logger.InfoContext(ctx, "journal updated", "object", r.journal.Name, "attempt", r.journal.Attempt, "step", to, "failure", r.journal.Failure)
	return nil
}

// fail ends an attempt that has not armed a slot. The error `cause` is recorded as the attempt's result, and is not returned as an error of
// the reconcile. If the reconcile was canceled, fail records nothing and returns the cause of the cancellation.
func (r *reconciliation) fail(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.journal.Failure = cause.Error()
	err := r.record(ctx, failed)
	if err == nil {
		return nil
	}
	// The journal cannot be written, so the failure is reported in the status only. That is safe even after the agent has accepted the
	// reboot request, because no slot is armed.
	if message := cause.Error(); message != err.Error() {
		r.journal.Failure = message + "; in addition, the agent " + err.Error()
	}
	return r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentFailed, Message: r.journal.Failure})
}

// refuse reports why the agent cannot continue, in the status of every object that has a request. The journal is left unchanged.
//
// The reported state is Failed, except for an object whose reboot the agent has accepted. Such an object keeps its state, because the node
// may still be on trial and must stay cordoned. The state Failed could make the controller uncordon the node.
func (r *reconciliation) refuse(ctx context.Context, cause error) error {
	r.Logger.ErrorContext(ctx, "the agent cannot continue", "error", cause)
	for _, o := range r.objects.Snapshot() {
		reporter, state := reconciliation{agent: r.agent, object: o, bootID: r.bootID}, v1alpha1.AgentFailed
		if midReboot(o.CurrentState()) {
			reporter.bootID, reporter.version, state = o.Status.Agent.BootID, o.Status.Agent.RunningVersion, o.CurrentState()
		}
		if wanted(o) {
			if err := reporter.report(ctx, v1alpha1.AgentStatus{State: state, Message: cause.Error()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// report writes status.agent of the progress object, unless the status is unchanged. The write fails if the object has been replaced by
// another object of the same name.
//
// The agent accepts a reboot request by reporting the state Rebooting, but the controller may have just withdrawn that request. So a write
// of that state also carries the resource version, and fails if the object has changed since it was read.
func (r *reconciliation) report(ctx context.Context, status v1alpha1.AgentStatus) error {
	o := r.object
	status.Attempt, status.BootID, status.RunningVersion = o.Spec.Attempt, r.bootID, r.version
	status.Message = text.Clip(status.Message, maxMessage)
	if r.journal.isAbout(o) {
		status.Sources, status.Evidence, status.Restore = r.journal.Sources, r.journal.Evidence, r.journal.Datastore.restore()
	}
	if equality.Semantic.DeepEqual(o.Status.Agent, &status) {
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
		return fmt.Errorf("cannot report the state %s in osupgradeprogress/%s: %w", status.State, o.Name, err)
	}
	r.objects.Observe(written)
	return nil
}

// run calls a hook verb that changes the node. For a plain reboot (ActionReboot), run skips every verb except "reboot", so that the slots
// are not touched.
func (r *reconciliation) run(ctx context.Context, verb string, args ...string) error {
	if r.plainReboot() && verb != "reboot" {
		return nil
	}
	r.Logger.InfoContext(ctx, "running the boot hook", "verb", verb)
	return r.act("hook "+verb, func() error {
		_, err := r.host.hook(ctx, verb, args...)
		if r.plainReboot() && errors.Is(err, errNoHook) {
			return r.host.reboot(ctx)
		}
		return err
	})
}
