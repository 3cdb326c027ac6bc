package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// drainPoll is how often a node's pods are looked at. They are not watched, to keep the controller small.
const drainPoll = time.Second

// admit starts a staged node's disruption, if every rule allows it.
func (m *member) admit() {
	if m.Waits[m.name] = m.obstacle(); m.Waits[m.name] != "" {
		m.set(v1alpha1.NodeStaged, "")
		return
	}
	// The slot is the node's from here, even if it cannot be used yet, so that the order is kept.
	m.unavailable[m.name] = "is being upgraded"
	if ControlPlane(m.node) {
		m.controlPlaneDown[m.name] = true
	}
	workload, known := m.workload()
	switch {
	case !known:
	case workload.Obstacle != "":
		m.awaitEvictable(workload.Obstacle)
	case m.node.Spec.Unschedulable: // someone else's cordon, which stays theirs
		m.NeedsFresh = true
		m.beginDrain(workload)
	default:
		m.NeedsFresh = true
		m.write(m.node, cordoned(m.node, m.upgrade.Name))
	}
}

// obstacle says why the node's disruption may not start, or is "".
func (m *member) obstacle() string {
	switch {
	case m.hold != "":
		return m.hold
	case !Ready(m.node):
		return skipAdvice(m.name)
	case m.others[m.name] != "":
		return fmt.Sprintf("node %s is busy with osupgradeprogress/%s", m.name, m.others[m.name])
	case !ControlPlane(m.node) && m.holdWorkers != "":
		return m.holdWorkers
	}
	if why := m.crowded(); why != "" {
		return why
	}
	if len(m.earlier) > 0 && (ControlPlane(m.node) || len(m.unavailable)+len(m.earlier) >= m.budget) {
		return fmt.Sprintf("node %s goes first, and is still staging", m.earlier[0])
	}
	return ""
}

// crowded says why the other nodes leave no room for this one to be unavailable, or is "".
func (m *member) crowded() string {
	if ControlPlane(m.node) {
		for _, other := range slices.Sorted(maps.Keys(m.controlPlaneDown)) {
			if other != m.name && !Ready(m.Nodes[other]) && cmp.Or(m.unavailable[other], notReady) == notReady {
				return "control-plane " + skipAdvice(other)
			} else if other != m.name {
				return fmt.Sprintf("control-plane nodes go one at a time, and %s %s", other, m.unavailable[other])
			}
		}
	}
	others := len(m.unavailable)
	if m.unavailable[m.name] != "" {
		others--
	}
	if others < m.budget {
		return ""
	}
	// A node that is NotReady is the one to name, as only a person can free its slot.
	var first, down string
	for name, why := range m.unavailable {
		if why == notReady {
			down = min(cmp.Or(down, name), name)
		} else if name != m.name {
			first = min(cmp.Or(first, name), name)
		}
	}
	if down != "" {
		return fmt.Sprintf("maxUnavailable is %d, and %s", m.budget, skipAdvice(down))
	}
	return fmt.Sprintf("maxUnavailable is %d, and node %s %s", m.budget, first, m.unavailable[first])
}

// workload returns the pods to move, or asks for them.
func (m *member) workload() (Workload, bool) {
	if m.upgrade.Spec.Drain.Skip || len(m.Nodes) == 1 { // with one node they have nowhere to go
		return Workload{}, true
	}
	workload, known := m.Workloads[m.name]
	if !known {
		m.NeedsPods = append(m.NeedsPods, m.name)
	}
	return workload, known
}

// awaitEvictable gives a pod that may not be evicted as long to go as a drain would have.
func (m *member) awaitEvictable(obstacle string) {
	status := m.status(v1alpha1.NodeStaged, "cannot be drained: "+obstacle)
	if m.progress.Status.Message == "" {
		status.Since = m.now()
	}
	if m.expired(status.Since.Time, m.drainTimeout()) {
		status = m.status(v1alpha1.NodeFailed, status.Message)
	}
	m.put(status)
	m.again(m.Now.Add(5 * drainPoll))
}

func (m *member) beginDrain(workload Workload) {
	status := m.status(v1alpha1.NodeDraining, "")
	for _, pod := range workload.Pods {
		status.Draining = append(status.Draining, pod.UID)
	}
	status.Draining = slices.Sorted(slices.Values(status.Draining))
	m.put(status)
}

// drain empties a cordoned node, then orders its reboot. If the reasons for
// admitting it no longer hold, it hands the node back instead.
func (m *member) drain() {
	p, phase := m.progress, m.phase()
	going := !m.halted && m.node.Spec.Unschedulable && Ready(m.node) && p.CurrentState() == v1alpha1.AgentStaged &&
		(phase == v1alpha1.NodeStaged || phase == v1alpha1.NodeDraining)
	if !going || m.crowded() != "" {
		if !m.letGo() {
			m.set(v1alpha1.NodeStaged, "")
		}
		return
	}
	workload, known := m.workload()
	if !known {
		return
	}
	if phase == v1alpha1.NodeStaged {
		m.beginDrain(workload)
		return
	}

	pods := slices.DeleteFunc(slices.Clone(workload.Pods), func(pod Pod) bool { return cameBack(pod, p.Status.Draining) })
	if len(pods) == 0 && workload.Obstacle == "" {
		m.order()
		return
	}
	status := m.status(v1alpha1.NodeDraining, cmp.Or(workload.Obstacle, describe(pods)))
	if m.expired(status.Since.Time, m.drainTimeout()) {
		m.set(v1alpha1.NodeFailed, fmt.Sprintf("not drained within %s: %s", m.drainTimeout(), status.Message))
		return
	}
	m.put(status)
	m.Evictions = append(m.Evictions, slices.DeleteFunc(pods, func(pod Pod) bool { return pod.Terminating })...)
	m.again(m.Now.Add(drainPoll))
}

// cameBack reports whether a pod arrived in spite of the cordon, and so would again.
func cameBack(pod Pod, draining []types.UID) bool {
	return !slices.Contains(draining, pod.UID) && pod.IgnoresCordon
}

func describe(pods []Pod) string {
	if len(pods) == 0 {
		return ""
	}
	pod := pods[max(slices.IndexFunc(pods, func(pod Pod) bool { return pod.Refusal != "" }), 0)]
	message := fmt.Sprintf("waiting for pod %s to stop", pod.NamespacedName)
	if pod.Refusal != "" {
		message = fmt.Sprintf("pod %s cannot be evicted: %s", pod.NamespacedName, pod.Refusal)
	}
	if len(pods) > 1 {
		message += fmt.Sprintf(" (%d pods left)", len(pods))
	}
	return message
}

// order tells the agent to reboot. The finalizer keeps the order in sight until it has an outcome.
func (m *member) order() {
	ordered := withFinalizer(m.progress)
	ordered.Spec.Step = v1alpha1.StepReboot
	ordered.Spec.Order = &v1alpha1.RebootOrder{
		At:          metav1.Time{Time: m.Now},
		BootID:      m.node.Status.NodeInfo.BootID,
		FromVersion: m.versions[m.name],
	}
	m.NeedsFresh = true
	m.write(m.progress, ordered)
}
