package simulation

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// site is a cluster whose boards and workloads behave as real ones do. It runs policies and rollouts. To make something happen in it, call
// at or append to everyTick. To judge it, append to onWrite, onBoot or onFallback.
type site struct {
	*cluster

	// tick is how much time each step takes. If it is 0, boards reboot in no time.
	tick     time.Duration
	boards   []*board
	services []*service
	// daemon is the DaemonSet that runs on every board.
	daemon      *service
	pods        []*simPod
	trimmedPods map[string]trimmedPod
	// images holds the images that are known to exist, by checksum.
	images map[string]*image
	// testPodBoards maps the name of each test pod to the board that it runs on.
	testPodBoards map[string]*board

	// outages counts, by kind, the outages that are going on.
	outages map[outage]int
	// downloads counts the images that boards have fetched.
	downloads int
	// hasRealBackoff makes a crashing container wait as long as under a real kubelet, and not for at most 30 seconds.
	hasRealBackoff bool

	// events holds what is going to happen, the earliest first.
	events []event
	// everyTick is called in each step, after the boards and the pods have moved and before the controller does.
	everyTick []func()
	// onBoot is called when a board has come up. The image that it tried is nil unless its bootloader was armed.
	onBoot []func(b *board, from, tried *image)
	// onFallback is called when an agent reboots its board because the trial has expired.
	onFallback []func(*board)

	// controllerBackAt is when the controller's current outage ends. controllerSeenAt is when the controller last ran.
	controllerBackAt, controllerSeenAt time.Time
}

type outage string

const (
	link     outage = "link"
	registry outage = "registry"
	// quota is full, so that no pod can be created.
	quota outage = "quota"
)

type event struct {
	at   time.Time
	play func()
}

func newSite(seed uint64, tick time.Duration) *site {
	s := &site{tick: tick, images: map[string]*image{}, outages: map[outage]int{}, trimmedPods: map[string]trimmedPod{}, testPodBoards: map[string]*board{}, daemon: &service{name: "cni", kind: gate.KindDaemonSet}}
	s.cluster = newCluster(seed, 1, s)
	s.Build, s.controllerSeenAt = "build", s.Now
	return s
}

// withStaleReads makes the controller's cache lag in some reconciles.
func (s *site) withStaleReads() {
	s.lags = func() bool { return s.chance(5) }
	s.everyTick = append(s.everyTick, s.remember)
}

// at makes something happen once the given time has come.
func (s *site) at(when time.Time, play func()) {
	i := sort.Search(len(s.events), func(i int) bool { return s.events[i].at.After(when) })
	s.events = slices.Insert(s.events, i, event{when, play})
}

// during makes a change now, and undoes it after a time.
func (s *site) during(d time.Duration, change func(by int)) {
	change(1)
	s.at(s.Now.Add(d), func() { change(-1) })
}

// step lets some time pass, and reports whether nothing was left to do at its end.
func (s *site) step(d time.Duration) (settled bool) {
	s.Now = s.Now.Add(d)
	before := s.serial
	for len(s.events) > 0 && !s.events[0].at.After(s.Now) {
		due := s.events[0]
		s.events = s.events[1:]
		due.play()
	}
	for _, b := range s.boards {
		s.runBoard(b)
	}
	s.runPods()
	s.runTestPods()
	for _, play := range s.everyTick {
		play()
	}
	return !s.controllerIsAway() && s.control() && s.serial == before
}

// controllerIsAway reports whether the controller is down. In a cluster of one node, the controller runs on that node. So it is down while
// that node is down, or if that node has been unable to start pods ever since it booted.
func (s *site) controllerIsAway() bool {
	if only := s.boards[0]; len(s.boards) == 1 && (only.running == nil || (s.suffers(only, newPodsFail) && only.running.onset == 0)) {
		s.stopController(3 * s.tick)
	}
	return s.Now.Before(s.controllerBackAt)
}

func (s *site) stopController(d time.Duration) {
	s.controllerBackAt = s.Now.Add(d)
	s.restartController()
}

// control does the controller's work of one step, and reports whether the controller has nothing more to write.
func (s *site) control() (settled bool) {
	for pass := 0; pass < 12 && !settled; pass++ {
		settled = true
		for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
			settled = s.reconcilePolicy(name) && settled
		}
		for _, name := range s.Due() {
			settled = s.reconcile(name) && settled
		}
	}
	s.controllerSeenAt = s.Now
	return settled
}

// board returns nil if there is no such board.
func (s *site) board(name string) *board {
	if i := slices.IndexFunc(s.boards, func(b *board) bool { return b.name == name }); i >= 0 {
		return s.boards[i]
	}
	return nil
}

func (s *site) versions() (versions []string) {
	for _, b := range s.boards {
		versions = append(versions, b.version())
	}
	return versions
}

// published returns a catalog that lists the given versions, and whose stable channel points to the version `stable`. A "!" at the end of a
// version marks that version as withdrawn.
func published(t *testing.T, serial int, stable string, versions ...string) *catalog.Parsed {
	content := fmt.Sprintf("serial: %d\nstable: %s\nimages:\n", serial, stable)
	for _, version := range versions {
		version, withdrawn := strings.CutSuffix(version, "!")
		content += fmt.Sprintf("- {version: %s, url: 'https://os.example/%[1]s', checksum: '%s', withdrawn: %t}\n", version, testenv.Checksum([]byte(version)), withdrawn)
	}
	return testenv.Must(catalog.Parse(content))(t)
}
