//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// boards is a cluster whose nodes have slots and an agent.
type boards struct {
	Live

	t *testing.T
	// downloads counts the downloads that nodes have begun.
	downloads *atomic.Int32
}

func newBoards(t *testing.T, nodes ...string) boards {
	b := newBareBoards(t, nodes...)
	b.Plugin("install", "controller", "agent", "--image", b.Image).Want(0, "agent is ready")
	return b
}

// newBareBoards is like newBoards, but installs neither the controller nor the agent.
func newBareBoards(t *testing.T, nodes ...string) boards {
	b := boards{NewLive(t), t, &atomic.Int32{}}
	for _, node := range nodes {
		b.On(node, "sh "+b.copyIn("file-board")+" setup "+OldVersion)
		b.Kubectl("label", "--overwrite", "node", node, "monok8s.io/node-control=true").Want(0)
	}
	t.Cleanup(func() { b.Kubectl("delete", "deployments,pdb", "-l", "app").Want(0) })
	return b
}

func (b boards) copyIn(script string) string {
	b.Run("cp", filepath.Join(Root(), "hack", script), b.Dir).Want(0)
	return filepath.Join(b.Dir, script)
}

// catalog serves an image that begins with header, and returns the text of a catalog that lists it.
func (b boards) catalog(header string) string {
	var image bytes.Buffer
	packer := gzip.NewWriter(&image)
	Must(packer.Write(append([]byte(header), make([]byte, 8<<20)...)))(b.t)
	Check(b.t, packer.Close())
	server := &httptest.Server{Listener: Listen(b.t, Gateway), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.RemoteAddr, Gateway+":") {
			b.downloads.Add(1)
		}
		if r.URL.Path != "/os.img.gz" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(image.Bytes())
	})}}
	server.Start()
	b.t.Cleanup(server.Close)
	return Catalog(server.URL+"/os.img.gz", image.Bytes())
}

// start begins an upgrade. The soak time is zero, unless args includes --soak.
func (b boards) start(catalog string, args ...string) *Process {
	return b.startWithDefaults(catalog, append([]string{"--soak=0s"}, args...)...)
}

func (b boards) startWithDefaults(catalog string, args ...string) *Process {
	return b.Start("kubectl", append([]string{"monok8s", "upgrade", "start", "stable", "--yes", "--timeout=8m", "--catalog", File(b.t, catalog)}, args...)...)
}

// workload creates a Deployment and a PodDisruptionBudget with the given minAvailable, and waits for the pods.
func (b boards) workload(name string, replicas, minAvailable int, podSpec string) {
	b.Kubectl("create", "-f", File(b.t, fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":%q,"labels":{"app":%[1]q}},
		"spec":{"replicas":%d,"selector":{"matchLabels":{"app":%[1]q}},"template":{"metadata":{"labels":{"app":%[1]q}},"spec":{%[3]s}}}}
		{"apiVersion":"policy/v1","kind":"PodDisruptionBudget","metadata":{"name":%[1]q,"labels":{"app":%[1]q}},
		"spec":{"minAvailable":%[4]d,"selector":{"matchLabels":{"app":%[1]q}}}}`, name, replicas, podSpec, minAvailable))).Want(0)
	b.Kubectl("rollout", "status", "--timeout=2m", "deployment/"+name).Want(0)
}

// boots lists the versions that a node has booted since the test began.
func (b boards) boots(node string) string {
	return strings.Join(strings.Fields(b.On(node, "cat /data/board/boots 2>/dev/null || true")), " ")
}

func (b boards) noCordons() {
	b.t.Helper()
	Equal(b.t, "cordons", b.Get("{..unschedulable}", "nodes"), "")
}

func TestRolloutHaltsOnABadImageThenTakesAGoodOne(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.workload("web", 2, 1, `"containers":[{"name":"c","image":"localhost/busybox:test"}]`)
	available := b.Start("kubectl", "get", "-n", "mono-system", "deployment/web", "--watch", "-o", `jsonpath=[{.status.availableReplicas}]`)
	good := b.catalog(NewVersion + "\n")

	b.start(strings.Replace(good, "os.img", "typo", 1)).Want(1, "HTTP 404", "!Draining")
	b.Plugin("upgrade", "abort").Want(0)
	unsummed, _, _ := strings.Cut(good, "sha256:")
	b.start(unsummed+Checksum(nil)+`"}`).Want(1, "checksum is wrong", "!Draining")
	b.Plugin("upgrade", "abort").Want(0)

	b.start(b.catalog(NewVersion+"\nbroken\n")).Want(1, "RolledBack", "halted by node node-1")
	b.noCordons()
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), OldVersion+"|")
	b.Plugin("upgrade", "abort").Want(0)

	b.start(good, "--paused", "--wait=false").Want(0)
	Eventually(t, func() error { return Holds(b.Get("{..phase}", "osupgradeprogresses"), "Staged Staged") })
	b.Plugin("upgrade", "resume").Want(0)
	b.Plugin("upgrade", "status", "--watch").Want(0, "2 of 2 nodes upgraded")
	b.noCordons()
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), OldVersion+" "+NewVersion+"|"+NewVersion)
	Equal(t, "the permanent slot", b.On("node-2", "cat /data/board/permanent"), "b")
	Contains(t, available.Out.String(), "[2]", "[1]", "![]", "![0]")

	b.Plugin("nodes").Want(0, "node-1  "+runtime.GOARCH+"  "+NewVersion+"  "+OldVersion+"    yes")
	b.start(good).Want(0, "0 of 2 nodes upgraded", "already runs")
	b.start(b.catalog(NewVersion+"\nrebuilt\n")).Want(0, "0 of 2 nodes upgraded", "another checksum", "--reinstall")
}

func TestNodesAreTakenForWhatTheyRunNow(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	good := b.catalog(NewVersion + "\n")
	b.On("node-2", "mv /etc/monok8s/boot-hook /data/hook")
	Eventually(t, func() error { return b.Plugin("nodes").Is(0, "no: the boot hook /etc/monok8s/boot-hook is missing") })
	b.start(good).Want(2, "node-2: the boot hook")
	Equal(t, "upgrades", b.Get("{.items}", "osupgrades"), "[]")
	b.On("node-2", "mv /data/hook /etc/monok8s/boot-hook")
	b.Kubectl("wait", "--for=condition=Upgradable", "osnode/node-2").Want(0)

	// Upgrade the node that runs the controller. Then boot that node into its old slot by hand, and upgrade it again.
	host := b.Get("{.items[0].spec.nodeName}", "pods", controllerPods)
	only := "--selector=kubernetes.io/hostname=" + host
	following := b.start(good, only)
	following.Err.Await(t, host+": Rebooting")
	Contains(t, b.Get("{.items[*].status.conditions[?(@.type=='Ready')].status} {.items[*].spec.nodeName}", "pods", controllerPods), "True", map[string]string{"node-1": "node-2", "node-2": "node-1"}[host])
	following.Want(0, "waiting for the controller to move", "1 of 1 node upgraded")
	Equal(t, "diff", b.Plugin("diff").Want(0), "")

	b.Cluster("on", host, "sh", "-c", "echo a >/data/board/permanent; /sbin/reboot")
	Eventually(t, func() error {
		return Holds(b.Get("{.status.version} {.status.idleSlot.version}", "osnode", host), OldVersion+" "+NewVersion)
	})
	b.start(good, only).Want(0, "1 of 1 node upgraded")
	Equal(t, "boots", b.boots(host), NewVersion+" "+OldVersion+" "+NewVersion)
}

func TestRolloutWaitsForBudgetsAndSlowPods(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.workload("slow", 1, 1, `"nodeSelector":{"kubernetes.io/hostname":"node-1"},"terminationGracePeriodSeconds":60,
		"containers":[{"name":"c","image":"localhost/busybox:test","command":["sleep","9999"]}]`)
	catalog := b.catalog(NewVersion + "\n")
	b.start(catalog, "--name=u", "--drain-timeout=6s", "-l", "kubernetes.io/hostname=node-1").Want(1, "pod mono-system/slow-", "budget slow", "not drained within 6s")
	b.noCordons()

	b.Kubectl("delete", "pdb", "slow").Want(0)
	b.Kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"spec":{"drain":{"timeout":"5m"}}}`).Want(0)
	pod := b.Get("{.items[0].metadata.name}", "pods", "-l=app=slow")
	b.Plugin("upgrade", "retry").Want(0)
	Eventually(t, func() error {
		return b.Plugin("upgrade", "status").Is(0, "waiting for pod mono-system/"+pod+" to stop")
	})
	Eventually(t, func() error {
		step := b.Get("{..step}", "osupgradeprogresses")
		err := b.Kubectl("get", "pod", pod).Is(1, "not found")
		if err != nil && step == "Reboot" {
			t.Fatal("the reboot was ordered before the pod was gone")
		}
		return err
	})
	b.Plugin("upgrade", "status", "--watch").Want(0, "1 of 1 node upgraded")
}

// This test removes a node, so it must be the last of the tests that share its cluster. hack/e2e defines which tests share one.
func TestRolloutOfASingleNodeThatTakesTheAPIServerWithIt(t *testing.T) {
	l := NewLive(t)
	l.Cluster("stop", "node-2").Want(0)
	l.Kubectl("delete", "node", "node-2").Want(0)
	l.Kubectl("label", "node", "node-1", "node-role.kubernetes.io/control-plane=").Want(0)
	b := newBoards(t, "node-1")
	// Make the hook delay the reboot until the test removes /run/held, which it does once the API server is down.
	b.On("node-1", `sed -i 's|^  reboot) |&touch /run/held; while [ -e /run/held ]; do sleep 0.1; done; |' /etc/monok8s/boot-hook`)

	following := b.start(b.catalog(NewVersion + "\n"))
	Eventually(t, func() error { return b.Cluster("on", "node-1", "test", "-e", "/run/held").Is(0) })
	b.Cluster("stop", "apiserver").Want(0)
	b.Cluster("on", "node-1", "rm", "/run/held")
	following.Err.Await(t, "the API server does not answer")
	Eventually(t, func() error { return b.Cluster("on", "node-1", "cat", "/data/board/boots").Is(0, NewVersion) })
	Equal(t, "the permanent slot, while nothing can be confirmed", b.On("node-1", "cat /data/board/permanent"), "a")
	b.Cluster("start", "apiserver").Want(0)

	following.Want(0, "1 of 1 node upgraded")
	b.noCordons()
	Equal(t, "boots", b.boots("node-1"), NewVersion)
}

// serve starts a web server that the nodes can reach, and returns its URL.
func (b boards) serve(handler http.Handler) string {
	server := &httptest.Server{Listener: Listen(b.t, Gateway), Config: &http.Server{Handler: handler}}
	server.Start()
	b.t.Cleanup(server.Close)
	return server.URL
}
