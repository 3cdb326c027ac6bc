// Package notify reports the events of rollouts and policies to a webhook.
package notify

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// These are the kinds of event, spelled as in the "event" field of a notification.
const (
	started   = "started"
	succeeded = "succeeded"
	halted    = "halted"
	refused   = "refused"
	wentBack  = "wentBack"
	stalled   = "stalled"
	recovered = "recovered"
	paused    = "paused"
	restored  = "restored"
)

// Event is the body of one notification. Users' scripts depend on its JSON form, so that form must stay stable.
type Event struct {
	Text string `json:"text"`
	// ID is the same in every delivery of an event, so that the receiver can drop duplicates.
	ID      string    `json:"id"`
	Site    string    `json:"site"`
	Event   string    `json:"event"`
	Upgrade string    `json:"upgrade"`
	Version string    `json:"version"`
	Node    string    `json:"node"`
	Time    time.Time `json:"time"`
	// Cause and NextTryAt are set for a node's failure. NextTryAt is when a policy will try again.
	Cause     v1alpha1.Cause `json:"cause,omitempty"`
	NextTryAt time.Time      `json:"nextTryAt,omitzero"`
	// RestoredTo is set if the node's fallback took the cluster's state back to that time.
	RestoredTo time.Time `json:"restoredTo,omitzero"`
}

// about returns the event with the cause of a failure, and the time of the next try if there is one.
func (e Event) about(cause v1alpha1.Cause, nextTry *metav1.Time) Event {
	if e.Cause = cause; cause != "" {
		e.Text += " Cause: " + string(cause) + "."
	}
	if nextTry != nil {
		e.NextTryAt = nextTry.UTC()
		e.Text += " The next try is at " + text.Time(nextTry.Time) + "."
	}
	return e
}

// EventsOf derives events from the current status of an upgrade, a node's progress object or a policy. It uses nothing but the object, so
// that a new leader derives the same events, with the same IDs, as the previous leader.
func EventsOf(object client.Object) []Event {
	switch o := object.(type) {
	case *v1alpha1.OSUpgrade:
		return upgradeEvents(o)
	case *v1alpha1.OSUpgradeProgress:
		return nodeEvents(o)
	case *v1alpha1.OSUpgradePolicy:
		return policyEvents(o)
	}
	return nil
}

func upgradeEvents(u *v1alpha1.OSUpgrade) (events []Event) {
	version := cmp.Or(u.Status.Version, u.Spec.Version)
	subject := fmt.Sprintf("%s %s", u.Spec.Action.OrDefault(), literal(u.Name))
	if version != "" {
		subject += " to " + literal(version)
	}
	add := func(kind string, at metav1.Time, sentence string) {
		events = append(events, Event{Text: subject + sentence, ID: newID(u, kind, at.Unix()), Event: kind, Upgrade: u.Name, Version: version, Time: at.UTC()})
	}
	if at := u.Status.StartedAt; at != nil {
		add(started, *at, " has started on "+text.Count(len(u.Status.Nodes), "node")+".")
	}
	if c := trueCondition(u.Status.Conditions, v1alpha1.ConditionSucceeded); c != nil {
		add(succeeded, c.LastTransitionTime, " has succeeded: "+literal(c.Message))
	}
	if c := trueCondition(u.Status.Conditions, v1alpha1.ConditionFailed); c != nil && u.Status.Refused() {
		add(refused, c.LastTransitionTime, " was refused: "+literal(c.Message))
	} else if halt := u.Status.HaltedBy; c != nil && halt.Phase != v1alpha1.NodeRolledBack {
		// A node that went back has had its own event, which says all that this one would.
		add(halted, c.LastTransitionTime, " has halted: "+literal(c.Message))
		last := &events[len(events)-1]
		last.Node = halt.Node
		*last = last.about(halt.Cause, halt.NextTryAt)
	}
	if at := u.Status.CanaryPassedAt; at != nil {
		add(paused, *at, " is paused, because its canary has passed. To continue, run `kubectl monok8s upgrade resume`.")
	}
	return events
}

func nodeEvents(p *v1alpha1.OSUpgradeProgress) []Event {
	restore := rollout.RestoreOf(p)
	event := Event{Upgrade: p.Labels[v1alpha1.UpgradeLabel], Version: p.Spec.Image.Version, Node: p.Spec.NodeName, RestoredTo: restore.To.UTC()}
	switch phase := p.Status.Phase; {
	case p.Status.Since == nil:
		return nil
	case phase == v1alpha1.NodeRolledBack:
		event.Event = wentBack
		event.Text = fmt.Sprintf("Node %s went back from %s to its old image: %s", literal(event.Node), literal(event.Version), literal(p.Status.Message))
	case restore.HasHappened() && (phase.Done() || phase.IsFailure()):
		event.Event = restored
		event.Text = fmt.Sprintf("Node %s has restored its datastore: %s", literal(event.Node), literal(p.Status.Message))
	default:
		return nil
	}
	event.ID, event.Time = newID(p, event.Event, int64(p.Status.Attempt)), p.Status.Since.UTC().Truncate(time.Second)
	return []Event{event.about(p.Status.Cause, p.Status.NextTryAt)}
}

// policyEvents gives each stall one event, whichever reasons it goes through.
func policyEvents(p *v1alpha1.OSUpgradePolicy) (events []Event) {
	add := func(kind string, at metav1.Time, sentence string) {
		events = append(events, Event{Text: "Policy " + literal(p.Name) + sentence, ID: newID(p, kind, at.Unix()), Event: kind, Version: p.Status.Version, Time: at.UTC()})
	}
	if at := p.Status.RecoveredAt; at != nil {
		add(recovered, *at, " is no longer stalled.")
	}
	if c := trueCondition(p.Status.Conditions, v1alpha1.ConditionStalled); c != nil {
		add(stalled, c.LastTransitionTime, " is stalled: "+literal(c.Message))
	}
	return events
}

func trueCondition(conditions []metav1.Condition, name string) *metav1.Condition {
	if !meta.IsStatusConditionTrue(conditions, name) {
		return nil
	}
	return meta.FindStatusCondition(conditions, name)
}

// newID returns the ID of an event. The occurrence argument is a timestamp or an attempt number. It distinguishes events of the same kind
// on the same object.
func newID(o client.Object, kind string, occurrence int64) string {
	sum := sha256.Sum256(fmt.Appendln(nil, o.GetUID(), kind, occurrence))
	return fmt.Sprintf("%x", sum[:8])
}

// markup replaces the characters that are unsafe inside a Markdown code span. A backtick would end the span, and Slack or Mattermost would
// interpret the other characters even inside it. The zero-width space after "@" keeps the text from mentioning (notifying) a user.
var markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'", "@", "@\u200b")

// literal wraps text from the cluster in a Markdown code span, so that a chat program cannot interpret the text as formatting, a link or a
// mention. It also redacts recognizable secrets, and shortens long text.
func literal(s string) string {
	// This limit ensures that an outbox of maxPending events fits in a ConfigMap, even if every character has to be escaped.
	const maxLength = 380
	return "`" + markup.Replace(text.Clip(text.Line(text.HideSecrets(s)), maxLength)) + "`"
}
