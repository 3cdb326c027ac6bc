package simulation

import (
	"os"
	"strconv"
	"sync"
	"testing"
)

// forEachSeed runs a simulation with each seed, or with the one in $SEED.
func forEachSeed(t *testing.T, simulate func(seed uint64) (violation string)) {
	forSeedsBelow(t, map[bool]int{true: 10_000, false: 500}[fullSimulation], simulate)
}

func forSeedsBelow(t *testing.T, seeds int, simulate func(seed uint64) (violation string)) {
	const shards = 8
	first, end := uint64(0), uint64(seeds)
	if seed, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64); err == nil {
		first, end = seed, seed+1
	}
	for shard := range uint64(shards) {
		t.Run(strconv.FormatUint(shard, 10), func(t *testing.T) {
			t.Parallel()
			for seed := first + shard; seed < end; seed += shards {
				if violation := simulate(seed); violation != "" {
					t.Fatalf("seed %d: %s", seed, violation)
				}
			}
		})
	}
}

func storeKeys[K comparable](into *sync.Map, set map[K]bool) {
	for key, member := range set {
		if member {
			into.Store(key, true)
		}
	}
}

// checkOutcomes fails if any of the outcomes was not reached by any run of the simulation.
func checkOutcomes(t *testing.T, seen *sync.Map, outcomes ...string) {
	for _, outcome := range outcomes {
		if _, ok := seen.Load(outcome); !ok && !t.Failed() {
			t.Errorf("no rollout had the outcome %q", outcome)
		}
	}
}
