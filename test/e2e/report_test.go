//go:build e2e

package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestReportWorksOverAThinLinkAndWithADeadNode(t *testing.T) {
	b := newBoards(t, "node-1", "node-2", "node-3")
	// Write fake logs of a failed boot to the agent's evidence folder. Each log exceeds the size limit of 64 KiB, and contains secrets.
	b.On("node-1", `mkdir -p /var/lib/monok8s/evidence; cd /var/lib/monok8s/evidence
		for log in kernel kubelet pod pstore; do { seq -f 'line %g of a failed boot' 3000; echo "password=planted https://a:planted@example/ the end of $log"; } >$log.log; done`)
	t.Cleanup(func() { b.On("node-1", "rm -r /var/lib/monok8s/evidence") })
	file := filepath.Join(t.TempDir(), "report.tar.gz")

	config := Must(clientcmd.LoadFromFile(os.Getenv("KUBECONFIG")))(t)
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	server := Must(url.Parse(cluster.Server))(t)
	link := NewLink(t, server.Host, 0, 2000)
	b.Plugin("report", "--output", file, "--server=https://"+link.Address, "--tls-server-name="+server.Hostname(), asUser(b.Live, "reporter", "report")).Want(0, "!could not collect")
	Contains(t, ReadReport(t, file), "!planted", "the end of kernel", "the end of pstore", "logs/node-3/monok8s-agent-", `msg="controller started"`, "name: osnode", "kind: OSNode")
	size := Must(os.Stat(file))(t).Size()
	if t.Logf("the report has %d bytes", size); size > 1e6 {
		t.Errorf("the report has %d bytes, want less than 1 MB", size)
	}

	// The account that reads metrics must not get the logs.
	address := b.Get("{.items[0].status.podIP}", "pods", "-l=app.kubernetes.io/component=agent")
	token := b.Kubectl("create", "token", "monok8s-controller-reader").Want(0)
	b.Run("curl", "-sk", "--oauth2-bearer", token, "https://"+address+":8443/v1/evidence").Want(0, "Forbidden")

	b.PowerOff("node-3")
	b.Plugin("report", "--output", file).Want(0, "could not collect", "node-3")
	Contains(t, ReadReport(t, file), "the end of kernel")
}
