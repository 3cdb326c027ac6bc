package simulation

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// life is a site that follows a channel with every default, and that nobody visits. It has a release each month, and ordinary trouble.
type life struct {
	*site
	lifeOracle

	// listed is the catalog, the oldest release first. stable is the version that its channel names.
	listed []*listing
	stable string
	// catalogSerial counts the catalogs so far. served and servedProblem are what the catalog's server answers.
	catalogSerial int
	served        *catalog.Parsed
	servedProblem error
	// troubles holds each outside fault so far.
	troubles []*trouble
	// busyUntil is when the site may next take long steps. quietSince is when anything but a check of the catalog last happened.
	busyUntil, quietSince time.Time
}

type listing struct {
	*image
	withdrawn, recalled bool
	// withdrawnAt is when the version was withdrawn.
	withdrawnAt time.Time
}

type trouble struct {
	name         string
	began, ended time.Time
	// of is the workload that the trouble is about, or nil.
	of *service
}

const month = 30 * day

// newCalmLife returns a site of the given size that runs the channel's only release, and has no workload but its DaemonSet.
func newCalmLife(seed uint64, boards int) *life {
	s := &life{site: newSite(seed, tick)}
	s.hasRealBackoff = true
	for i := range boards {
		s.addBoard("n"+strconv.Itoa(i), "v1.34.0")
	}
	s.Nodes["n0"].Labels["node-role.kubernetes.io/control-plane"] = "true"
	s.startPods()
	s.serve = func() (*catalog.Parsed, error) {
		if s.outages[link] > 0 {
			return nil, nil
		}
		return s.served, s.servedProblem
	}
	s.release(s.imageOf("v1.34.0"))
	s.follow("default", v1alpha1.OSUpgradePolicySpec{Version: catalog.Stable})
	s.watch()
	s.onWrite = append(s.onWrite, func(_ string, w rollout.Write) {
		if p, isPolicy := w.New.(*v1alpha1.OSUpgradePolicy); !isPolicy || p.Status.BlockedSince != nil {
			s.quietSince = s.Now
		}
	})
	return s
}

func newLife(seed uint64) *life {
	s := newCalmLife(seed, 1+int(seed%3))
	for i := range 1 + s.rand.IntN(3) {
		of := &service{name: "app" + strconv.Itoa(i), kind: gate.KindReplicaSet, replicas: 1 + s.rand.IntN(3), startTime: time.Duration(s.rand.IntN(4)) * tick, needsLink: s.chance(3)}
		if of.replicas == 1 && s.chance(2) {
			of.kind, of.home = gate.KindStatefulSet, s.anyBoard()
		}
		s.services = append(s.services, of)
	}
	s.startPods()
	template := &s.policy().Spec.Template
	template.MaxUnavailable = new(intstr.FromInt(1 + s.rand.IntN(2)))
	if s.chance(3) {
		template.Windows = nightly
	}
	if s.chance(2) {
		s.withStaleReads()
	}
	return s
}

var nightly = []v1alpha1.Window{{Start: "02:00", End: "05:00"}}

func (s *life) release(image *image) {
	s.listed, s.stable = append(s.listed, &listing{image: image}), image.version
	s.publish()
}

func (s *life) catalogText() string {
	content := fmt.Sprintf("serial: %d\nstable: %s\nimages:\n", s.catalogSerial, s.stable)
	for _, l := range s.listed {
		content += fmt.Sprintf("- {version: %s, url: 'https://os.example/%[1]s', checksum: '%s', withdrawn: %t, recalled: %t}\n", l.version, l.checksum, l.withdrawn, l.recalled)
	}
	return content
}

func (s *life) publish() {
	s.catalogSerial++
	s.served, s.servedProblem = catalog.Parse(s.catalogText())
}

// newImage returns the next release. One in four is bad, in a way that shows within a soak.
func (s *life) newImage() *image {
	image := s.imageOf("v1.34." + strconv.Itoa(len(s.listed)))
	if s.chance(4) {
		image.flaw, image.onset, image.panics = flaws[s.rand.IntN(len(flaws))], time.Duration(s.rand.IntN(9))*tick, s.chance(2)
		image.victim = append(slices.Clone(s.services), s.daemon)[s.rand.IntN(len(s.services)+1)]
	}
	return image
}

// between returns a duration whose logarithm is spread evenly, so that short and long ones are both common.
func (s *life) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), s.rand.Float64())).Truncate(time.Second)
}

// troubleKinds is the ordinary life of a site. Each function starts one trouble that lasts for d, and that may be about the service `of`.
var troubleKinds = []struct {
	name  string
	begin func(s *life, d time.Duration, of *service)
}{
	{"a short power cut", func(s *life, _ time.Duration, _ *service) { s.cutAllPower(2 * time.Second) }},
	{"a long power cut", func(s *life, d time.Duration, _ *service) { s.cutAllPower(d) }},
	{"a node that is off", func(s *life, d time.Duration, _ *service) { s.cutPower(s.anyBoard(), d) }},
	{"a link outage", func(s *life, d time.Duration, _ *service) { s.during(d, func(by int) { s.outages[link] += by }) }},
	{"a registry outage", func(s *life, d time.Duration, _ *service) { s.during(d, func(by int) { s.outages[registry] += by }) }},
	{"a full quota", func(s *life, d time.Duration, _ *service) { s.during(d, func(by int) { s.outages[quota] += by }) }},
	{"a broken app", func(s *life, d time.Duration, of *service) { s.during(d, func(by int) { of.broken += by }) }},
	{"a strict budget", func(s *life, d time.Duration, of *service) { s.during(d, func(by int) { of.strictBudgets += by }) }},
	{"a flaky app", func(s *life, d time.Duration, of *service) {
		// A workload exits at one rate at a time, so this trouble ends an earlier one.
		for _, t := range s.troubles[:len(s.troubles)-1] {
			if t.name == "a flaky app" && t.of == of && t.ended.After(s.Now) {
				t.ended = s.Now
			}
		}
		s.makeFlaky(of, s.between(30*time.Second, 20*time.Minute))
		s.at(s.Now.Add(d), func() { of.exitsAfter = 0 })
	}},
	{"scaling", func(s *life, _ time.Duration, of *service) {
		if of.kind == gate.KindReplicaSet {
			of.replicas = 1 + s.rand.IntN(4)
		}
	}},
	{"a redeployment", func(s *life, _ time.Duration, of *service) {
		if of != s.daemon {
			of.revision++
		}
	}},
	{"a step of the clock", func(s *life, d time.Duration, _ *service) {
		step := time.Duration(s.rand.IntN(49)-24) * time.Hour
		s.during(d, func(by int) { s.clockError += time.Duration(by) * step })
	}},
	{"a restart of the controller", func(s *life, _ time.Duration, _ *service) { s.stopController(s.between(tick, 2*time.Minute)) }},
	{"a replaced node", func(s *life, _ time.Duration, _ *service) {
		old := s.anyBoard()
		name, labels := old.name, s.Nodes[old.name].Labels
		if s.chance(2) {
			name = "n" + s.id()
		}
		s.noteReplacement(old)
		s.replace(old, name, "v1.34.0")
		s.Nodes[name].Labels = labels
	}},
}

func (s *site) makeFlaky(of *service, exitsAfter time.Duration) {
	of.exitsAfter = exitsAfter
	for _, pod := range s.pods {
		if pod.of == of {
			pod.exitsAt = s.Now.Add(time.Duration(s.rand.Float64() * float64(exitsAfter)))
		}
	}
}

func (s *life) anyBoard() *board { return s.boards[s.rand.IntN(len(s.boards))] }

func (s *site) cutAllPower(d time.Duration) {
	for _, b := range s.boards {
		s.cutPower(b, d)
	}
	s.stopController(d + time.Minute)
}

func (s *life) beginTrouble() {
	kind, d := troubleKinds[s.rand.IntN(len(troubleKinds))], s.between(time.Minute, 3*day)
	of := append(slices.Clone(s.services), s.daemon)[s.rand.IntN(len(s.services)+1)]
	s.troubles = append(s.troubles, &trouble{kind.name, s.Now, s.Now.Add(d), of})
	s.see(kind.name, true)
	kind.begin(s, d, of)
}

// scheduleTrouble fills the first half of a month with trouble. Most of it is aimed at the rollout, which would otherwise hardly meet any.
func (s *life) scheduleTrouble() {
	for range s.rand.IntN(3) {
		s.at(s.Now.Add(s.between(time.Minute, 10*day)), s.beginTrouble)
	}
	calmFrom := s.Now.Add(14 * day)
	s.onCordon = func() {
		if s.chance(4) && s.Now.Before(calmFrom) {
			s.at(s.Now.Add(s.between(tick, 6*time.Minute)), s.beginTrouble)
		}
	}
}

// pass lets time pass: in short steps while anything is going on, and in long ones while the site only waits.
func (s *life) pass(d time.Duration) {
	for steps, end := 0, s.Now.Add(d); s.Now.Before(end) && s.violation == ""; steps++ {
		s.require(steps < 6000, "the site does not come to rest")
		step := tick
		if s.Now.After(s.busyUntil) {
			step = s.longStep()
		}
		if len(s.events) > 0 && s.events[0].at.Sub(s.Now) <= step {
			step = max(s.events[0].at.Sub(s.Now), tick)
			s.busyUntil, s.quietSince = s.Now.Add(step+time.Minute), s.Now.Add(step)
		}
		settled := s.step(min(step, max(end.Sub(s.Now), tick)))
		if isAway := s.Now.Before(s.controllerBackAt); !isAway && (!settled || s.isInStep()) {
			s.busyUntil = s.Now.Add(tick)
		} else if !isAway {
			s.checkState()
		}
	}
}

func (s *life) isInStep() bool {
	for _, p := range s.Progress {
		if p.CurrentPhase().Active() || p.Status.Reason == v1alpha1.ReasonAwaitingPods {
			return true
		}
	}
	return slices.ContainsFunc(s.boards, (*board).unconfirmed)
}

// longStep grows while nothing happens, but never skips a boot, a retry or the start of a window.
func (s *life) longStep() time.Duration {
	step := 10 * time.Minute
	if s.unexplainedSince.IsZero() {
		step = min(max(step, 2*s.Now.Sub(s.quietSince)), 2*day)
	}
	until := func(d time.Duration) {
		if d > 0 {
			step = min(step, max(d, tick))
		}
	}
	for _, b := range s.boards {
		if b.running == nil {
			until(max(b.bootedAt.Sub(s.Now), tick))
		}
	}
	if u := s.Current(); u != nil && !u.Status.Phase.Final() {
		if next := u.Status.HaltedBy.NextTryAt; next != nil {
			until(next.Sub(s.wallClock()))
		}
		for _, window := range u.Spec.Windows {
			start, _ := time.Parse("15:04", window.Start)
			until((time.Duration(start.Hour())*time.Hour + day - s.wallClock().Sub(s.wallClock().Truncate(day))) % day)
		}
	}
	return step
}

func (s *site) condition() metav1.Condition {
	for _, c := range s.policy().Status.Conditions {
		if c.Status == metav1.ConditionTrue {
			return c
		}
	}
	return metav1.Condition{}
}

// liveAYear runs twelve months. The callback may schedule more events for each.
func (s *life) liveAYear(eachMonth func()) {
	for range 12 {
		s.scheduleTrouble()
		s.at(s.Now.Add(s.between(time.Hour, 2*day)), func() { s.release(s.newImage()) })
		eachMonth()
		if s.pass(month); s.violation != "" {
			return
		}
		s.checkCalm()
	}
}

// forEachYear runs the site-years of a test: $YEARS of them, or else a quick share. It logs how often each counted thing happened.
func forEachYear(t *testing.T, live func(*life), outcomes ...string) {
	years, err := strconv.Atoi(os.Getenv("YEARS"))
	if err != nil {
		years = quickYears
	}
	var seen sync.Map
	var mu sync.Mutex
	counts := map[string]int{}
	t.Cleanup(func() {
		t.Logf("in %d site-years: %v", years, counts)
		if fullSimulation && os.Getenv("SEED") == "" {
			checkOutcomes(t, &seen, outcomes...)
		}
	})
	forSeedsBelow(t, years, func(seed uint64) string {
		s := newLife(seed)
		live(s)
		storeKeys(&seen, s.seen)
		mu.Lock()
		defer mu.Unlock()
		for name, n := range s.counts {
			counts[name] += n
		}
		return s.describeViolation()
	})
}

func TestASiteThatIsLeftAloneEndsOnItsLastGoodRelease(t *testing.T) {
	outcomes := []string{"cause Image", "cause Site", "cause Unknown", "a retry succeeded", "a bad image used up its boots"}
	for _, kind := range troubleKinds {
		outcomes = append(outcomes, kind.name)
	}
	forEachYear(t, func(s *life) { s.liveAYear(func() {}) }, outcomes...)
}
