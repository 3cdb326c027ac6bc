package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// history is one year of a vendor's releases. The field `releases` is sorted oldest first, so that the test can tell which version is newer
// by its index, without the version comparison that is under test.
type history struct {
	releases []string
	bad      map[string]bool
	// catalogs holds the catalog of each day.
	catalogs []*catalog.Parsed
}

// newHistory generates a release about every three weeks, and every fifth release starts a new minor version. Some releases fail to boot,
// and some are withdrawn, but neither happens to the last release of a minor version. Occasionally the channel points to the previous
// release for a day.
func newHistory(t *testing.T, random *rand.Rand) *history {
	h := &history{releases: []string{"v1.30.4"}, bad: map[string]bool{}}
	listed := []string{"v1.30.4"}
	for d := range 365 {
		n := len(h.releases)
		if d%23 == 5 && n < 16 {
			version := fmt.Sprintf("v1.%d.%d", 31+(n-1)/5, (n-1)%5)
			h.releases, listed, h.bad[version] = append(h.releases, version), append(listed, version), n%5 != 0 && random.IntN(3) == 0
		}
		last := len(listed) - 1
		if last%5 != 0 && listed[last] == h.releases[last] && random.IntN(25) == 0 {
			listed[last] += "!"
		}
		stable := h.releases[last]
		if last > 0 && d < 330 && random.IntN(20) == 0 {
			stable = h.releases[last-1]
		}
		h.catalogs = append(h.catalogs, published(t, d+1, stable, listed...))
	}
	return h
}

func TestAHundredSitesFollowAYearOfReleases(t *testing.T) {
	const step, keptUpgrades = 12 * time.Hour, 10
	var fallbacks, replacements int
	for seed := range uint64(simulatedSites) {
		random := rand.New(rand.NewPCG(seed, 2))
		h := newHistory(t, rand.New(rand.NewPCG(seed%10, 3)))
		spec := v1alpha1.OSUpgradePolicySpec{Version: catalog.Stable, Interval: &metav1.Duration{Duration: step / 2}, Delay: &metav1.Duration{Duration: time.Duration(random.IntN(5)) * day}}
		s := newFollower(t, seed, spec, slices.Repeat(h.releases[:1], 1+random.IntN(3))...)
		tried := map[string]int{}
		for version, bad := range h.bad {
			if bad {
				s.imageOf(version).flaw = doesNotBoot
			}
		}
		s.withStaleReads()
		s.onBoot = append(s.onBoot, func(b *board, old, armed *image) {
			node, from, to := b.name, old.version, armed.version
			switch {
			case slices.Index(h.releases, to) <= slices.Index(h.releases, from):
				t.Fatalf("seed %d: %s goes from %s back to %s", seed, node, from, to)
			case h.bad[to] && tried[node+to] == v1alpha1.MaxBoots:
				t.Fatalf("seed %d: %s boots %s, which has failed on it three times", seed, node, to)
			case h.bad[to]:
				fallbacks++
			}
			tried[node+to]++
		})

		var outageEnds int
		for tick := range 2 * (365 + 20) {
			today, calm := min(tick/2, 364), tick >= 2*365
			served := h.catalogs[today]
			switch chance := random.IntN(200); {
			case calm:
			case chance < 2:
				outageEnds = tick + random.IntN(12)
			case chance < 6: // a cache or an attacker serves an old copy
				served = h.catalogs[random.IntN(today+1)]
			case chance < 12: // the controller restarts
				s.restartController()
			case chance < 14:
				s.clockError += time.Duration(random.IntN(200)-100) * day
			case chance < 15:
				s.replace(s.boards[0], "node-0", h.releases[0])
				maps.DeleteFunc(tried, func(key string, _ int) bool { return strings.HasPrefix(key, "node-0") })
				replacements++
			}
			if tick < outageEnds {
				served = nil
			}
			s.serve = func() (*catalog.Parsed, error) { return served, nil }
			s.wait(step, step)
			if len(s.Upgrades) > keptUpgrades {
				t.Fatalf("seed %d: %d upgrades are kept", seed, len(s.Upgrades))
			}
		}
		last := h.releases[len(h.releases)-1]
		s.is(fmt.Sprint(slices.Repeat([]string{last}, len(s.Nodes)), " Ready/UpToDate"))
	}
	if fallbacks <= simulatedSites || replacements <= simulatedSites {
		t.Fatalf("got %d boots of a bad image and %d replaced nodes, want more than %d of each", fallbacks, replacements, simulatedSites)
	}
}
