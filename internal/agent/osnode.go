package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/programhook"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// The agent inspects its node at intervals, because nothing notifies the agent when the hook breaks or is fixed, or when a slot is mounted.
const (
	inspectUpgradable     = 10 * time.Second
	inspectBroken         = 3 * time.Second
	messageUpdateInterval = time.Minute
)

// inspection is what the agent last found out about its node.
type inspection struct {
	// status is the OSNode's status without its conditions. The OSNode has one condition, which is kept separately in `upgradable`.
	status     v1alpha1.OSNodeStatus
	upgradable metav1.Condition
	// writtenSlot is the path of the slot that the agent wrote last, whether that slot is now idle or running. It is "" if unknown, as
	// runningSlot is.
	writtenSlot, runningSlot string
	// `due` is when to inspect the node again. `journal` is a copy of the journal at the time of this inspection. If the journal changes,
	// the node is inspected again without waiting until `due`.
	due     time.Time
	journal journal
	// survey and idleVersion are costly to find, and are kept from the inspection at surveyedAt. idleVersion is what the hook says, or "".
	survey      programhook.Survey
	idleVersion string
	surveyedAt  time.Time
	// messageSetAt is when the Upgradable condition got its current message.
	messageSetAt time.Time
}

// inspector keeps the OSNode up to date.
type inspector struct{ *reconciliation }

// syncOSNode inspects the node if an inspection is due, and updates the OSNode. It returns how long to wait before the next call.
// journalErr is the error from reading the journal, or nil.
func (r inspector) syncOSNode(ctx context.Context, journalErr error) time.Duration {
	if r.journal.Step == armed && r.journal.BootID == r.bootID {
		// The node is about to reboot. The shutdown can make a working hook fail, so the node is not inspected now.
		return poll
	}
	if r.inspected.journal != r.journal || !time.Now().Before(r.inspected.due) {
		last := r.inspected
		r.inspected = r.inspect(ctx, journalErr)
		// A hook may word the same failure differently each time, for example by including a time or a process ID. Keeping the previous
		// message for a while avoids a write to the OSNode after every inspection.
		if now := &r.inspected; now.upgradable.Reason == last.upgradable.Reason && time.Since(last.messageSetAt) < messageUpdateInterval {
			now.upgradable.Message, now.messageSetAt = last.upgradable.Message, last.messageSetAt
		}
	}
	if r.publish(ctx) != nil {
		return poll
	}
	return max(time.Until(r.inspected.due), next)
}

func (r inspector) inspect(ctx context.Context, journalErr error) inspection {
	found := inspection{journal: r.journal, messageSetAt: time.Now(), status: v1alpha1.OSNodeStatus{
		BootID: r.bootID, Architecture: runtime.GOARCH, RebootRequired: r.host.has("/run/reboot-required") || r.host.has("/run/reboot-needed"),
		AgentVersion: version.String(), LastDrill: r.journal.LastDrill.result(),
		// r.host.network identifies the LAN by the router's ARP entry, and returns "" if that entry is missing. The kernel removes the
		// entry when there is no traffic to the router, so keep the last known network until a new one is found.
		Network: cmp.Or(r.host.network(), r.inspected.status.Network),
	}}
	reason, err := r.describe(ctx, &found, journalErr)
	found.status.Program, found.status.Datastore = found.survey.Program, found.survey.Datastore
	found.upgradable = metav1.Condition{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue, Reason: reason}
	found.due = time.Now().Add(inspectUpgradable)
	if err != nil {
		found.upgradable.Status, found.upgradable.Message = metav1.ConditionFalse, text.Clip(err.Error(), maxMessage)
		found.due = time.Now().Add(inspectBroken)
	}
	return found
}

// describe fills in as many fields of the inspection as possible, and returns the reason for the Upgradable condition. An error means
// that the node is not upgradable.
func (r inspector) describe(ctx context.Context, found *inspection, journalErr error) (reason string, err error) {
	status, last := &found.status, r.inspected
	found.survey = last.survey
	status.Version, err = r.host.ask(ctx, "version")
	switch {
	case errors.Is(err, errNoHook):
		return v1alpha1.ReasonNoHook, err
	case err != nil:
		return v1alpha1.ReasonHookFailed, err
	case journalErr != nil:
		return v1alpha1.ReasonBadJournal, journalErr
	case r.journal.Step == armed && !r.plainReboot():
		return v1alpha1.ReasonUnconfirmed, errors.New("the running slot is on trial, and is not confirmed yet")
	}
	surveyIsDue := last.journal != r.journal || last.status.Version != status.Version || time.Since(last.surveyedAt) >= surveyInterval
	if surveyIsDue {
		if found.survey, err = r.host.machine(ctx).Maintain(); err != nil {
			return v1alpha1.ReasonNoFallback, err
		}
	}
	l, err := r.host.checkedLayout(ctx)
	if _, failed := errors.AsType[checkError](err); failed {
		return v1alpha1.ReasonNoFallback, err
	} else if err != nil {
		return v1alpha1.ReasonHookFailed, err
	}
	idle, err := r.inspectIdle(l)
	if err != nil {
		return v1alpha1.ReasonSlotUnusable, err
	}
	found.idleVersion, found.surveyedAt = last.idleVersion, last.surveyedAt
	if surveyIsDue {
		found.idleVersion, found.surveyedAt = r.host.idleVersion(ctx, l), time.Now()
	}
	known := r.journal.Slots
	if _, recorded := known.images(idle.ID, status.Version); l.idleVersion && recorded.Version != "" && !releases.SameVersion(recorded.Version, found.idleVersion) {
		// Something else has written the slots, such as "hook install" after a package manager.
		known = slots{}
	}
	running, other := known.images(idle.ID, status.Version)
	status.Checksum, status.Index = running.checkedChecksum(), running.Index
	status.IdleSlot = &v1alpha1.IdleSlot{Path: idle.Path, Bytes: idle.Size, Version: other.Version, Checksum: other.checkedChecksum(), Index: other.Index}
	status.IdleSlot.Previous = known.previous(idle, status.Version)
	found.writtenSlot, found.runningSlot = cmp.Or(l.idle, downloadPath), cmp.Or(l.running, r.journal.Slots.runningPath(idle.ID))
	if idle.ID != r.journal.Slots.ID {
		found.writtenSlot = found.runningSlot
	}
	status.PeerAddress = r.peerAddress
	return v1alpha1.ReasonSlotIdle, nil
}

// publish writes the last inspection to the OSNode, unless the OSNode is up to date. A failure makes the agent unready, but does not
// stop an upgrade.
func (a *agent) publish(ctx context.Context) error {
	err := a.osNode.Err()
	if err == nil {
		err = a.writeOSNode(ctx)
	}
	a.published.Store(&err)
	return err
}

func (a *agent) publishErr() error {
	if err := a.published.Load(); err != nil {
		return *err
	}
	return errors.New("the node has not been inspected yet")
}

func (a *agent) writeOSNode(ctx context.Context) (err error) {
	old, osNode := a.osNode.Snapshot()[a.NodeName], &v1alpha1.OSNode{}
	if old != nil {
		osNode = old.DeepCopy()
	}
	if err := a.rejoinIfWentBack(ctx, old); err != nil {
		return err
	}
	conditions := osNode.Status.Conditions
	meta.SetStatusCondition(&conditions, a.inspected.upgradable)
	osNode.Status = *a.inspected.status.DeepCopy()
	osNode.Status.Conditions = conditions
	if a.inspected.survey.WorkerService != "" {
		osNode.Status.ConnectedAt = metav1.NewTime(a.osNode.ListedAt()).Rfc3339Copy()
	}

	switch {
	case old == nil:
		err = a.createOSNode(ctx, osNode)
	case equality.Semantic.DeepEqual(old.Status, osNode.Status):
		return nil
	default:
		err = a.client.Update(ctx, osNode)
	}
	if err != nil {
		return fmt.Errorf("writing osnode/%s: %w", a.NodeName, err)
	}
	a.Logger.InfoContext(ctx, "OSNode updated", "version", osNode.Status.Version, "reason", conditions[0].Reason, "message", conditions[0].Message)
	a.osNode.Observe(osNode)
	a.connectionStored = osNode.Status.ConnectedAt
	return nil
}

func (a *agent) createOSNode(ctx context.Context, osNode *v1alpha1.OSNode) error {
	var node corev1.Node
	if err := a.client.Get(ctx, client.ObjectKey{Name: a.NodeName}, &node); err != nil {
		return err
	}
	osNode.Name, osNode.OwnerReferences = node.Name, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	return a.client.Create(ctx, osNode)
}
