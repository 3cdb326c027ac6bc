//go:build bench

package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// memory returns a field of /proc/PID/status, in MiB.
func memory(b *testing.B, p *Process, field string) float64 {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid)))(b)), field+":")
	var kib float64
	Must(fmt.Sscan(rest, &kib))(b)
	return kib / 1024
}

func serve(b *testing.B, kubeconfig string) *Process {
	p := Shell{T: b}.Start("kubectl-monok8s", "serve", "--kubeconfig", kubeconfig, "--health-addr=127.0.0.1:0", "--control-addr=127.0.0.1:0",
		"--as=system:serviceaccount:mono-system:monok8s-controller")
	p.Err.Await(b, "msg=leading")
	return p
}

// throughLink returns a Link, which is a TCP proxy that counts bytes, in front of the API server. It also returns the path of a kubeconfig
// that connects through that Link.
func throughLink(b *testing.B, c *ControlPlane) (link *Link, kubeconfig string) {
	server := Must(url.Parse(c.Config.Host))(b).Host
	link = NewLink(b, server, 0, 0)
	return link, File(b, strings.Replace(string(Must(os.ReadFile(c.Kubeconfig))(b)), server, link.Address, 1))
}

func BenchmarkHealth(b *testing.B) {
	c := Borrow(b)
	Install(b, c.Client, component.Controller)
	kubectl := func(line string) string {
		return Shell{T: b}.Run(filepath.Join(c.Programs, "kubectl"), strings.Fields(line+" --kubeconfig="+c.Kubeconfig)...).Want(0)
	}
	kubectl("create serviceaccount scraper")
	kubectl("create clusterrolebinding scraper --clusterrole=monok8s-controller-reader --serviceaccount=default:scraper")
	token := strings.TrimSpace(kubectl("create token scraper"))

	proxy := NewProxy(b, c.Client)
	controller := serve(b, proxy.Kubeconfig)
	time.Sleep(30 * time.Second)
	b.ReportMetric(memory(b, controller, "VmRSS"), "idle-MiB")
	b.ReportMetric(float64(len(slices.DeleteFunc(proxy.Writes(), func(w string) bool { return strings.Contains(w, "/leases") }))), "idle-writes-but-lease")

	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: 32}
	get := func(ctx context.Context, url, token string) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := transport.RoundTrip(request)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		return err
	}
	metrics, healthz := "https://"+controller.Err.Address(b, "control")+"/metrics", "http://"+controller.Err.Address(b, "health")+"/healthz"
	free := Listen(b, "127.0.0.1")
	Check(b, free.Close())
	Shell{T: b}.With("IDLE_SERVER=" + free.Addr().String()).Start(Must(os.Executable())(b))
	targets := map[string]string{"healthz": healthz, "idle-server": "http://" + free.Addr().String()}
	Eventually(b, func() error { return get(b.Context(), targets["idle-server"], "") })
	var load atomic.Int64
	stop := Background(b, func(ctx context.Context) error {
		// All 32 clients request /metrics in a loop. Half of them send the valid token. The others send a different invalid token each
		// time, and must reconnect each time, because the server closes the connection when it rejects a token.
		return kube.Each(make([]struct{}, 32), func(i int, _ struct{}) error {
			for ctx.Err() == nil {
				_ = get(ctx, metrics, []string{token, fmt.Sprint("bad", load.Add(1))}[i%2])
			}
			return nil
		})
	})
	began, waits := time.Now(), map[string][]float64{}
	for range 500 {
		for name, url := range targets {
			time.Sleep(10 * time.Millisecond)
			asked := time.Now()
			Check(b, get(b.Context(), url, ""))
			waits[name] = append(waits[name], time.Since(asked).Seconds()*1000)
		}
	}
	b.ReportMetric(float64(load.Load())/time.Since(began).Seconds(), "control-requests/s")
	Check(b, stop())
	for name, ms := range waits {
		b.ReportMetric(slices.Sorted(slices.Values(ms))[len(ms)*99/100], name+"-p99-ms")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkQuiet measures the traffic to and from the API server for two minutes while a rollout is paused. It reports separate figures for
// the controller, an agent and "upgrade status --watch".
func BenchmarkQuiet(b *testing.B) {
	c := Borrow(b)
	Install(b, c.Client, component.Controller)
	links := map[string]*Link{}
	through := func(name string) (kubeconfig string) {
		links[name], kubeconfig = throughLink(b, c)
		return kubeconfig
	}
	m := newMachine(b, c, "quiet", "", "1M")
	m.kill()
	m.kubeconfig = through("agent")
	m.start()
	serve(b, through("controller"))
	Check(b, c.Create(b.Context(), &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "quiet"}, Spec: v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionReboot, RolloutOptions: v1alpha1.RolloutOptions{Paused: true}}}))
	Shell{T: b}.Start("kubectl-monok8s", "upgrade", "status", "--watch", "--kubeconfig", through("watch")).Err.Await(b, "Staged")
	time.Sleep(5 * time.Second)
	for _, link := range links {
		link.Bytes.Store(0)
	}
	time.Sleep(2 * time.Minute)
	for name, link := range links {
		b.ReportMetric(float64(link.Bytes.Load())/2000, name+"-kB/min")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkIdlePolicy compares the API server traffic of two controllers over the same two minutes. One controller has no policy. The other
// has a policy that checks its catalog every minute, and finds nothing to upgrade.
func BenchmarkIdlePolicy(b *testing.B) {
	links, publisher := map[string]*Link{}, NewPublisher(b, "127.0.0.1")
	publisher.Publish(strings.ReplaceAll(Catalog("file:///image", nil), NewVersion, OldVersion))
	for _, name := range []string{"without", "with"} {
		c := Borrow(b)
		Install(b, c.Client, component.Controller)
		Check(b, (&Agents{Client: c.Client}).Add(b.Context(), Node("a")))
		link, kubeconfig := throughLink(b, c)
		links[name] = link
		serve(b, kubeconfig)
		if name == "with" {
			user := Shell{T: b}.With("KUBECONFIG=" + c.Kubeconfig)
			user.Run("kubectl-monok8s", "upgrade", "follow", "stable", "--yes", "--interval=1m", "--catalog", publisher.URL, "--catalog-key", File(b, publisher.Key)).Want(0)
			Eventually(b, func() error { return user.Run("kubectl-monok8s", "status").Is(1, "every node runs") })
		}
	}
	time.Sleep(5 * time.Second)
	for _, link := range links {
		link.Bytes.Store(0)
	}
	time.Sleep(2 * time.Minute)
	for name, link := range links {
		b.ReportMetric(float64(link.Bytes.Load())/2000, name+"-kB/min")
	}
	b.ReportMetric(0, "ns/op")
}
