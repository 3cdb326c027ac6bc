//go:build bench

package bench

import (
	"fmt"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// BenchmarkFleet times "status --all-contexts" with 50 contexts. Of these, 45 reach the same API server, each over its own link. The other
// five are dead: in one sub-benchmark they never answer, and in the other they refuse the connection.
func BenchmarkFleet(b *testing.B) {
	c := Borrow(b)
	run := func(code int, args ...string) { Shell{T: b}.Run("kubectl-monok8s", args...).Want(code) }
	run(0, "install", "controller", "agent", "--wait=false", "--kubeconfig", c.Kubeconfig)
	for _, death := range []string{"silent", "refused"} {
		b.Run(death, func(b *testing.B) {
			config, path := Must(clientcmd.LoadFromFile(c.Kubeconfig))(b), filepath.Join(b.TempDir(), "config")
			first := config.Contexts[config.CurrentContext]
			clear(config.Contexts)
			for i := range 50 {
				name, cluster := fmt.Sprint("site-", i), *config.Clusters[first.Cluster]
				if cluster.Server = "https://" + NewLink(b, Must(url.Parse(c.Config.Host))(b).Host, 100*time.Millisecond, 0).Address; i < 5 {
					dead := Listen(b, "127.0.0.1")
					if cluster.Server = "https://" + dead.Addr().String(); death == "refused" {
						Check(b, dead.Close())
					}
				}
				config.Clusters[name], config.Contexts[name] = &cluster, &clientcmdapi.Context{Cluster: name, AuthInfo: first.AuthInfo}
			}
			config.CurrentContext = "site-0"
			Check(b, clientcmd.WriteToFile(*config, path))
			medians := race(b, 3, func(int) {},
				contender{"one-dead", func() { run(2, "status", "--kubeconfig", path) }},
				contender{"one-live", func() { run(1, "status", "--context=site-49", "--kubeconfig", path) }},
				contender{"all", func() { run(1, "status", "--all-contexts", "--kubeconfig", path) }},
			)
			b.ReportMetric(medians["all"]-max(medians["one-dead"], medians["one-live"]), "s-over-the-slowest")
		})
	}
}
