//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func number(b *testing.B, s string) float64 {
	return Must(strconv.ParseFloat(strings.TrimSpace(s), 64))(b)
}

// BenchmarkDelta measures the cost of upgrading between the images that hack/bench-images builds. The byte counts cover both directions,
// and include HTTP overhead.
func BenchmarkDelta(b *testing.B) {
	var away atomic.Bool
	images, c := os.Getenv("IMAGES"), newStagingCluster(b)
	s := newShelf(b, func(files http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if away.Load() {
				panic(http.ErrAbortHandler)
			}
			files.ServeHTTP(w, r)
		})
	})
	file := func(name string) string { return filepath.Join(images, name+".img") }
	run := func(name string, measure func(*testing.B)) {
		b.Run(name, func(b *testing.B) { measure(b); b.ReportMetric(0, "ns/op") })
	}
	changes, plain := []string{"library", "kernel", "kubernetes"}, map[string]float64{}
	for _, name := range changes {
		run("pack-"+name, func(b *testing.B) {
			seconds, peak := s.addPatched(b, name, file(name), file("base"))
			b.ReportMetric(seconds, "s")
			b.ReportMetric(peak, "peak-MiB")
		})
		plain[name] = number(b, sh(b, s.dir, "zstd -3 -c "+file(name)+" | wc -c"))
	}
	// cost stages the image named `to` on a new machine that runs the image file `from`. The result `percent` is the bytes transferred, as a
	// percentage of the size of the zstd-compressed image. The result `peak` is the agent's peak memory in MiB. Before staging starts,
	// `choose` may edit the image's catalog entry, for example to remove its patches, and `prepare` may modify the file that holds the
	// machine's running slot.
	var machines int
	cost := func(b *testing.B, from, to string, choose func(v1alpha1.Image) v1alpha1.Image, prepare func(slot string)) (percent, peak float64) {
		machines++
		m, link := newMachine(b, c, fmt.Sprint("machine-", machines), from, "1G"), NewLink(b, s.address, 0, 0)
		prepare(filepath.Join(m.root, "a"))
		m.stage(choose(s.image(b, to, link)), func() {})
		sh(b, m.root, "cmp b "+file(to)+"; rm a b")
		return 100 * float64(link.Bytes.Load()) / plain[to], memory(b, m.agent, "VmHWM")
	}
	untouched := func(string) {}

	// casync returns how many bytes the casync tool would download: its index, plus the chunks that the old image lacks. HTTP overhead is
	// not included.
	casync := func(b *testing.B, from, to string) float64 {
		return number(b, sh(b, b.TempDir(), fmt.Sprintf(`bytes() { find . -name '*.cacnk' -printf '%%s\n' | awk '{n += $1} END {print n + 0}'; }
			[ -z "%s" ] || casync make --store=store old.caibx %[1]s >/dev/null
			before=$(bytes); casync make --store=store new.caibx %s >/dev/null; echo $(($(bytes) - before + $(stat -c %%s new.caibx)))`, from, to)))
	}
	for _, name := range changes {
		run(name, func(b *testing.B) {
			patched, peak := cost(b, file("base"), name, asListed, untouched)
			chunked, _ := cost(b, file("base"), name, withoutPatches, untouched)
			b.ReportMetric(patched*plain[name]/100e6, "MB")
			b.ReportMetric(patched, "%-patch")
			b.ReportMetric(chunked, "%-chunks")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(100*xdelta3(b, file("base"), file(name))/plain[name], "%-xdelta3")
			b.ReportMetric(100*casync(b, file("base"), file(name))/plain[name], "%-casync")
		})
		run("worn-"+name, func(b *testing.B) {
			wear := func(slot string) { overwriteBlocks(b, slot, 0.01) }
			patched, _ := cost(b, file("base"), name, asListed, wear)
			chunked, _ := cost(b, file("base"), name, withoutPatches, wear)
			b.ReportMetric(patched, "%-patch")
			b.ReportMetric(chunked, "%-chunks")
		})
		run("thin-"+name, func(b *testing.B) {
			for way, choose := range map[string]func(v1alpha1.Image) v1alpha1.Image{"patch": asListed, "chunks": withoutPatches} {
				m, link := newMachine(b, c, "thin-"+name+"-"+way, file("base"), "1G"), NewLink(b, s.address, 100*time.Millisecond, 10e6/8)
				b.ReportMetric(m.stage(choose(s.image(b, name, link)), func() {}), "s-"+way)
			}
		})
	}
	run("unrelated", func(b *testing.B) {
		percent, _ := cost(b, "", "library", asListed, untouched)
		b.ReportMetric(percent, "%-patch")
		b.ReportMetric(100*casync(b, "", file("library"))/plain["library"], "%-casync")
	})

	for _, test := range []struct {
		name, from, to string
		rate           int
	}{{"cuts", "", "library", 100e6 / 8}, {"cuts-in-a-patch", file("base"), "kubernetes", 10e6 / 8}} {
		run(test.name, func(b *testing.B) {
			percent, _ := cost(b, test.from, test.to, asListed, untouched)
			calm := percent / 100 * plain[test.to]
			random, points := rand.New(rand.NewPCG(1, 0)), make([]float64, 20)
			for i := range points {
				points[i] = 0.95 * calm * random.Float64()
			}
			slices.Sort(points)
			m, link := newMachine(b, c, test.name, test.from, "1G"), NewLink(b, s.address, 0, test.rate)
			var atLastCut int64
			m.stage(s.image(b, test.to, link), func() {
				// At least this many bytes must pass between two cuts of the link, so that the agent has resumed its download before the
				// next cut.
				const headway = 200e3
				if len(points) == 0 || float64(link.Bytes.Load()) < max(points[0], float64(atLastCut)+headway) {
					return
				}
				if points = points[1:]; len(points)%2 == 0 {
					m.kill()
					link.Cut()
					m.start()
				} else {
					away.Store(true)
					link.Cut()
					time.Sleep(1500 * time.Millisecond)
					away.Store(false)
				}
				atLastCut = link.Bytes.Load()
			})
			sh(b, m.root, "cmp b "+file(test.to))
			b.ReportMetric(float64(20-len(points)), "cuts")
			b.ReportMetric(100*(float64(link.Bytes.Load())/calm-1), "%-more")
		})
	}

	var alone float64
	for _, site := range []struct{ nodes, maxUnavailable int }{{1, 1}, {3, 1}, {3, 3}} {
		run(fmt.Sprintf("nodes=%d,maxUnavailable=%d", site.nodes, site.maxUnavailable), func(b *testing.B) {
			link := NewLink(b, s.address, 0, 0)
			var machines []*machine
			for i := range site.nodes {
				machines = append(machines, newMachine(b, c, fmt.Sprintf("site-%d-%d-%d", site.nodes, site.maxUnavailable, i), file("base"), "1G"))
			}
			rollOut(b, s.catalog(b, "library", link), site.maxUnavailable, machines)
			if site.nodes == 1 {
				alone = float64(link.Bytes.Load())
			}
			b.ReportMetric(float64(link.Bytes.Load())/alone, "x-one-node")
		})
	}

	run("10GiB", func(b *testing.B) {
		// Build two 10 GiB images, each from 20 parts of 512 MiB. Each part is the start of the base image, shifted by a different number of
		// bytes, so that no two parts share a chunk. The new image differs only in its first part, which comes from the image with the newer
		// Kubernetes.
		sh(b, s.dir, fmt.Sprintf(`parts() { for i in $(seq 19); do head -c $i /dev/zero; head -c $((512*1024*1024 - i)) %[1]s; done; }
			{ head -c 512M %[1]s; parts; } >large-old; { head -c 512M %[2]s; parts; } >large`, file("base"), file("kubernetes")))
		s.addPatched(b, "large", filepath.Join(s.dir, "large"), filepath.Join(s.dir, "large-old"))
		sh(b, s.dir, "rm large")
		m := newMachine(b, c, "large", "", "10G")
		sh(b, s.dir, "mv large-old "+m.root+"/a")
		b.ReportMetric(m.stage(s.image(b, "large", NewLink(b, s.address, 0, 0)), func() {}), "s")
		b.ReportMetric(memory(b, m.agent, "VmHWM"), "peak-MiB")
	})
}
