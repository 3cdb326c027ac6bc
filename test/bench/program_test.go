//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// nodePrograms returns the folder that holds the kubelet, kube-proxy and kubeadm of a version.
func nodePrograms(b *testing.B, version string) string {
	return strings.TrimSpace(Shell{T: b}.Run(filepath.Join(Root(), "hack", "provide"), "old-kubelet", version).Want(0))
}

func sizeOf(b *testing.B, path string) float64 { return float64(Must(os.Stat(path))(b).Size()) }

// buildUps are scripts that make a program from the folder $1. k3s carries its programs in one zstd archive, and k0s gzips each by itself.
// Half of what k0s carries here stays the same, as its etcd and containerd do in most releases.
var buildUps = map[string]string{
	"kubelet":  "cat $1/kubelet",
	"like-k3s": "cat /usr/bin/runc; tar -ch -C $1 kubelet kube-proxy kubeadm -C /usr/bin containerd runc | zstd -16 --long=25 -T0",
	"like-k0s": "cat $1/kubelet; gzip -c $1/{kubelet,kube-proxy,kubeadm} /usr/bin/{containerd,runc} $KUBEBUILDER_ASSETS/etcd $(dirname $(readlink $KUBEBUILDER_ASSETS/kubectl))/kube-{apiserver,controller-manager,scheduler}",
}

// BenchmarkProgram counts all the bytes that a site of three nodes exchanges with the server, for a patch release of a program.
func BenchmarkProgram(b *testing.B) {
	var away atomic.Bool
	c := newStagingCluster(b)
	s := newShelf(b, func(files http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if away.Load() {
				panic(http.ErrAbortHandler)
			}
			files.ServeHTTP(w, r)
		})
	})
	build := func(b *testing.B, kind, version string) string {
		sh(b, s.dir, fmt.Sprintf("build() { %s; }; build %s >%s-%s", buildUps[kind], nodePrograms(b, version), kind, version))
		return filepath.Join(s.dir, kind+"-"+version)
	}
	for i, test := range [][3]string{{"kubelet", "1.34.0", "1.34.3"}, {"kubelet", "1.32.2", "1.32.3"}, {"like-k3s", "1.32.2", "1.32.3"}, {"like-k0s", "1.32.2", "1.32.3"}} {
		b.Run(strings.Join(test[:], "-"), func(b *testing.B) {
			name, from, to := fmt.Sprint("release-", i), build(b, test[0], test[1]), build(b, test[0], test[2])
			seconds, peak := s.addPatched(b, name, to, from)
			link := NewLink(b, s.address, 0, 0)
			var machines []*machine
			for n := range 3 {
				machines = append(machines, newMachine(b, c, fmt.Sprint(name, "-", n), from, ""))
			}
			rollOut(b, s.catalog(b, name, link), 1, machines)
			for _, m := range machines {
				sh(b, m.root, "cmp b "+to)
			}
			alone := newMachine(b, c, name+"-alone", from, "")
			alone.stage(s.image(b, name, NewLink(b, s.address, 0, 0)), func() {})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(sizeOf(b, to)/1e6, "MB-program")
			b.ReportMetric(float64(link.Bytes.Load())/1e6, "MB-site")
			b.ReportMetric(xdelta3(b, from, to)/1e6, "MB-xdelta3")
			b.ReportMetric(memory(b, alone.agent, "VmHWM"), "MiB-agent")
			b.ReportMetric(seconds, "s-add")
			b.ReportMetric(peak, "MiB-add")
			if test[0] == "kubelet" {
				sh(b, s.dir, fmt.Sprintf("bsdiff %s %s bsdiff", from, to))
				b.ReportMetric(sizeOf(b, s.dir+"/bsdiff")/1e6, "MB-bsdiff")
			}
		})
	}

	b.Run("as-served", func(b *testing.B) {
		from, to := build(b, "kubelet", "1.34.0"), build(b, "kubelet", "1.34.3")
		sh(b, s.dir, fmt.Sprintf("kubectl-monok8s catalog add plain.yaml %s --version %s --stable --url http://server/%s", to, NewVersion, filepath.Base(to)))
		m, link, outages := newMachine(b, c, "as-served", from, ""), NewLink(b, s.address, 0, 40e6/8), 0
		image := s.image(b, "plain", link)
		p := m.order(image)
		m.awaitStaged(p, func() {
			if outages == 10 || float64(link.Bytes.Load()) < sizeOf(b, to)*float64(outages+1)/11 {
				return
			}
			if outages++; outages%2 == 0 {
				m.kill()
				link.Cut()
				m.start()
			} else {
				away.Store(true)
				link.Cut()
				time.Sleep(1500 * time.Millisecond)
				away.Store(false)
			}
		})
		p.Spec.Attempt++
		Check(b, m.Update(b.Context(), p))
		m.awaitStaged(p, func() {})
		sh(b, m.root, "cmp b "+to)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(outages), "outages")
		b.ReportMetric(100*(float64(link.Bytes.Load())/sizeOf(b, to)-1), "%-more")
	})
}
