package simulation

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// app describes the pods on a simulated machine. Several of its fields inject faults. The new image is to blame only for the fault that
// `allergic` injects; the other faults happen on any image.
type app struct {
	// daemon is set if the machine has a pod that a drain does not evict, like a DaemonSet's pod.
	// allergic is set if that pod fails on the new image. The pod recovers when the simulation stops injecting faults.
	daemon, allergic bool
	// brokenBefore adds a pod that is never ready, even before the upgrade.
	// homeless makes the replacement for the evicted pods unschedulable until this machine's node is uncordoned.
	brokenBefore, homeless bool
	// revision counts the redeployments of the daemon pod, and extra counts the replicas that scaling up has added. A redeployed or added pod
	// never becomes ready.
	revision, extra int
	// seenVersion is the OS version that the machine was running when its kubelet last updated the Node's status.
	seenVersion string
}

func (s *sim) sick(m *machine) bool { return m.allergic && s.faulty && m.seenVersion == newVersion }

func (s *sim) list(query gate.Query) []gate.Pod { return s.lists()[query] }

func (s *sim) podsToDrain(node string) rollout.Workload {
	m := s.machines[node]
	pods := slices.Clone(m.pods)
	if m.bare {
		pods = append(pods, rollout.Pod{NamespacedName: types.NamespacedName{Name: "bare"}, UID: "bare", Ready: true, Stays: true, Refusal: "its budget allows nothing"})
	}
	return rollout.Workload{Pods: pods}
}

func (*sim) wanted(v1alpha1.PodOwner) int32 { return 0 }

// lease returns a new value each time, as if the kubelet had just renewed its Lease.
func (s *sim) lease(string) string { return s.id() }

func (*sim) startTestPod(rollout.TestPod) rollout.TestPodState {
	return rollout.TestPodState{Exists: true, Succeeded: true}
}

func (s *sim) startJob(upgrade string, job rollout.Job) {
	s.checkJob(s.Upgrades[upgrade], job)
	s.Jobs[job.Name] = rollout.JobState{Exists: true}
	s.machines[job.Progress.Spec.NodeName].jobs[jobKey(job.Progress, job.CronJob)] = job.Name
}

// lists returns the simulated pods for every query that a gate could make.
func (s *sim) lists() gate.Lists {
	lists := gate.Lists{}
	for name, node := range s.Nodes {
		m, here, owner := s.machines[name], gate.Query{Node: name}, gate.Query{Owner: types.UID(name)}
		lists[here] = nil
		if m.daemon {
			key := fmt.Sprint("daemon", m.revision)
			lists[here] = append(lists[here], gate.Pod{Name: key, Key: key, Node: name, Container: node.Status.NodeInfo.BootID, Ready: m.revision == 0 && !s.sick(m)})
		}
		if m.brokenBefore {
			lists[here] = append(lists[here], gate.Pod{Name: "broken", Key: "broken", Node: name})
		}
		for _, pod := range m.pods {
			lists[here] = append(lists[here], gate.Pod{Name: pod.Name, Key: pod.Name, UID: pod.UID, Node: name, Replicas: owner, Ready: true})
		}
		replica := gate.Pod{Name: "replica", Node: name, Ready: true}
		if m.homeless && len(m.pods) == 0 && node.Spec.Unschedulable {
			replica = gate.Pod{Name: "replica", Unschedulable: true}
		}
		lists[owner] = append(slices.Repeat([]gate.Pod{{Name: "extra", Node: name}}, m.extra), replica)
	}
	return lists
}

func (s *sim) runJobs() {
	for _, name := range slices.Sorted(maps.Keys(s.Jobs)) {
		if job := s.Jobs[name]; !job.Complete && !job.Failed && (!s.faulty || s.chance(2)) {
			job.Failed = s.fault(8)
			job.Complete = !job.Failed
			s.Jobs[name] = job
		}
	}
}

func jobKey(p progress, cronJob string) string { return fmt.Sprint(p.Name, p.Spec.Attempt, cronJob) }

func (s *sim) job(p progress, cronJob string) rollout.JobState {
	return s.Jobs[s.machines[p.Spec.NodeName].jobs[jobKey(p, cronJob)]]
}

func (s *sim) checkJob(u upgrade, job rollout.Job) {
	p, name := job.Progress, job.Progress.Spec.NodeName
	s.seen[job.CronJob] = true
	s.require(!s.job(p, job.CronJob).Exists && p.Spec.GoBack == nil, "rule 10: a Job too many for %s", name)
	if job.CronJob == "before" {
		s.checkTurn(u, name)
	}
}

// checkGoBack checks the decision to send a node back to its old image. A node on trial may go back only if the simulation has injected a
// fault. A node that is not on trial may go back only if all of these hold:
//   - The image has broken the node's daemon pod, or the node's "after" Job has failed.
//   - The upgrade's spec allows a node to be sent back.
//   - Going back does not change the minor version of a control-plane node.
func (s *sim) checkGoBack(u upgrade, p progress) {
	name := p.Spec.NodeName
	m := s.machines[name]
	if p.CurrentState() == v1alpha1.AgentTrial {
		// In this simulation, a node on trial may be NotReady, or lose its agent, for any length of time, so any injected fault is accepted as a
		// reason. The simulation in trial_test.go checks more strictly when such a node may go back.
		s.require(s.hadFaults, "rule 9: %s is sent back from its trial with no fault", name)
		return
	}
	s.require((m.allergic && m.daemon && !u.Spec.Gate.Skip) || s.job(p, "after").Failed, "rule 9: %s is sent back from a good image", name)
	s.require(u.Spec.Gate.OnFailure != v1alpha1.GateHalt && u.Spec.Action == "", "rule 9: %s may not be sent back", name)
	s.require(!m.quorum || m.previous == m.version, "rule 9: control-plane node %s is sent back a minor version", name)
}

// checkGate checks that a node which is reported as succeeded has really met the conditions of its gate.
func (s *sim) checkGate(u upgrade, p progress) {
	name := p.Spec.NodeName
	m, gate := s.machines[name], p.Status.Gate
	watched := gate != nil && slices.ContainsFunc(gate.Pods, func(e v1alpha1.ExpectedPod) bool { return e.Key == fmt.Sprint("daemon", m.revision) })
	s.require(!watched || !s.sick(m), "rule 9: %s passed its gate with a pod that the image breaks", name)
	s.require(u.Spec.AfterNode == "" || s.job(p, "after").Complete, "rule 10: %s passed its gate without its Job", name)
	s.seen["passed on a retry"] = s.seen["passed on a retry"] || p.Spec.Step == ""
}
