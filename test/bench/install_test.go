//go:build bench

// Package bench measures the plugin beside its peers, in one run. See "make bench".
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

// TestMain also serves as the idle Go server that the health listener is compared with.
func TestMain(m *testing.M) {
	if address := os.Getenv("IDLE_SERVER"); address != "" {
		log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
	_ = os.Setenv("PATH", filepath.Join(Root(), "bin")+":"+os.Getenv("PATH"))
	Patience = 5 * time.Minute // a process is killed after six times this, and the largest rollout needs more than ten minutes
	Main(m)
}

// contender is one way to do a job.
type contender struct {
	name string
	run  func()
}

// race runs the contenders in turn, once to warm up and then for some rounds, and reports each one's median.
// Each run follows a call of prepare, which is not timed.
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

			// Helm goes last, since it takes the objects over.
			race(b, 3, func(int) {}, contender{"helm-upgrade", run("helm upgrade --install --take-ownership --force-conflicts same " + chart)})
			l.Run("helm", "uninstall", "same").Want(0)
			l.Kubectl("wait", "--for=delete", "--timeout=2m", "namespace/mono-system").Want(0)
		})
	}
}

// BenchmarkThinLink runs each command once, over 2,000 bytes a second in each direction.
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
			if c.rate == 0 { // kubectl keeps its cache by address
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
	// A kubelet checks its containers once a second. Without a varying pause, the runs would synchronize with that check and bias the result.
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
