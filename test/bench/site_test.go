//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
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
	return Must(catalog.Resolve(s.catalog(b, name, link), catalog.Stable))(b).Images[releases.AnyArchitecture]
}

// folderHook is a boot hook whose slots are plain files. Its reboot verb only creates the file "rebooting", which rebootIfAsked acts on.
const folderHook = `#!/bin/sh
cd "$(dirname "$0")/../.."
if [ -e upgraded ]; then version=%s running=b idle=a; else version=%s running=a idle=b; fi
case $1 in
  features) echo running ;;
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
// is "".
func newMachine(b *testing.B, c *ControlPlane, name, running, size string) *machine {
	m := &machine{ControlPlane: c, b: b, name: name, root: b.TempDir(), kubeconfig: c.Kubeconfig}
	sh(b, m.root, "mkdir -p etc/monok8s proc/1 proc/sys/kernel/random; touch proc/1/mountinfo; echo "+FirstBoot+" >proc/sys/kernel/random/boot_id")
	Check(b, os.WriteFile(filepath.Join(m.root, component.BootHook), fmt.Appendf(nil, folderHook, NewVersion, OldVersion), 0o755))
	if running != "" {
		sh(b, m.root, "cp "+running+" a")
	}
	sh(b, m.root, "truncate -s "+size+" a b; sync")
	node := Node(name)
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

// stage tells the agent to stage an image, and returns the seconds that staging took. While it waits, it calls the function `meanwhile` at
// every poll.
func (m *machine) stage(image v1alpha1.Image, meanwhile func()) float64 {
	p := &v1alpha1.OSUpgradeProgress{Spec: v1alpha1.OSUpgradeProgressSpec{NodeName: m.name, Step: v1alpha1.StepStage, Image: image}}
	p.GenerateName = m.name + "-"
	began := time.Now()
	Check(m.b, m.Create(m.b.Context(), p))
	for p.CurrentState() != v1alpha1.AgentStaged {
		time.Sleep(50 * time.Millisecond)
		meanwhile()
		Check(m.b, m.Get(m.b.Context(), client.ObjectKeyFromObject(p), p))
		Contains(m.b, fmt.Sprintf("%+v", p.Status.Agent), "!State:Failed")
	}
	took := time.Since(began).Seconds()
	Check(m.b, m.Delete(m.b.Context(), p))
	return took
}
