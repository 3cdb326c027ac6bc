package testenv

import (
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Live is a cluster with real kubelets. The script hack/cluster starts the cluster, and runs the test process.
type Live struct {
	Shell

	// Image is the name of a container image that every node has.
	Image string
	// Dir is a folder that the test process shares with the nodes.
	Dir string
}

// Gateway is the IP address at which the nodes can reach the test process.
const Gateway = "10.240.0.1"

var loadImage sync.Once

// NewLive returns the cluster that hack/cluster started. When the test ends, the components are uninstalled, and all CRDs are deleted, as are
// the pods and Jobs in mono-system.
func NewLive(t testing.TB) Live {
	t.Helper()
	l := Live{Shell: Shell{T: t}.With("HOME=" + t.TempDir()), Image: os.Getenv("IMAGE"), Dir: os.Getenv("CLUSTER_DIR")}
	if l.Image == "" || l.Dir == "" {
		t.Fatal("there is no cluster: use make e2e or make bench")
	}
	loadImage.Do(func() { l.Cluster("load", filepath.Join(Root(), "dist", "image.tar")).Want(0) })
	t.Cleanup(func() {
		l.DescribeIfFailed()
		l.Plugin("uninstall", "--force", "--yes").Want(0)
		l.Kubectl("delete", "pods,jobs", "--all", "--now").Want(0)
		l.Kubectl("delete", "crds", "--all").Want(0)
	})
	return l
}

// DescribeIfFailed prints the cluster's objects and the components' logs if the test has failed. It prints to stderr, because with t.Log,
// this long output would come between the failure message and the FAIL line.
func (l Live) DescribeIfFailed() {
	if l.T.Failed() {
		log.Printf("the cluster after %s:\n%s%s", l.T.Name(),
			l.Kubectl("get", "nodes,pods,monok8s", "-A", "-o", "wide").Out.String(),
			l.Kubectl("logs", "-l", "app.kubernetes.io/part-of=monok8s", "--prefix", "--tail=25").Out.String())
	}
}

// Plugin runs the plugin through kubectl.
func (l Live) Plugin(args ...string) *Process {
	l.T.Helper()
	return l.Run("kubectl", append([]string{"monok8s"}, args...)...)
}

// Kubectl runs kubectl in the namespace mono-system, where the components are installed.
func (l Live) Kubectl(args ...string) *Process {
	l.T.Helper()
	return l.Run("kubectl", append([]string{"-n", "mono-system"}, args...)...)
}

// Get runs "kubectl get" and returns its output. The parameter `what` holds the command's arguments, and `path` is the JSONPath template
// that formats the output.
func (l Live) Get(path string, what ...string) string {
	l.T.Helper()
	return l.Kubectl(append([]string{"get", "-o", "jsonpath=" + path}, what...)...).Want(0)
}

// Cluster runs hack/cluster.
func (l Live) Cluster(args ...string) *Process {
	l.T.Helper()
	return l.Run(filepath.Join(Root(), "hack", "cluster"), args...)
}

// On runs a shell script on a node, and returns its stdout without surrounding white space. It ends the test if the script fails.
func (l Live) On(node, script string) string {
	l.T.Helper()
	return strings.TrimSpace(l.Cluster("on", node, "sh", "-ec", script).Want(0))
}

// PowerOff cuts a node's power. When the test ends, the cleanup starts the node again, and waits until it is Ready.
func (l Live) PowerOff(node string) {
	l.T.Helper()
	boot := l.Get("{.status.nodeInfo.bootID}", "node", node)
	l.Cluster("stop", node).Want(0)
	l.T.Cleanup(func() {
		l.Cluster("start", node).Want(0)
		Eventually(l.T, func() error {
			return Holds(l.Get(`{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status} {.spec.taints}`, "node", node), "!"+boot, "True", "!node.kubernetes.io")
		})
	})
}

// KeyPair makes an SSH key, and returns the path of the private key. The public key has the same path with ".pub" added.
func (l Live) KeyPair(comment string) string {
	l.T.Helper()
	path := filepath.Join(l.T.TempDir(), "id")
	l.Run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", path).Want(0)
	return path
}
