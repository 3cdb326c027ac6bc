package simulation

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file simulates the workloads of a site, together with their controllers, the Kubernetes scheduler and the kubelets.

// service is a simulated workload: a Deployment, a StatefulSet or a DaemonSet. It is not a Kubernetes Service.
type service struct {
	name, kind string
	replicas   int
	// minAvailable is the number of ready pods that the service's PodDisruptionBudget requires.
	minAvailable int
	// home is the only board that the service can run on, or nil if it can run on any board.
	home *board
	// needs is another service without which this service crashes, or nil.
	needs     *service
	startTime time.Duration
	// shortSince is when the service last had all its replicas ready.
	shortSince time.Time
}

// simPod holds the real state of a pod, and the state that its kubelet last reported.
type simPod struct {
	of    *service
	name  string
	board *board
	// started is when the pod's container last started. backoff is when the container will be started again after a crash.
	created, started, backoff time.Time
	restarts                  int32
	// crashedByImage is set once the image has crashed the pod in this boot. cannotStart is set if the runtime cannot start the pod.
	crashedByImage, cannotStart bool
	terminating, refused        bool

	ready, crashing bool
}

func (s *site) addPod(of *service, b *board) {
	s.pods = append(s.pods, &simPod{of: of, name: of.name + "-" + s.id(), board: b, created: s.Now})
}

func (s *site) readyPods(of *service) (n int) {
	for _, pod := range s.pods {
		if pod.of == of && pod.ready && !pod.terminating {
			n++
		}
	}
	return n
}

// restartPods restarts the pods of a board that has just booted.
func (s *site) restartPods(b *board) {
	for _, pod := range s.pods {
		if pod.board == b {
			pod.started, pod.backoff, pod.crashedByImage, pod.cannotStart, pod.ready = time.Time{}, time.Time{}, false, false, false
			pod.restarts++
		}
	}
}

func (s *site) runPods() {
	s.pods = slices.DeleteFunc(s.pods, func(pod *simPod) bool {
		vanished := pod.of == s.daemon && s.suffers(pod.board, daemonVanishes)
		return vanished || (pod.terminating && s.kubeletRuns(pod.board))
	})
	for _, b := range s.boards {
		if !s.suffers(b, daemonVanishes) && !slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.of == s.daemon && pod.board == b }) {
			s.addPod(s.daemon, b)
		}
	}
	for _, of := range s.services {
		s.replicate(of)
	}
	for _, pod := range s.pods {
		if pod.board == nil {
			s.schedule(pod)
		}
		switch {
		case pod.board == nil:
		case s.kubeletRuns(pod.board):
			s.runPod(pod)
		case !component.NodeReady(s.Nodes[pod.board.name]):
			pod.ready = false
		}
	}
	for _, of := range s.services {
		if s.readyPods(of) >= of.replicas {
			of.shortSince = s.Now
		}
	}
}

// replicate creates a service's missing pods. A ReplicaSet replaces a pod as soon as the pod is evicted. A StatefulSet waits until the old
// pod is gone.
func (s *site) replicate(of *service) {
	count := 0
	for _, pod := range s.pods {
		if pod.of == of && (!pod.terminating || of.kind == gate.KindStatefulSet) {
			count++
		}
	}
	for ; count < of.replicas; count++ {
		s.addPod(of, nil)
	}
}

func (s *site) schedule(pod *simPod) {
	fitting := slices.DeleteFunc(slices.Clone(s.boards), func(b *board) bool {
		return s.Nodes[b.name].Spec.Unschedulable || !component.NodeReady(s.Nodes[b.name]) || (pod.of.home != nil && pod.of.home != b)
	})
	if len(fitting) > 0 {
		pod.board = fitting[s.rand.IntN(len(fitting))]
	}
}

func (s *site) runPod(pod *simPod) {
	if pod.started.IsZero() || (!pod.backoff.IsZero() && !s.Now.Before(pod.backoff)) {
		if !pod.started.IsZero() {
			pod.restarts++
		}
		pod.started, pod.backoff, pod.cannotStart = s.Now, time.Time{}, s.suffers(pod.board, newPodsFail)
	}
	os := pod.board.running
	isVictim := pod.of == os.victim
	age := s.Now.Sub(pod.started)
	crashes := isVictim && os.flaw == podsCrash && age >= os.onset
	if pod.backoff.IsZero() && (crashes || (pod.of.needs != nil && s.readyPods(pod.of.needs) == 0)) {
		pod.backoff, pod.crashedByImage = s.Now.Add(time.Duration(1+s.rand.IntN(3))*tick), pod.crashedByImage || crashes
	}
	pod.crashing = pod.cannotStart || !pod.backoff.IsZero()
	pod.ready = !pod.crashing && age >= pod.of.startTime && (!isVictim || os.flaw != podsHang)
}

// evict evicts a pod, unless that would leave fewer than minAvailable ready pods. Like the API server, it refuses to evict even an
// unready pod while the service has too few ready pods.
func (s *site) evict(evicted rollout.Pod) {
	for _, pod := range s.pods {
		if pod.name != string(evicted.UID) {
			continue
		}
		left := s.readyPods(pod.of)
		if pod.ready {
			left--
		}
		pod.refused = left < pod.of.minAvailable
		pod.terminating = !pod.refused
	}
}

func (of *service) owner() v1alpha1.PodOwner {
	return v1alpha1.PodOwner{Kind: of.kind, Name: of.name, UID: types.UID(of.name)}
}

// list returns the pods that match a gate's query, as the API server would.
func (s *site) list(query gate.Query) (pods []gate.Pod) {
	for _, b := range s.boards {
		if b.name == query.Node {
			dead := s.suffers(b, agentDies)
			pods = append(pods, gate.Pod{Name: "agent", Node: b.name, Agent: true, Ready: !dead && component.NodeReady(s.Nodes[b.name]), Crashing: dead})
		}
	}
	for _, pod := range s.pods {
		listed := gate.Pod{
			Name: pod.name, UID: types.UID(pod.name), Key: pod.name, Created: pod.created, Workload: pod.of.name, Owner: pod.of.owner(), Pinned: pod.of.home != nil,
			Ready: pod.ready, Crashing: pod.crashing, Restarts: pod.restarts, Unschedulable: pod.board == nil,
		}
		if pod.board != nil {
			listed.Node = pod.board.name
		}
		if pod.restarts > 0 && !pod.crashing {
			listed.Restarted, listed.RanBriefly = pod.started, pod.crashedByImage && cmp.Or(pod.board.running, &image{}).onset < time.Minute
		}
		if pod.of == s.daemon {
			listed.Key = pod.of.name
		} else {
			listed.Replicas.Owner = listed.Owner.UID
		}
		if !pod.terminating && ((query.Node != "" && listed.Node == query.Node) || (query.Node == "" && listed.Replicas == query)) {
			pods = append(pods, listed)
		}
	}
	return pods
}

func (s *site) podsToDrain(node string) (workload rollout.Workload) {
	for _, pod := range s.pods {
		if pod.of == s.daemon || pod.board == nil || pod.board.name != node {
			continue
		}
		drained := rollout.Pod{UID: types.UID(pod.name), Ready: pod.ready, Terminating: pod.terminating, Pinned: pod.of.home != nil}
		if drained.Name = pod.name; pod.refused {
			drained.Refusal = "its budget"
		}
		workload.Pods = append(workload.Pods, drained)
	}
	return workload
}

func (s *site) runTestPods() {
	for name, state := range s.TestPods {
		if b := s.testPodBoards[name]; s.kubeletRuns(b) && !s.suffers(b, newPodsFail) {
			state.Succeeded = true
			s.TestPods[name] = state
		}
	}
}

func (s *site) startTestPod(pod rollout.TestPod) rollout.TestPodState {
	s.testPodBoards[pod.Name] = s.board(pod.Progress.Spec.NodeName)
	return rollout.TestPodState{Exists: true, Created: s.Now}
}

func (s *site) startJob(_ string, job rollout.Job) {
	s.Jobs[job.Name] = rollout.JobState{Exists: true, Complete: true}
}

func (s *site) wanted(owner v1alpha1.PodOwner) int32 {
	for _, of := range s.services {
		if types.UID(of.name) == owner.UID {
			return int32(of.replicas)
		}
	}
	return 1
}

// startPods gives every workload its pods, as if they had been running for an hour.
func (s *site) startPods() {
	s.runPods()
	since := s.Now.Add(-time.Hour)
	for _, pod := range s.pods {
		pod.created, pod.started, pod.backoff, pod.ready, pod.crashing = since, since, time.Time{}, true, false
	}
}
