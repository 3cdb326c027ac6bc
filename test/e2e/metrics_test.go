//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestPrometheusScrapesAsTheDocsSayAndAHaltFires(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.Kubectl("create", "serviceaccount", "prometheus").Want(0)
	b.Kubectl("create", "clusterrolebinding", "scrape-monok8s", "--clusterrole=monok8s-controller-reader", "--serviceaccount=mono-system:prometheus").Want(0)
	t.Cleanup(func() { b.Kubectl("delete", "serviceaccount/prometheus", "clusterrolebinding/scrape-monok8s").Want(0) })

	// Prometheus runs outside the cluster in this test, so the documented configuration is edited to use a token file and a kubeconfig.
	config := strings.NewReplacer(
		"/var/run/secrets/kubernetes.io/serviceaccount/token", File(t, b.Kubectl("create", "token", "prometheus").Want(0)),
		"role: pod", "role: pod, kubeconfig_file: "+os.Getenv("KUBECONFIG"),
		"alerts.yaml", filepath.Join(Root(), "deploy", "alerts.yaml"),
	).Replace(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(read(t, filepath.Join(Root(), "docs", "monitoring.md")))[1])
	free := Listen(t, "127.0.0.1")
	Check(t, free.Close())
	b.Start("prometheus", "--config.file", File(t, "global: {scrape_interval: 3s, evaluation_interval: 1s}\n"+config),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", free.Addr().String())
	query := func(expression string, parts ...string) {
		t.Helper()
		Eventually(t, func() error {
			return b.Run("promtool", "query", "instant", fmt.Sprint("http://", free.Addr()), expression).Is(0, parts...)
		})
	}
	query("sum by (component) (up)", `{component="controller"} => 1 `, `{component="agent"} => 2 `)
	query("sum(monok8s_node_upgradable)", "=> 2 ")
	query(`count(ALERTS{alertstate="firing"}) or vector(0)`, "=> 0 ")

	b.start(b.catalog(NewVersion+"\nbroken\n"), "--name=bad").Want(1, "RolledBack")
	query(`ALERTS{alertstate="firing"}`, `alertname="Monok8sRolloutHalted"`, `upgrade="bad"`, `alertname="Monok8sNodeFellBack"`, `node="node-1"`)

	// The probe command must work although the test's kubeconfig has only a client certificate, and no token.
	Eventually(t, func() error {
		return b.Plugin("probe", "agent").Is(0, "on node-1: healthy", "on node-2: healthy", "readyz osnode")
	})
	b.Plugin("probe", "--metrics", asUser(b.Live, "watcher", "probe --metrics")).Want(0, `monok8s_leader{pod="monok8s-controller-`)
	agents := b.Plugin("probe", "agent", "--metrics").Want(0, `monok8s_node_info{node="node-1",version="`+OldVersion, `monok8s_node_info{node="node-2"`)
	b.Feed(agents).Run("promtool", "check", "metrics").Want(0)
	address := b.Get("{.items[0].status.podIP}", "pods", "-l=app.kubernetes.io/component=agent")
	b.Run("curl", "-sk", "https://"+address+":8443/metrics").Want(0, "Unauthorized", "!monok8s_")
}
