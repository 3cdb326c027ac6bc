//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// commandsUnder returns the first block of commands under a heading of the manual.
func commandsUnder(t *testing.T, page, heading string) string {
	_, section, found := strings.Cut(string(Must(os.ReadFile(filepath.Join(Root(), "docs", page)))(t)), heading+"\n")
	Equal(t, "whether "+page+" has the heading "+heading, found, true)
	return regexp.MustCompile("(?s)```\n(.*?)```").FindStringSubmatch(section)[1]
}

func TestPublishingK3sAsTheManualSaysSendsAPatchAndTheImagesFirst(t *testing.T) {
	d, makers, shelf := newDistribution(t, 150, "node-1"), t.TempDir(), t.TempDir()
	registry := freeAddress(t)
	d.On("node-1", fmt.Sprintf(`mkdir -p /etc/containerd/certs.d/%s; printf 'server = "http://%[1]s"\n[host."http://%[1]s"]\n' >/etc/containerd/certs.d/%[1]s/hosts.toml
		ctr -n k8s.io images tag localhost/busybox:test %[1]s/dns:1`, registry))
	for version, program := range map[string][]byte{firstK3s: []byte(d.Cluster("on", "node-1", "cat", "/usr/local/bin/k3s").Want(0)), patchK3s: d.program(k3sRelease{Version: patchK3s, Format: 1})} {
		Check(t, os.Mkdir(filepath.Join(makers, version), 0o700))
		Check(t, os.WriteFile(filepath.Join(makers, version, "k3s"), program, 0o600))
		Check(t, os.WriteFile(filepath.Join(makers, version, "k3s-images.txt"), fmt.Appendf(nil, "%s/dns:2\n%[1]s/unused:2\n", registry), 0o600))
		Check(t, os.WriteFile(filepath.Join(makers, version, "sha256sum-amd64.txt"), []byte(Checksum(program)[len("sha256:"):]+"  k3s\n"), 0o600))
	}
	site := d.serve(http.FileServer(http.Dir(shelf)))
	manual := strings.NewReplacer("https://github.com/k3s-io/k3s/releases/download", d.serve(http.FileServer(http.Dir(makers))), "https://os.example", site, "v1.35.2+k3s1", firstK3s, "v1.35.3+k3s1", patchK3s)
	d.Run("sh", "-ec", "cd "+shelf+"; minisign -G -W -p minisign.pub -s minisign.key; "+manual.Replace(commandsUnder(t, "publishing.md", "## k3s, k0s or a kubelet"))).Want(0, "a patch from")

	boot := d.Get("{.status.nodeInfo.bootID}", "node/node-1")
	d.Plugin("upgrade", "follow", "stable", "--yes", "--soak=0s", "--interval=5s", "--catalog", site+"/catalog.yaml", "--catalog-key", shelf+"/minisign.pub").Want(0)
	d.shows("osupgradeprogresses", "{..agent.message}", "waiting to pull the container image "+registry+"/dns:2", "connection refused")
	log := &d.Start("docker-registry", "serve", File(t, fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", t.TempDir(), registry))).Out
	d.shows("osupgrades", "{..status.message} {..haltedBy.cause}", "the registry has no such image Site")
	Equal(t, "the boot", d.Get("{.status.nodeInfo.bootID}", "node/node-1"), boot)
	d.noCordons()

	Check(t, remote.Write(Must(name.ParseReference(registry+"/dns:2", name.Insecure))(t), Must(random.Image(1024, 1))(t)))
	d.shows("osupgradepolicy/default", "{.status.message}", "every node runs "+patchK3s)
	Contains(t, d.On("node-1", "ctr -n k8s.io images ls -q")+log.String(), registry+"/dns:2", "!unused")
	Contains(t, d.Get("{..agent.sources}", "osupgradeprogresses"), `"idleSlot"`, `!"server"`)
}
