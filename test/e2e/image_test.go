//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"sigs.k8s.io/yaml"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const loadingPods = "-l=app.kubernetes.io/component=image-load"

// unload removes every container image except the pause image from the nodes. It also removes the label that marks the nodes as managed.
func unload(l Live) {
	l.T.Helper()
	for _, node := range []string{"node-1", "node-2"} {
		l.On(node, `pause=$(ctr -n k8s.io images ls name==localhost/busybox:test | awk 'NR == 2 {print $3}')
			ctr -n k8s.io images ls | awk -v pause=$pause 'NR > 1 && $3 != pause {print $1}' | xargs -r ctr -n k8s.io images rm --sync`)
	}
	l.Kubectl("label", "nodes", "--all", "monok8s.io/node-control-").Want(0)
	l.T.Cleanup(func() {
		l.Kubectl("label", "nodes", "--all", "monok8s.io/node-control-").Want(0)
		l.Cluster("load", filepath.Join(Root(), "dist", "image.tar")).Want(0)
	})
}

func TestKrewToARunningInstallWithNoRegistry(t *testing.T) {
	l := NewLive(t)
	unload(l)
	root, manifest := t.TempDir(), filepath.Join(Root(), "dist", "monok8s.yaml")
	archives := Must(filepath.Glob(filepath.Join(Root(), "dist", "kubectl-monok8s_v*_linux_*.tar.gz")))(t)
	Check(t, os.MkdirAll(filepath.Join(root, "index", "default", ".git"), 0o755))
	var strict struct {
		APIVersion, Kind string
		Metadata         struct{ Name string }
		Spec             struct {
			Version, Homepage, ShortDescription, Description, Caveats string
			Platforms                                                 []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, Sha256, Bin string
				Files            []struct{ From, To string }
			}
		}
	}
	Check(t, yaml.UnmarshalStrict(Must(os.ReadFile(manifest))(t), &strict))
	Equal(t, "the checksum", "sha256:"+strict.Spec.Platforms[0].Sha256, Checksum(Must(os.ReadFile(archives[0]))(t)))
	Check(t, os.Symlink(Must(exec.LookPath("krew"))(t), filepath.Join(root, "kubectl-krew")))
	t.Chdir(root)
	user := l
	user.Shell = l.With("KREW_ROOT="+root, "KREW_NO_UPGRADE_CHECK=1", "PATH="+root+":"+filepath.Join(root, "bin")+":"+filepath.Join(l.Dir, "bin"))
	user.Run("kubectl", "krew", "install", "--manifest", manifest, "--archive", archives[0]).Want(0, "kubectl_complete-monok8s")
	for _, file := range []string{"LICENSE", "image-amd64.tar", "image-arm64.tar", "boards/u-boot/boot.cmd", "boards/grub/boot-hook", "boards/rauc/boot-lib.sh"} {
		if size := Must(os.Stat(filepath.Join(root, "store", "monok8s", strict.Spec.Version, file)))(t).Size(); size > 25_000_000 {
			t.Errorf("%s has %d bytes", file, size)
		}
	}

	user.Plugin("version").Want(0, strict.Spec.Version)
	user.Plugin("install").Want(2, "run kubectl monok8s image load")
	user.Feed("n\n").Run("kubectl", "monok8s", "image", "load").Want(2, "node-1", "node-2", "privileged pod that runs localhost/pause:test", `the answer was not "yes"`)
	user.Plugin("image", "load", "--yes", "node-1", asUser(l, "loader", "image load")).Want(0, "node/node-1 loaded "+l.Image, "!node-2")
	user.Feed("y\n").Run("kubectl", "monok8s", "image", "load").Want(0, "node/node-1 already has", "node/node-2 loaded", "Next: kubectl monok8s install controller agent\n")
	Equal(t, "the names on a node", l.On("node-2", `ctr -n k8s.io images ls -q 'labels."io.cri-containerd.pinned"==pinned' | grep -v ^sha256:; ctr -n k8s.io images ls -q | grep -vc ^sha256:`), l.Image+"\n3")
	Eventually(t, func() error { return l.Kubectl("get", "pods,jobs", loadingPods).Is(0, "No resources") })
	user.Plugin("install").Want(0, "controller is ready")
	Equal(t, "diff", user.Plugin("diff").Want(0), "")
	user.Plugin("probe").Want(0, "healthy")

	Check(t, os.Symlink("kubectl-monok8s", filepath.Join(root, "bin", "kubectl_complete-monok8s")))
	Equal(t, "completion", strings.Join(strings.Fields(user.Run("kubectl", "__complete", "monok8s", "ssh", "no").Want(0)), " "), "node-1 node-2 :4")
}

func TestImageLoadThatIsCutOffLeavesNothingAndIsFinishedLater(t *testing.T) {
	l := NewLive(t)
	unload(l)
	l.Plugin("ssh", "node-1").Want(255, "run kubectl monok8s image load")
	load := []string{"monok8s", "image", "load", "node-1", "--yes", "--archive", filepath.Join(Root(), "dist", "image.tar")}
	link := NewLink(t, Gateway+":6443", 0, 1_000_000)
	doomed := l.With("KUBECONFIG="+File(t, strings.Replace(read(t, os.Getenv("KUBECONFIG")), Gateway+":6443", link.Address, 1))).Start("kubectl", load...)
	doomed.Err.Await(t, "sending, ")
	Check(t, doomed.Process.Kill())
	Eventually(t, func() error { return l.Kubectl("get", "pods,jobs", loadingPods).Is(0, "No resources") })
	Contains(t, l.On("node-1", "ctr -n k8s.io images ls -q")+l.Get("{.metadata.labels}", "node", "node-1"), "!node-control")

	// This quota refuses pods of the priority class system-node-critical, as GKE does. The load must still succeed.
	l.Kubectl("create", "-f", File(t, `apiVersion: v1
kind: ResourceQuota
metadata: {name: no-critical}
spec: {hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}}`)).Want(0)
	t.Cleanup(func() { l.Kubectl("delete", "quota", "no-critical").Want(0) })
	l.Run("kubectl", load...).Want(0, "node/node-1 loaded")
	l.Plugin("ssh", "node-1", "--", "hostname").Want(0, "node-1")
}

// freeAddress returns a free address on the nodes' network, for a server that must open its own listener.
func freeAddress(t *testing.T) string {
	listener := Listen(t, Gateway)
	Check(t, listener.Close())
	return listener.Addr().String()
}

func TestImagePushGoesToARegistryThatAKubeletPullsFrom(t *testing.T) {
	l := NewLive(t)
	unload(l)
	address, docker := freeAddress(t), t.TempDir()
	users := File(t, "pusher:"+string(Must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))(t))+"\n")
	registry := l.Start("docker-registry", "serve", File(t, fmt.Sprintf(
		"{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}, auth: {htpasswd: {realm: test, path: %q}}}", t.TempDir(), address, users)))
	registry.Err.Await(t, "listening on")

	ref, images := address+"/monok8s:v1", filepath.Join(Root(), "bin", "images")
	user := l
	user.Shell = l.With("DOCKER_CONFIG=" + docker)
	push := []string{"image", "push", ref, "--archive", filepath.Join(images, "image-arm64.tar"), "--archive", filepath.Join(images, "image-amd64.tar")}
	user.Plugin(push...).Want(2, "docker login "+address)
	Check(t, os.WriteFile(filepath.Join(docker, "config.json"), fmt.Appendf(nil, `{"auths":{%q:{"username":"pusher","password":"secret"}}}`, address), 0o600))
	user.Plugin(push...).Want(0, ref+" pushed as sha256:", "kubectl label node --all", "install controller agent --image "+ref)
	l.Run("curl", "-sS", "-u", "pusher:secret", "-H", "Accept: application/vnd.docker.distribution.manifest.list.v2+json", "http://"+address+"/v2/monok8s/manifests/v1").
		Want(0, `"architecture":"amd64"`, `"architecture":"arm64"`)

	for _, node := range []string{"node-1", "node-2"} {
		l.On(node, fmt.Sprintf(`mkdir -p /etc/containerd/certs.d/%s; echo '[host."http://%[1]s"]' >/etc/containerd/certs.d/%[1]s/hosts.toml`, address))
	}
	// This install creates the namespace, so that the pull secret can be created in it below.
	l.Plugin("install", "--wait=false").Want(0)
	l.Kubectl("create", "secret", "docker-registry", "pull", "--from-file=.dockerconfigjson="+filepath.Join(docker, "config.json")).Want(0)
	t.Cleanup(func() { l.Kubectl("delete", "secret", "pull").Want(0) })
	l.Plugin("install", "--image", ref, "--image-pull-secret=pull").Want(0, "controller is ready")
	Contains(t, l.Get("{..imageID}", "pods", controllerPods), address+"/monok8s@sha256:")
	l.Plugin("install", "agent").Want(2, "kubectl label node", "!image load")
	l.Kubectl("label", "node", "--all", "monok8s.io/node-control=true").Want(0)
	l.Plugin("install", "agent").Want(0, "agent is ready")
}

func TestProxyCarriesDownloadsAndNeverTheAPIServersTraffic(t *testing.T) {
	b := newBareBoards(t, "node-1")
	address := freeAddress(t)
	host, port, _ := strings.Cut(address, ":")
	proxy := b.Start("tinyproxy", "-d", "-c", File(t, "Listen "+host+"\nPort "+port+"\nLogLevel Info\nBasicAuth user secret\n"))
	proxy.Out.Await(t, "Accepting connections")
	b.Plugin("install", "--image", b.Image, "--proxy", "http://user:secret@"+address).Want(0)
	b.Plugin("install", "agent").Want(0, "agent is ready")
	t.Cleanup(func() { b.Kubectl("label", "nodes", "--all", "monok8s.io/node-control-").Want(0) })

	catalog := b.catalog(NewVersion + "\n")
	server := &httptest.Server{Listener: Listen(t, Gateway), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, catalog) })}}
	server.Start()
	t.Cleanup(server.Close)
	stage := func(name string) {
		b.Plugin("upgrade", "start", "stable", "--yes", "--paused", "--wait=false", "--catalog", server.URL+"/"+name).Want(0)
		Eventually(t, func() error { return b.Plugin("upgrade", "status").Is(0, "node-1  Staged") })
		b.Plugin("upgrade", "abort").Want(0)
		Eventually(t, func() error { return b.Plugin("upgrade", "status").Is(1, "Aborted") })
	}
	stage("through.yaml")
	proxy.Out.Await(t, "GET "+server.URL+"/through.yaml", "/os.img.gz")

	b.Plugin("install", "--no-proxy", "10.240.0.0/24").Want(0)
	stage("direct.yaml")
	Contains(t, proxy.Out.String(), "!direct.yaml", "!CONNECT 10.", "!:6443", "!10.241.0.1")
}
