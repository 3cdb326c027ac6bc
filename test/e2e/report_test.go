//go:build e2e

package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestReportWorksOverAThinLinkAndWithADeadNode(t *testing.T) {
	b := newBoards(t, "node-1", "node-2", "node-3")
	// Write fake logs of a failed boot to the agent's evidence folder. Each log exceeds the size limit of 64 KiB, and contains secrets.
	b.On("node-1", `mkdir -p /var/lib/monok8s/evidence; cd /var/lib/monok8s/evidence
		for log in kernel kubelet pod pstore; do { seq -f 'line %g of a failed boot' 3000; echo "password=planted https://a:planted@example/ the end of $log"; } >$log.log; done
		echo "starting with --token planted" >>pod.log`)
	t.Cleanup(func() { b.On("node-1", "rm -r /var/lib/monok8s/evidence") })
	plantInARealKubeletsLog(t, b.Live)
	file := filepath.Join(t.TempDir(), "report.tar.gz")

	config := Must(clientcmd.LoadFromFile(os.Getenv("KUBECONFIG")))(t)
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	server := Must(url.Parse(cluster.Server))(t)
	link := NewLink(t, server.Host, 0, 2000)
	b.Plugin("report", "--output", file, "--server=https://"+link.Address, "--tls-server-name="+server.Hostname(), asUser(b.Live, "reporter", "report")).Want(0, "!could not collect", "--workload-logs")
	Contains(t, ReadReport(t, file), "!planted", "!the end of pod", failedStart, "the end of kernel", "the end of pstore", "logs/node-3/monok8s-agent-", `msg="controller started"`, "name: osnode", "kind: OSNode")
	size := Must(os.Stat(file))(t).Size()
	if t.Logf("the report has %d bytes", size); size > 1e6 {
		t.Errorf("the report has %d bytes, want less than 1 MB", size)
	}

	b.Plugin("report", "--output", file, "--node=node-1", "--workload-logs").Want(0)
	Contains(t, ReadReport(t, file), "the end of pod")

	// The account that reads metrics must not get the logs.
	address := b.Get("{.items[0].status.podIP}", "pods", "-l=app.kubernetes.io/component=agent")
	token := b.Kubectl("create", "token", "monok8s-controller-reader").Want(0)
	b.Run("curl", "-sk", "--oauth2-bearer", token, "https://"+address+":8443/v1/evidence").Want(0, "Forbidden")

	b.PowerOff("node-3")
	b.Plugin("report", "--output", file).Want(1, "could not collect", "node-3")
	Contains(t, ReadReport(t, file), "the end of kernel")
}

// failedStart is what every supported kubelet logs for the container that has the secrets.
const failedStart = `\"app\" with CreateContainerConfigError`

// plantInARealKubeletsLog has node-2's kubelet fail to start a container that has secrets, and saves that log as the node's evidence.
func plantInARealKubeletsLog(t *testing.T, b Live) {
	b.Feed(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "leaky"}, "spec": {"nodeName": "node-2", "containers": [{
		"name": "app", "image": "localhost/busybox:test", "args": ["--key", "planted\nplanted"],
		"env": [{"name": "DSN", "value": "planted"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "b"}}}]}]}}`).
		Run("kubectl", "create", "--namespace=default", "-f", "-").Want(0)
	t.Cleanup(func() { b.Kubectl("delete", "pod/leaky", "--namespace=default", "--force").Want(0) })
	var log string
	Eventually(t, func() error {
		log = string(Must(os.ReadFile(filepath.Join(b.Dir, "node-2.log")))(t))
		return Holds(log, failedStart)
	})
	if strings.HasPrefix(b.Get("{.status.nodeInfo.kubeletVersion}", "node/node-2"), "v1.31.") {
		Contains(t, log, "Value:planted")
	}
	fed := b
	fed.Shell = b.Feed(log)
	fed.On("node-2", "mkdir -p /var/lib/monok8s/evidence; cat >/var/lib/monok8s/evidence/kubelet.log")
	t.Cleanup(func() { b.On("node-2", "rm -r /var/lib/monok8s/evidence") })
}
