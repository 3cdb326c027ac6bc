//go:build bench

// Package bench compares the plugin with similar tools, which it measures in the same run. See "make bench".
package bench

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// TestMain runs the benchmarks. If IDLE_SERVER is set, it instead runs an HTTP server that does nothing, which BenchmarkHealth uses as a
// baseline for the latency of /healthz.
func TestMain(m *testing.M) {
	if address := os.Getenv("IDLE_SERVER"); address != "" {
		log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
	_ = os.Setenv("PATH", filepath.Join(Root(), "bin")+":"+os.Getenv("PATH"))
	// A benchmark fails if a rollout or a program takes longer than 6*WaitTimeout. The default WaitTimeout gives a limit of 10 minutes,
	// which is too short for the largest rollout. Raise the limit to 30 minutes.
	WaitTimeout = 5 * time.Minute
	Main(m)
}

// contender is one of the commands that the race function times and compares.
type contender struct {
	name string
	run  func()
}

// race runs the contenders in turn, for one warm-up round and then for the given number of timed rounds. It reports and returns each
// contender's median time in seconds. It calls prepare before each run, and does not time that call.
func race(b *testing.B, rounds int, prepare func(round int), contenders ...contender) map[string]float64 {
	times := map[string][]float64{}
	for round := range rounds + 1 {
		for _, c := range contenders {
			prepare(round)
			began := time.Now()
			if c.run(); round > 0 {
				times[c.name] = append(times[c.name], time.Since(began).Seconds())
			}
		}
	}
	medians := map[string]float64{}
	for name, seconds := range times {
		medians[name] = median(seconds)
		b.ReportMetric(medians[name], "s/"+name)
	}
	b.ReportMetric(0, "ns/op")
	return medians
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkInstall(b *testing.B) {
	for _, roundTrip := range []time.Duration{0, 100 * time.Millisecond} {
		b.Run(fmt.Sprint("rtt=", roundTrip), func(b *testing.B) {
			l := NewLive(b)
			l.Plugin("install", "--image", l.Image).Want(0)
			chart := b.TempDir()
			manifest := filepath.Join(chart, "templates", "all.yaml")
			Check(b, os.Mkdir(filepath.Dir(manifest), 0o755))
			Check(b, os.WriteFile(manifest, []byte(l.Plugin("render", "--image", l.Image).Want(0)), 0o600))
			Check(b, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: same, version: 1.0.0}"), 0o600))

			config := string(Must(os.ReadFile(os.Getenv("KUBECONFIG")))(b))
			link := NewLink(b, Gateway+":6443", roundTrip, 0)
			far := l.With("KUBECONFIG=" + File(b, strings.Replace(config, Gateway+":6443", link.Address, 1)))
			run := func(line string) func() {
				return func() { far.Run(strings.Fields(line)[0], strings.Fields(line)[1:]...).Want(0) }
			}
			const asUs = " --server-side --field-manager=kubectl-monok8s -f "
			medians := race(b, 7, func(int) {},
				contender{"one-get", run("kubectl get --raw /version")},
				contender{"diff", run("kubectl monok8s diff")},
				contender{"kubectl-diff", run("kubectl diff" + asUs + manifest)},
				contender{"install", run("kubectl monok8s install --wait=false")},
				contender{"kubectl-apply", run("kubectl apply" + asUs + manifest)},
			)
			b.ReportMetric(medians["diff"]/medians["kubectl-diff"], "diff/kubectl")
			b.ReportMetric(medians["install"]/medians["kubectl-apply"], "install/kubectl")

			// Helm runs last, because it takes ownership of the objects that the other tools use.
			race(b, 3, func(int) {}, contender{"helm-upgrade", run("helm upgrade --install --take-ownership --force-conflicts same " + chart)})
			l.Run("helm", "uninstall", "same").Want(0)
			l.Kubectl("wait", "--for=delete", "--timeout=2m", "namespace/mono-system").Want(0)
		})
	}
}

// BenchmarkThinLink times "diff", "install --wait=false" and "install" once each, over a link that carries 2,000 bytes per second in each
// direction. For comparison, it also measures "kubectl diff" with no rate limit.
func BenchmarkThinLink(b *testing.B) {
	l := NewLive(b)
	l.Plugin("install", "--image", l.Image).Want(0)
	manifest := File(b, l.Plugin("render", "--image", l.Image).Want(0))
	config := string(Must(os.ReadFile(os.Getenv("KUBECONFIG")))(b))
	for _, c := range []struct {
		name, line string
		rate       int
	}{
		{"diff", "monok8s diff", 2000},
		{"install", "monok8s install --wait=false", 2000},
		{"install-and-wait", "monok8s install", 2000},
		{"kubectl-diff-unthrottled", "diff --server-side --field-manager=kubectl-monok8s -f " + manifest, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			link := NewLink(b, Gateway+":6443", 100*time.Millisecond, c.rate)
			far := Shell{T: b}.With("HOME="+b.TempDir(), "KUBECONFIG="+File(b, strings.Replace(config, Gateway+":6443", link.Address, 1)))
			if c.rate == 0 {
				// Run "kubectl diff" once to warm its discovery cache. The cache is keyed by server address, and each link has a new
				// address.
				far.Run("kubectl", strings.Fields(c.line)...).Want(0)
			}
			link.Bytes.Store(0)
			link.Connections.Store(0)
			began := time.Now()
			far.Run("kubectl", strings.Fields(c.line)...).Want(0)
			for unit, value := range (figures{"s": time.Since(began).Seconds(), "connections": float64(link.Connections.Load()), "kB": float64(link.Bytes.Load()) / 1000, "ns/op": 0}) {
				b.ReportMetric(value, unit)
			}
		})
	}
}

func BenchmarkSSH(b *testing.B) {
	l := NewLive(b)
	key := l.KeyPair("bench")
	l.Plugin("install", "sshd", "--image", l.Image, "--sshd-node=node-1", "--authorized-keys", key+".pub").Want(0)
	// A kubelet checks its containers once a second. Pause for a different time in each round, so that the runs do not synchronize with that
	// check and bias the result.
	medians := race(b, 15, func(round int) { time.Sleep(time.Second * time.Duration(round) / 15) },
		contender{"standing", func() { l.Plugin("ssh", "node-1", "-i", key, "--", "hostname").Want(0, "node-1") }},
		contender{"temporary", func() { l.Plugin("ssh", "node-1", "--temporary", "--", "hostname").Want(0, "node-1") }},
		contender{"kubectl-debug", func() {
			l.Kubectl("debug", "node/node-1", "--attach", "--profile=sysadmin", "--image=localhost/busybox:test", "--", "hostname").Want(0)
		}},
	)
	b.ReportMetric(medians["standing"]/medians["kubectl-debug"], "standing/debug")
	b.ReportMetric(medians["temporary"]/medians["kubectl-debug"], "temporary/debug")
}
