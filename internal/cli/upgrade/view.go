package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// View is the state of an upgrade, prepared for display to the user. Scripts rely on its JSON form.
type View struct {
	Name    string                `json:"name"`
	Action  v1alpha1.Action       `json:"action"`
	Drill   bool                  `json:"drill,omitempty"`
	Version string                `json:"version"`
	Phase   v1alpha1.UpgradePhase `json:"phase"`
	Message string                `json:"message"`
	// Cause says whose fault a halt was. NextTryAt is when the upgrade's policy will try again, if it will.
	Cause     v1alpha1.Cause `json:"cause,omitempty"`
	NextTryAt time.Time      `json:"nextTryAt,omitzero"`
	Total     int            `json:"total"`
	Succeeded int            `json:"succeeded"`
	Skipped   int            `json:"skipped"`
	Failed    int            `json:"failed"`
	// SecondsLeft estimates the time until the rollout ends, from its pace so far. It is 0 if there is no estimate.
	SecondsLeft int `json:"secondsLeft,omitempty"`
	// Nodes lists the failed and rolled-back nodes first, then the nodes that are under way, then the rest.
	Nodes []NodeView `json:"nodes"`
	// Outage says why the view may be out of date.
	Outage string `json:"outage,omitempty"`
	// Joined lists the nodes that the upgrade would select now, but did not select when it started. They take no part in the upgrade. The
	// list is empty for a rollback, a drill, or an upgrade that has ended.
	Joined []string `json:"joined,omitempty"`

	// CreatedAt is when the upgrade was queued, StartedAt when it left the queue, and StoppedAt when it ended or halted.
	CreatedAt time.Time `json:"createdAt"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	StoppedAt time.Time `json:"stoppedAt,omitzero"`
	// Next lists what the user can do. It is empty unless the upgrade has failed, or is paused after its canary nodes.
	Next []Advice `json:"next,omitempty"`

	// CanaryPassed is set while the upgrade is paused because its canary nodes have passed.
	CanaryPassed bool `json:"canaryPassed,omitempty"`

	// NoController is set if no controller holds the leader lease. Only Client.View sets this field; Client.Follow does not.
	NoController bool `json:"-"`
	// Unread is set by Client.View if the controller's lease could not be read.
	Unread error `json:"-"`
	// Started is set once the upgrade has left the queue.
	Started bool `json:"-"`
}

// NodeView is the state of one node in an upgrade.
type NodeView struct {
	Name    string             `json:"name"`
	Phase   v1alpha1.NodePhase `json:"phase"`
	Version string             `json:"version"`
	Attempt int32              `json:"attempt"`
	// Message says what the node is waiting for, or what went wrong.
	Message string `json:"message,omitempty"`
	// Cause says whose fault the node's failure was.
	Cause      v1alpha1.Cause `json:"cause,omitempty"`
	Bytes      int64          `json:"bytes,omitempty"`
	TotalBytes int64          `json:"totalBytes,omitempty"`
	// Sources counts the bytes of the node's image by where they came from: the server, peers, or the node's own slots. BytesPerSecond and
	// SecondsLeft cover only the download from the server.
	Sources        v1alpha1.Sources `json:"sources,omitzero"`
	BytesPerSecond int64            `json:"bytesPerSecond,omitempty"`
	SecondsLeft    int64            `json:"secondsLeft,omitempty"`
	// Phases lists when the node entered each phase, since it was last retried.
	Phases []v1alpha1.PhaseTime `json:"phases,omitempty"`

	// chunked is set if the node's image has a chunk index, which lets the node fetch only the chunks that it lacks.
	chunked bool
}

// AtRest reports whether the upgrade has ended, has failed, or is paused after its canary nodes. In these states, the upgrade does
// nothing more unless a person acts.
func (v View) AtRest() bool {
	return v.Phase.Final() || v.Phase == v1alpha1.UpgradeFailed || v.CanaryPassed
}

// describe builds the view of an upgrade. To find out what each node is waiting for, it runs rollout.Decide, the same function that the
// controller runs. The controller therefore does not have to store the reason for each wait.
func describe(w rollout.World, name string) (View, error) {
	u := w.Upgrades[name]
	if u == nil {
		return View{}, fmt.Errorf("upgrade %s was deleted", name)
	}
	v := View{
		Name: name, Action: u.Spec.Action.OrDefault(), Drill: u.Spec.Drill, Version: cmp.Or(u.Status.Version, u.Spec.Version), Phase: u.Status.Phase, Message: u.Status.Message,
		Total: len(u.Status.Nodes), Nodes: []NodeView{}, Started: u.Status.StartedAt != nil,
	}
	if v.Phase == "" || (u.Status.Refused() && u.Status.ObservedGeneration != u.Generation) {
		v.Phase, v.Message = v1alpha1.UpgradeQueued, "the controller has not processed the upgrade yet"
	}
	waits, running := rollout.Decide(w, name).Waits, w.Running()
	var began time.Time
	for _, node := range u.Status.Nodes {
		row := NodeView{Name: node, Phase: v1alpha1.NodePending, Version: running[node].Version, Message: waits[node]}
		if running[node].Stale && running[node].Unknown() {
			// The agent has not reported since the node booted, so only the kubelet's version is known. That may differ from the OS
			// version, so show no version.
			row.Version = ""
		}
		if p := w.Progress[rollout.ProgressName(u, node)]; p != nil {
			row.fill(p)
			wasUpgraded := v.Phase.Final() && row.Phase == v1alpha1.NodeSucceeded && u.Status.Version != "" && !v.Drill
			if wasUpgraded && !running[node].Unknown() && !releases.SameVersion(row.Version, u.Status.Version) {
				row.Message = "the node no longer runs " + u.Status.Version
			}
			if order := p.Spec.Order; order != nil && (began.IsZero() || order.At.Time.Before(began)) {
				began = order.At.Time
			}
		} else if v.Phase.Final() {
			row.Phase, row.Message = "", "the node's OSUpgradeProgress was deleted, or was never created"
		}
		if row.Phase == v1alpha1.NodePending && !v.Phase.Final() {
			row.Message = cmp.Or(row.Message, "waiting for its turn")
		}
		switch {
		case row.Phase == v1alpha1.NodeSucceeded:
			v.Succeeded++
		case row.Phase == v1alpha1.NodeSkipped:
			v.Skipped++
		case row.Phase.IsFailure():
			v.Failed++
		}
		v.Nodes = append(v.Nodes, row)
	}
	if v.Phase.Final() { // use the stored counts, because an ended upgrade's progress objects may have been deleted
		v.Succeeded, v.Skipped, v.Failed = int(u.Status.Succeeded), int(u.Status.Skipped), int(u.Status.Failed)
	} else if v.Started {
		v.Joined = w.Joined(u)
	}
	// Right after a retry, skip or abort, the status still says Failed, because the controller has not processed the change yet. Show the
	// upgrade as Running, so that the user does not see an outdated failure.
	if v.Started && v.Phase == v1alpha1.UpgradeFailed && (u.Status.ObservedGeneration != u.Generation || v.Failed == 0) {
		v.Phase, v.Message = v1alpha1.UpgradeRunning, "the controller has not processed the latest change to the upgrade yet"
	}
	v.CanaryPassed = v.Phase == v1alpha1.UpgradePaused && rollout.CanaryPassed(u.Spec, u.Status)
	slices.SortStableFunc(v.Nodes, func(a, b NodeView) int { return cmp.Compare(urgency(a.Phase), urgency(b.Phase)) })
	if v.Phase == v1alpha1.UpgradeRunning && v.Succeeded > 0 && !began.IsZero() {
		v.SecondsLeft = max(int(w.Now.Sub(began).Seconds())*(v.Total-v.Succeeded-v.Skipped)/v.Succeeded, 0)
	}
	if halt := u.Status.HaltedBy; v.Phase == v1alpha1.UpgradeFailed {
		v.Cause, v.NextTryAt = halt.Cause, cmp.Or(halt.NextTryAt, &metav1.Time{}).UTC()
	}
	v.setTimes(u)
	v.Next = advise(w, u, v)
	return v, nil
}

func (v *View) setTimes(u *v1alpha1.OSUpgrade) {
	v.CreatedAt = u.CreationTimestamp.UTC()
	if v.Started {
		v.StartedAt = u.Status.StartedAt.UTC()
	}
	for _, name := range []string{v1alpha1.ConditionSucceeded, v1alpha1.ConditionStalled} {
		if c := meta.FindStatusCondition(u.Status.Conditions, name); c != nil && c.Status == metav1.ConditionTrue && v.AtRest() {
			v.StoppedAt = c.LastTransitionTime.UTC()
		}
	}
}

func (row *NodeView) fill(p *v1alpha1.OSUpgradeProgress) {
	row.Phase, row.Attempt, row.Phases, row.Cause = p.CurrentPhase(), p.Spec.Attempt, p.Status.Phases, p.Cause()
	if row.Phase == p.Status.Phase {
		row.Message = cmp.Or(row.Message, p.Status.Message)
	}
	if back := p.Spec.GoBack; back != nil && !row.Phase.IsFailure() && !row.Phase.Done() {
		row.Message = strings.TrimSuffix("going back to "+back.Version+": "+row.Message, ": ")
	}
	if agent := p.Status.Agent; row.Message == "" && row.Phase == v1alpha1.NodeStaging && p.CurrentState() == v1alpha1.AgentStaging {
		row.Message, row.Bytes, row.TotalBytes = agent.Message, agent.Bytes, agent.TotalBytes
		row.BytesPerSecond, row.SecondsLeft = agent.BytesPerSecond, agent.SecondsLeft
	}
	if p.CurrentState() != "" {
		row.Sources, row.chunked = p.Status.Agent.Sources, p.Spec.Image.Index != ""
	}
}

// Detail returns the node's message, followed by the progress of its download.
func (row *NodeView) Detail() string {
	parts := []string{row.Message}
	switch {
	case row.TotalBytes > 0:
		parts = append(parts, fmt.Sprintf("%d%% of %s", 100*row.Bytes/row.TotalBytes, text.Bytes(row.TotalBytes)))
	case row.Bytes > 0:
		parts = append(parts, text.Bytes(row.Bytes))
	}
	if row.BytesPerSecond > 0 {
		parts = append(parts, text.Bytes(row.BytesPerSecond)+"/s")
	}
	if row.SecondsLeft > 0 {
		parts = append(parts, "about "+duration.HumanDuration(time.Duration(row.SecondsLeft)*time.Second)+" left")
	}
	// A breakdown of the bytes by source is useful only if they could have come from somewhere other than the server: either the image is
	// chunked, or some bytes did come from elsewhere. Show the breakdown during the download, or when the node has no message to show.
	s := row.Sources
	if worthSaying := s != (v1alpha1.Sources{Server: s.Server}) || (row.chunked && s.Server > 0); worthSaying && (row.Bytes > 0 || row.Message == "") {
		parts = append(parts, text.Bytes(s.Server)+" from the server")
		if s.Peers > 0 {
			parts = append(parts, text.Bytes(s.Peers)+" from peers")
		}
		if local := s.IdleSlot + s.RunningSlot; local > 0 {
			parts = append(parts, text.Bytes(local)+" from the node's own slots")
		}
	}
	return strings.TrimPrefix(strings.Join(parts, ", "), ", ")
}

func urgency(phase v1alpha1.NodePhase) int {
	return slices.Index([]v1alpha1.NodePhase{
		v1alpha1.NodeFailed, v1alpha1.NodeRolledBack, v1alpha1.NodeVerifying, v1alpha1.NodeRebooting, v1alpha1.NodeDraining,
		v1alpha1.NodeStaged, v1alpha1.NodeStaging, v1alpha1.NodePending, v1alpha1.NodeSucceeded, v1alpha1.NodeSkipped, "",
	}, phase)
}
