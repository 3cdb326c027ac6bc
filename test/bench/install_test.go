//go:build bench

// Package bench measures the plugin beside its peers, in one run. See "make bench".
package bench

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("PATH", filepath.Join(Root(), "bin")+":"+os.Getenv("PATH"))
	Main(m)
}

// contender is one way to do a job.
type contender struct {
	name string
	run  func()
}

// race runs the contenders in turn, once to warm up and then for some rounds, and reports each one's median.
// Each run follows a pause of up to pause, spread evenly over the rounds.
func race(b *testing.B, rounds int, pause time.Duration, contenders ...contender) map[string]float64 {
	times := map[string][]float64{}
	for round := range rounds + 1 {
		for _, c := range contenders {
			time.Sleep(pause * time.Duration(round) / time.Duration(rounds))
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
			far := l.With("KUBECONFIG=" + File(b, strings.Replace(config, Gateway+":6443", relay(b, Gateway+":6443", roundTrip), 1)))
			run := func(line string) func() {
				return func() { far.Run(strings.Fields(line)[0], strings.Fields(line)[1:]...).Want(0) }
			}
			const asUs = " --server-side --field-manager=kubectl-monok8s -f "
			medians := race(b, 7, 0,
				contender{"one-get", run("kubectl get --raw /version")},
				contender{"diff", run("kubectl monok8s diff")},
				contender{"kubectl-diff", run("kubectl diff" + asUs + manifest)},
				contender{"install", run("kubectl monok8s install --wait=false")},
				contender{"kubectl-apply", run("kubectl apply" + asUs + manifest)},
			)
			b.ReportMetric(medians["diff"]/medians["kubectl-diff"], "diff/kubectl")
			b.ReportMetric(medians["install"]/medians["kubectl-apply"], "install/kubectl")

			// Helm goes last, since it takes the objects over.
			race(b, 3, 0, contender{"helm-upgrade", run("helm upgrade --install --take-ownership --force-conflicts same " + chart)})
			l.Run("helm", "uninstall", "same").Want(0)
			l.Kubectl("wait", "--for=delete", "--timeout=2m", "namespace/mono-system").Want(0)
		})
	}
}

// relay forwards TCP, and delays the handshake and the data as a long link would. It does not limit bandwidth.
func relay(b *testing.B, target string, roundTrip time.Duration) string {
	listener := Listen(b, "127.0.0.1")
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				time.Sleep(roundTrip)
				if far, err := (&net.Dialer{}).DialContext(b.Context(), "tcp", target); err == nil {
					go delay(near, far, roundTrip/2)
					delay(far, near, roundTrip/2)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func delay(to io.WriteCloser, from io.Reader, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 4096)
	go func() {
		defer close(wire)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			wire <- packet{slices.Clone(buffer[:n]), time.Now().Add(by)}
		}
	}()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}

func BenchmarkSSH(b *testing.B) {
	l := NewLive(b)
	key := l.KeyPair("bench")
	l.Plugin("install", "sshd", "--image", l.Image, "--sshd-node=node-1", "--authorized-keys", key+".pub").Want(0)
	// A kubelet looks at its containers once a second. With no pause, each run would fall in step with that, to its gain or loss.
	medians := race(b, 15, time.Second,
		contender{"standing", func() { l.Plugin("ssh", "node-1", "-i", key, "--", "hostname").Want(0, "node-1") }},
		contender{"temporary", func() { l.Plugin("ssh", "node-1", "--temporary", "--", "hostname").Want(0, "node-1") }},
		contender{"kubectl-debug", func() {
			l.Kubectl("debug", "node/node-1", "--attach", "--profile=sysadmin", "--image=localhost/busybox:test", "--", "hostname").Want(0)
		}},
	)
	b.ReportMetric(medians["standing"]/medians["kubectl-debug"], "standing/debug")
	b.ReportMetric(medians["temporary"]/medians["kubectl-debug"], "temporary/debug")
}
