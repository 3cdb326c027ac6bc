//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func sh(b *testing.B, dir, script string) string {
	b.Helper()
	return Shell{T: b}.Run("bash", "-ec", "set -o pipefail; cd "+dir+"; "+script).Want(0)
}

// shelf is a web server with packed images.
type shelf struct {
	dir, address string
}

func newShelf(b *testing.B, wrap func(http.Handler) http.Handler) shelf {
	dir := b.TempDir()
	server := httptest.NewServer(wrap(http.FileServer(http.Dir(dir))))
	b.Cleanup(server.Close)
	return shelf{dir, server.Listener.Addr().String()}
}

// add packs an image with the command "catalog add". It writes the packed image to NAME.zst, and its catalog to NAME.yaml.
func (s shelf) add(b *testing.B, name, image string) {
	sh(b, s.dir, fmt.Sprintf("kubectl-monok8s catalog add %s.yaml %s --version %s --stable --url http://server/%[1]s.zst --output %[1]s.zst", name, image, NewVersion))
}

// catalog returns the catalog of the named image, with a URL that reaches the server through link.
func (s shelf) catalog(b *testing.B, name string, link *Link) string {
	return strings.Replace(string(Must(os.ReadFile(filepath.Join(s.dir, name+".yaml")))(b)), "//server/", "//"+link.Address+"/", 1)
}

func (s shelf) image(b *testing.B, name string, link *Link) v1alpha1.Image {
	return Must(catalog.Resolve(s.catalog(b, name, link), catalog.Stable))(b).For(&corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{Architecture: runtime.GOARCH}}})
}

// folderHook is a boot hook whose slots are plain files. Its reboot verb only creates the file "rebooting", which rebootIfAsked acts on.
const folderHook = `#!/bin/sh
cd "$(dirname "$0")/../.."
if [ -e upgraded ]; then version=%s running=b idle=a; else version=%s running=a idle=b; fi
case $1 in
  features) echo running; [ ! -e installs ] || echo install ;;
  install) cp ".$2" $idle ;;
  version) echo $version ;;
  running) echo /$running ;;
  slot) echo /$idle ;;
  reboot) touch rebooting ;;
esac
`

// machine runs a real agent, with a temporary folder as the root file system of its node.
type machine struct {
	*ControlPlane

	b                      *testing.B
	name, root, kubeconfig string
	agent                  *Process
}

// newMachine returns a machine with an empty idle slot. Its running slot holds a copy of the image file `running`, or is empty if `running`
// is "". If size is "", the hook writes the slots itself, as that of a program does.
func newMachine(b *testing.B, c *ControlPlane, name, running, size string) *machine {
	m := &machine{ControlPlane: c, b: b, name: name, root: b.TempDir(), kubeconfig: c.Kubeconfig}
	sh(b, m.root, "mkdir -p etc/monok8s proc/1 proc/sys/kernel/random; touch proc/1/mountinfo; echo "+FirstBoot+" >proc/sys/kernel/random/boot_id")
	Check(b, os.WriteFile(filepath.Join(m.root, component.BootHook), fmt.Appendf(nil, folderHook, NewVersion, OldVersion), 0o755))
	if running != "" {
		sh(b, m.root, "cp "+running+" a")
	}
	if size == "" {
		sh(b, m.root, "touch installs")
	} else {
		sh(b, m.root, "truncate -s "+size+" a b; sync")
	}
	node := Node(name)
	node.Status.NodeInfo.Architecture = runtime.GOARCH
	// Agents find their peers by zone, or else by their shared router. These machines have no router, so they need a zone.
	metav1.SetMetaDataLabel(&node.ObjectMeta, "topology.kubernetes.io/zone", "site")
	Check(b, c.Create(b.Context(), node))
	b.Cleanup(func() { Check(b, c.Delete(context.Background(), Node(name))) })
	m.start()
	Eventually(b, func() error { return Holds(m.agent.Err.String(), "OSNode updated") })
	return m
}

func (m *machine) start() {
	m.agent = Shell{T: m.b}.Start("kubectl-monok8s", "agent", "--kubeconfig", m.kubeconfig, "--node-name", m.name, "--host-root", m.root, "--health-addr=0", "--peer-addr=127.0.0.1:0")
}

func (m *machine) kill() {
	Check(m.b, m.agent.Process.Kill())
	m.agent.Code()
}

// rebootIfAsked simulates a reboot into the new slot, if the hook has asked for one. It restarts the agent with a new boot ID, and reports
// that ID in the Node, as a kubelet would.
func (m *machine) rebootIfAsked() {
	if os.Rename(filepath.Join(m.root, "rebooting"), filepath.Join(m.root, "upgraded")) != nil {
		return
	}
	m.kill()
	sh(m.b, m.root, "echo second >proc/sys/kernel/random/boot_id")
	node := Node(m.name)
	Check(m.b, EditStatus(m.b.Context(), m.Client, node, func() { node.Status.NodeInfo.BootID = "second" }))
	m.start()
}

// stage tells the agent to stage an image, and returns the seconds that staging took.
func (m *machine) stage(image v1alpha1.Image, meanwhile func()) float64 {
	began, p := time.Now(), m.order(image)
	m.awaitStaged(p, meanwhile)
	took := time.Since(began).Seconds()
	Check(m.b, m.Delete(m.b.Context(), p))
	return took
}

func (m *machine) order(image v1alpha1.Image) *v1alpha1.OSUpgradeProgress {
	p := &v1alpha1.OSUpgradeProgress{Spec: v1alpha1.OSUpgradeProgressSpec{NodeName: m.name, Step: v1alpha1.StepStage, Image: image}}
	p.GenerateName = m.name + "-"
	Check(m.b, m.Create(m.b.Context(), p))
	return p
}

// awaitStaged calls the function `meanwhile` at every poll.
func (m *machine) awaitStaged(p *v1alpha1.OSUpgradeProgress, meanwhile func()) {
	for p.CurrentState() != v1alpha1.AgentStaged {
		time.Sleep(50 * time.Millisecond)
		meanwhile()
		Check(m.b, m.Get(m.b.Context(), client.ObjectKeyFromObject(p), p))
		Contains(m.b, fmt.Sprintf("%+v", p.Status.Agent), "!State:Failed")
	}
}

// rollOut upgrades the machines with a real controller.
func rollOut(b *testing.B, catalog string, maxUnavailable int, machines []*machine) {
	Shell{T: b}.Start("kubectl-monok8s", "serve", "--kubeconfig", machines[0].Kubeconfig, "--health-addr=0", "--control-addr=0", "--leader-elect=false")
	u := &v1alpha1.OSUpgrade{Spec: v1alpha1.OSUpgradeSpec{
		Version: NewVersion, Catalog: v1alpha1.CatalogSource{Inline: catalog},
		RolloutOptions: v1alpha1.RolloutOptions{
			MaxUnavailable: new(intstr.FromInt(maxUnavailable)),
			// The gate is skipped, because these machines have no kubelet to run a test pod.
			Soak: &metav1.Duration{}, Gate: v1alpha1.Gate{Skip: true},
		},
	}}
	u.GenerateName = "site-"
	Check(b, machines[0].Create(b.Context(), u))
	for u.Status.Phase != v1alpha1.UpgradeSucceeded || len(u.Finalizers) > 0 {
		time.Sleep(100 * time.Millisecond)
		for _, m := range machines {
			m.rebootIfAsked()
		}
		Check(b, machines[0].Get(context.Background(), client.ObjectKeyFromObject(u), u))
		if u.Status.Phase == v1alpha1.UpgradeFailed {
			b.Fatalf("got the phase %s, want Succeeded: %s", u.Status.Phase, u.Status.Message)
		}
	}
	Equal(b, "nodes upgraded", int(u.Status.Succeeded), len(machines))
}
