package simulation

import (
	"slices"
	"strconv"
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

	// revision counts the service's redeployments, each of which has another container image.
	revision int
	// needsLink makes the service crash while the site's link is down. While broken is above 0, it crashes anyway.
	needsLink bool
	broken    int
	// exitsAfter, if set, is about how long each of the service's containers runs, on any image.
	exitsAfter time.Duration
	// While strictBudgets is above 0, no ready pod may be evicted.
	strictBudgets int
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

	revision int
	// exitsAt is when a flaky container will exit. pause is the kubelet's last back-off.
	exitsAt time.Time
	pause   time.Duration
	// lastRun is the container's last run, and endedByReboot says what ended it.
	lastRun       [2]time.Time
	endedByReboot bool
	readyChanged  time.Time
	cannotPull    bool
}

func (s *site) addPod(of *service, b *board) {
	s.pods = append(s.pods, &simPod{of: of, name: of.name + "-" + s.id(), board: b, created: s.Now, revision: of.revision})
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
			if pod.backoff.IsZero() {
				pod.lastRun, pod.endedByReboot = [2]time.Time{pod.started, s.Now}, true
			}
			pod.started, pod.backoff, pod.crashedByImage, pod.cannotStart, pod.pause = time.Time{}, time.Time{}, false, false, 0
			pod.setReady(false, s.Now)
			pod.restarts++
		}
	}
}

func (s *site) fitsDaemon(b *board) bool { return !b.lacksLabel && !s.suffers(b, daemonVanishes) }

func (s *site) runPods() {
	s.pods = slices.DeleteFunc(s.pods, func(pod *simPod) bool {
		vanished := pod.of == s.daemon && !s.fitsDaemon(pod.board)
		return vanished || (pod.terminating && (pod.board == nil || s.kubeletRuns(pod.board)))
	})
	for _, b := range s.boards {
		if s.fitsDaemon(b) && !slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.of == s.daemon && pod.board == b }) {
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
			pod.setReady(false, s.Now)
			// Kubernetes evicts the pods of a node that has been away for five minutes.
			pod.terminating = pod.terminating || (pod.of != s.daemon && s.Now.Sub(pod.board.lastHeartbeat) > 5*time.Minute && s.hasRealBackoff)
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
		if pod.of != of {
			continue
		}
		pod.terminating = pod.terminating || pod.revision != of.revision || count >= of.replicas
		if !pod.terminating || of.kind == gate.KindStatefulSet {
			count++
		}
	}
	for ; count < of.replicas && s.outages[quota] == 0; count++ {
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
	of, b := pod.of, pod.board
	containerImage := string(of.uid(pod.revision))
	if pod.cannotPull = !b.pulled[containerImage] && s.outages[link]+s.outages[registry] > 0; pod.cannotPull {
		return
	}
	b.pulled[containerImage] = true
	if pod.started.IsZero() {
		s.startContainer(pod, s.Now)
	}
	// After a long step, a flaky container may have exited and started again several times.
	for isFlaky, isCaughtUp := of.exitsAfter > 0, false; !isCaughtUp; {
		switch {
		case isFlaky && pod.backoff.IsZero() && !pod.exitsAt.After(s.Now):
			pod.setReady(true, pod.started)
			s.endContainer(pod, pod.exitsAt)
		case !pod.backoff.IsZero() && !s.Now.Before(pod.backoff):
			pod.restarts++
			s.startContainer(pod, map[bool]time.Time{true: pod.backoff, false: s.Now}[isFlaky])
		default:
			isCaughtUp = true
		}
	}
	isVictim, age := of == b.running.victim, s.Now.Sub(pod.started)
	crashes := isVictim && b.running.flaw == podsCrash && age >= b.running.onset
	lacksWhatItNeeds := (of.needs != nil && s.readyPods(of.needs) == 0) || (of.needsLink && s.outages[link] > 0)
	if pod.backoff.IsZero() && (crashes || lacksWhatItNeeds || of.broken > 0) {
		s.endContainer(pod, s.Now)
		pod.crashedByImage = pod.crashedByImage || crashes
	}
	pod.crashing = pod.cannotStart || !pod.backoff.IsZero()
	pod.setReady(!pod.crashing && age >= of.startTime && (!isVictim || b.running.flaw != podsHang), s.Now)
}

func (s *site) startContainer(pod *simPod, at time.Time) {
	pod.started, pod.backoff, pod.cannotStart = at, time.Time{}, s.suffers(pod.board, newPodsFail)
	pod.exitsAt = at.Add(time.Duration(float64(pod.of.exitsAfter) * (0.75 + s.rand.Float64()/2)))
}

func (s *site) endContainer(pod *simPod, at time.Time) {
	switch {
	case !s.hasRealBackoff:
		pod.pause = time.Duration(1+s.rand.IntN(3)) * tick
	case at.Sub(pod.started) > 10*time.Minute:
		pod.pause = tick
	default:
		pod.pause = min(max(2*pod.pause, tick), 5*time.Minute)
	}
	pod.lastRun, pod.endedByReboot, pod.backoff = [2]time.Time{pod.started, at}, false, at.Add(pod.pause)
	pod.setReady(false, at)
}

func (pod *simPod) setReady(ready bool, at time.Time) {
	if pod.ready != ready {
		pod.ready, pod.readyChanged = ready, at
	}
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
		pod.refused = left < pod.of.minAvailable || (pod.ready && pod.of.strictBudgets > 0)
		pod.terminating = !pod.refused
	}
}

func (of *service) uid(revision int) types.UID {
	return types.UID(of.name + "-" + strconv.Itoa(revision))
}

func (s *site) runTestPods() {
	for name, state := range s.TestPods {
		if b := s.testPodBoards[name]; state.Exists && b != nil && s.kubeletRuns(b) && !s.suffers(b, newPodsFail) {
			state.Succeeded = true
			s.TestPods[name] = state
		}
	}
}

func (s *site) startTestPod(pod rollout.TestPod) rollout.TestPodState {
	if s.outages[quota] > 0 {
		return rollout.TestPodState{Problem: "exceeded quota"}
	}
	s.testPodBoards[pod.Name] = s.board(pod.Progress.Spec.NodeName)
	return rollout.TestPodState{Exists: true, Created: s.Now}
}

func (s *site) startJob(_ string, job rollout.Job) {
	s.Jobs[job.Name] = rollout.JobState{Exists: true, Complete: true}
}

func (s *site) wanted(owner v1alpha1.PodOwner) int32 {
	for _, of := range s.services {
		if of.uid(of.revision) == owner.UID {
			return int32(of.replicas)
		}
	}
	if owner.Kind == gate.KindDaemonSet && owner.UID != "" {
		return 1
	}
	return 0
}

// startPods gives every workload its pods, as if they had been running for an hour.
func (s *site) startPods() {
	s.runPods()
	since := s.Now.Add(-time.Hour)
	for _, pod := range s.pods {
		pod.created, pod.started, pod.backoff, pod.ready, pod.crashing = since, since, time.Time{}, true, false
		pod.lastRun, pod.pause = [2]time.Time{}, 0
	}
}
