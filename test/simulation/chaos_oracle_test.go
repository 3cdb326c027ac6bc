package simulation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// The functions in this file check the rollout's rules against the real state of the simulation. Each of the controller's writes is checked
// just before it is applied. The rules are numbered as in "What always holds" in docs/rollouts.md.

func (s *sim) checkWrite(name string, w rollout.Write) {
	u := s.Upgrades[name]
	switch o := w.New.(type) {
	case *corev1.Node:
		if o.Spec.Unschedulable {
			s.checkDisruption(u, o.Name)
		} else {
			s.checkUncordon(o.Name)
		}
	case progress:
		if w.Old != nil {
			s.checkProgress(u, w.Old.(progress), o)
		}
		s.require(w.Old != nil || !s.succeeded[o.Name] || u == nil || u.Status.Phase.Final() || rollout.ProgressName(u, o.Spec.NodeName) != o.Name,
			"the result of %s was forgotten", o.Spec.NodeName)
	case upgrade:
		if o.Status.Phase == v1alpha1.UpgradeSucceeded && u.Status.Phase != o.Status.Phase {
			s.checkSuccess(u)
		}
		if o.Status.StartedAt == nil || u.Status.StartedAt != nil {
			return
		}
		changesMinor := o.Spec.Action == "" && slices.ContainsFunc(o.Status.Nodes, func(name string) bool { return s.machines[name].version == oldVersion })
		s.require(s.hadFaults || o.Status.WorkersFirst != changesMinor, "rule 3: %s has the wrong kind of node go first", name)
		for _, other := range s.Upgrades {
			s.require(!other.Status.Underway(), "rule 8: %s started beside %s", name, other.Name)
			older := cmp.Or(other.CreationTimestamp.Compare(u.CreationTimestamp.Time), cmp.Compare(other.Name, name)) < 0
			s.require(!older || other.Status.Phase != v1alpha1.UpgradeQueued || other.Spec.Abort || other.DeletionTimestamp != nil,
				"rule 8: %s jumped the queue", name)
		}
	}
}

func (s *sim) checkProgress(u upgrade, old, p progress) {
	name := p.Spec.NodeName
	node, m := s.Nodes[name], s.machines[name]
	entered := func(phase v1alpha1.NodePhase) bool { return p.CurrentPhase() == phase && old.CurrentPhase() != phase }
	action, target := p.Request()
	switch {
	case p.Spec.Step != "" && old.Spec.Step == "" && s.fetched != nil && s.chunked && action == v1alpha1.ActionUpgrade:
		s.checkPeers(u, p)
	case p.Spec.GoBack != nil && old.Spec.GoBack == nil:
		s.checkGoBack(u, old)
	case entered(v1alpha1.NodeRolledBack) && p.Spec.GoBack != nil:
		s.seen["went back"] = true
		s.require(m.version == target || m.reimaged, "rule 9: %s is said to have gone back, and runs %s", name, m.version)
	case entered(v1alpha1.NodeFailed) && p.Status.Gate != nil && p.Status.Gate.Attempt == p.Spec.Attempt:
		s.seen["stayed"] = true
	case entered(v1alpha1.NodeDraining):
		if clear(m.evictions); m.adminCordon {
			s.checkDisruption(u, name)
		}
	case entered(v1alpha1.NodeSkipped) && p.Status.Reason == v1alpha1.ReasonUpToDate:
		s.require(m.version == target || node.Status.NodeInfo.BootID != m.bootID, "rule 5: %s is said to have the version, and runs %s", name, m.version)
	case entered(v1alpha1.NodeSucceeded):
		s.succeeded[p.Name] = true
		s.seen[string(action)] = true
		if u != nil && !u.Spec.Abort && u.DeletionTimestamp == nil && !slices.Contains(u.Spec.SkipNodes, name) && rollout.ProgressName(u, name) == p.Name {
			s.checkGate(u, old)
		}
		s.require(m.trial == nil || m.trial.progress != p.Name, "rule 5: %s succeeded on a slot that is not confirmed", name)
		s.require(p.Spec.GoBack == nil && (target == "" || m.version == target || m.reimaged), "rule 5: %s succeeded on %s", name, m.version)
		s.require(p.Spec.Step == "" || slices.ContainsFunc(s.past, func(w rollout.World) bool {
			seen := w.Nodes[name]
			return seen != nil && len(seen.Status.Conditions) > 0 && seen.Status.NodeInfo.BootID != p.Spec.Order.BootID
		}), "rule 5: %s succeeded, and was not seen Ready from a new boot", name)
	case p.Spec.Step == v1alpha1.StepReboot && old.Spec.Step != v1alpha1.StepReboot:
		s.require(node.Spec.Unschedulable, "rule 1: %s was told to reboot without a cordon", name)
		// A rollback knows the previous version of Kubernetes only if the OS is named after its own kubelet.
		isKnown := action == v1alpha1.ActionUpgrade || (action == v1alpha1.ActionRollback && m.ownKubelet)
		changesMinor := isKnown && m.version != target && node.Status.NodeInfo.BootID == m.bootID && !m.reimaged
		s.require(!m.quorum || !changesMinor || p.Spec.Trial == nil || p.Spec.GoBack != nil, "%s gets a trial at a point of no return", name)
		if leavesTrial(p) {
			// A node that is sent back from its trial is exempt from the remaining checks, because it would reboot at the trial's deadline even
			// without a drain.
			return
		}
		s.require(len(s.Nodes) == 1 || !m.bare, "rule 4: %s was told to reboot against the budget of a pod that stays", name)
		s.require(len(s.Nodes) == 1 || !slices.ContainsFunc(m.pods, func(pod rollout.Pod) bool { return m.evictions[pod.Name] == 0 }),
			"rule 4: %s was told to reboot with its pods on it", name)
		s.checkRoom(u, name)
	}
}

// checkSuccess checks that the nodes of a Succeeded upgrade run the target version. It ignores nodes that are deleted or in spec.skipNodes.
// It also ignores a node whose kubelet has not yet reported the current boot, because the controller cannot know about that boot.
func (s *sim) checkSuccess(u upgrade) {
	for _, name := range u.Status.Nodes {
		node, m := s.Nodes[name], s.machines[name]
		_, target := s.Progress[rollout.ProgressName(u, name)].Request()
		if node != nil && !slices.Contains(u.Spec.SkipNodes, name) && node.Status.NodeInfo.BootID == m.bootID {
			s.require(target == "" || m.version == target, "rule 5: %s succeeded, and %s runs %s", u.Name, name, m.version)
		}
	}
}

func leavesTrial(p progress) bool {
	return p.Spec.GoBack != nil && p.Status.Agent.State == v1alpha1.AgentTrial
}

func (s *sim) checkDisruption(u upgrade, name string) {
	for _, p := range s.Progress {
		if p.Spec.NodeName == name && leavesTrial(p) && !p.Finished() {
			return
		}
	}
	p := s.Progress[rollout.ProgressName(u, name)]
	s.require(u.Spec.BeforeNode == "" || p.Spec.GoBack != nil || s.job(p, "before").Complete, "rule 10: %s was disrupted without its Job", name)
	s.checkTurn(u, name)
}

func (s *sim) checkTurn(u upgrade, name string) {
	p := s.Progress[rollout.ProgressName(u, name)]
	s.require(p.CurrentState() == v1alpha1.AgentStaged, "rule 1: %s was disrupted before it was staged", name)
	if s.checkRoom(u, name); p.Spec.GoBack != nil {
		return
	}
	s.require(!u.Spec.Paused && !s.closed[u.Name] && !u.Spec.Abort && u.Status.Underway(), "rule 8: %s was disrupted while %s was held", name, u.Name)
	var gone int32
	for _, other := range u.Status.Nodes {
		p, m := s.Progress[rollout.ProgressName(u, other)], s.machines[other]
		if other != name && p != nil && (p.CurrentPhase() == v1alpha1.NodeSucceeded || (p.CurrentPhase().Active() && s.Nodes[other] != nil)) {
			gone++
		}
		if s.Nodes[other] != nil && m.quorum != s.machines[name].quorum && m.quorum != u.Status.WorkersFirst {
			needless := slices.Contains(u.Spec.SkipNodes, other) || m.version == newVersion
			s.require((p == nil && needless) || (p != nil && p.CurrentPhase().Done()), "rule 3: %s went before %s", name, other)
		}
	}
	s.require(u.Spec.Canary == 0 || gone < u.Spec.Canary, "rule 8: %s went beyond the canary", name)
}

// checkRoom checks that the named node may be taken out of service: maxUnavailable is not exceeded, no two control-plane nodes are out
// together, and no other node has failed. Failures of other nodes are allowed if the named node is going back to its previous image.
func (s *sim) checkRoom(u upgrade, name string) {
	unavailable := 1
	for _, other := range u.Status.Nodes {
		node, p := s.Nodes[other], s.Progress[rollout.ProgressName(u, other)]
		if node == nil || other == name {
			continue
		}
		failed := p != nil && (p.CurrentPhase().IsFailure() || (p.Spec.GoBack != nil && !p.CurrentPhase().Done()))
		s.require(!failed || s.Progress[rollout.ProgressName(u, name)].Spec.GoBack != nil, "rule 6: %s was disrupted after %s had failed", name, other)
		disrupted := (node.Spec.Unschedulable && !s.machines[other].adminCordon) || (p != nil && p.CurrentPhase().Active())
		if disrupted || (len(node.Status.Conditions) == 0 && !slices.Contains(u.Spec.SkipNodes, other)) {
			unavailable++
			s.require(!s.machines[other].quorum || !s.machines[name].quorum, "rule 3: control-plane nodes %s and %s are out together", name, other)
		}
	}
	s.require(unavailable <= u.Spec.MaxUnavailable.IntValue(), "rule 2: %s makes %d unavailable", name, unavailable)
}

func (s *sim) checkUncordon(name string) {
	s.require(!s.machines[name].adminCordon, "rule 7: an admin's cordon on %s was lifted", name)
	for _, p := range s.Progress {
		open := p.Spec.Step == v1alpha1.StepReboot && p.CurrentState() != v1alpha1.AgentBooted && p.CurrentState() != v1alpha1.AgentTrial && !p.CurrentPhase().IsFailure() && !p.CurrentPhase().Done()
		s.require(p.Spec.NodeName != name || !open, "rule 7: %s was uncordoned with a request open", name)
	}
}

func (s *sim) checkReboot(p progress) {
	s.require(s.Nodes[p.Spec.NodeName].Spec.Unschedulable, "rule 7: %s reboots without a cordon", p.Spec.NodeName)
}

func (s *sim) checkEnd(hadFaults bool) {
	for name, node := range s.Nodes {
		s.require(node.Spec.Unschedulable == s.machines[name].adminCordon, "rule 7: %s ends with the wrong cordon", name)
		want := newVersion
		if second := s.Upgrades["second"]; second != nil && second.Spec.Action == v1alpha1.ActionRollback && second.Status.Phase == v1alpha1.UpgradeSucceeded {
			want = oldVersion
		}
		s.require(hadFaults || s.machines[name].version == want, "with no fault, %s ends on %s", name, s.machines[name].version)
	}
	for name, u := range s.Upgrades {
		s.require(hadFaults || u.Status.Phase == v1alpha1.UpgradeSucceeded, "with no fault, %s did not succeed", name)
	}
	for name, p := range s.Progress {
		s.require(len(p.Finalizers) == 0, "%s keeps its finalizer", name)
	}
}

// checkPeers checks where a node is told to fetch its image, in a run with no faults. Only one node in each zone may download from the
// server, and each peer must be in the same zone and able to serve the image. With noPeers, the node must not take part in copying.
func (s *sim) checkPeers(u upgrade, p progress) {
	name, peers := p.Spec.NodeName, p.Spec.Download.Peers
	zone := func(node string) string { return s.Nodes[node].Labels[corev1.LabelTopologyZone] }
	if site := [2]string{u.Name, zone(name)}; u.Spec.NoPeers {
		s.require(len(peers) == 0 && p.Spec.Download.PeerToken == "", "%s takes part in copying, against noPeers", name)
	} else if len(peers) == 0 {
		s.require(!s.fetched[site], "%s goes to the server after another node of its zone", name)
		s.fetched[site] = true
	}
	for _, peer := range peers {
		s.seen["copied"] = true
		theirs := s.Progress[rollout.ProgressName(u, peer.NodeName)]
		s.require(zone(peer.NodeName) == zone(name) && !theirs.CurrentPhase().Active() && theirs.CurrentState() != "", "%s is sent to %s, which cannot serve it", name, peer.NodeName)
	}
}
