//go:build linux && !unit

package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestMain(m *testing.M) { Main(m) }

const slotSize = 4 << 20

// hook is a boot hook that keeps its state in the folder "board". For every verb except "running", the hook first sources the file
// board/VERB, if that file exists. A test writes such a file to change what the verb does.
const hook = `#!/bin/sh
cd "$(dirname "$0")/../../board"
echo "$1" >>calls
[ "$1" != running ] || { echo /board/$(cat running); exit; }
[ ! -e "$1" ] || . "./$1"
idle=a; [ "$(cat running)" = b ] || idle=b
case $1 in
  version) head -n 1 "$(cat running)" ;;
  slot) echo /dev/idle; ln -sfn /board/$idle ../dev/idle ;;
  activate) echo $idle >trial ;;
  reboot) touch rebooting ;;
  confirm) rm -f trial; cp running permanent ;;
  install) cp "..$2" $idle ;;
esac
`

// board simulates a node. A temporary folder serves as the node's file system, and two files in it serve as the slots. The test acts as the
// node's bootloader and kubelet.
type board struct {
	*ControlPlane

	t            *testing.T
	node, root   string
	log          Buffer
	boots        int
	stop         func() error
	peerAddr     string
	retryTimeout time.Duration
}

var boards atomic.Int32

func newImage(version string) []byte {
	image := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image[:2<<20])
	copy(image, version+"\n")
	return image
}

func packed(image []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	return encoder.EncodeAll(image, nil)
}

var (
	oldImage, goodImage = newImage(OldVersion), newImage(NewVersion)
	served              = packed(goodImage)
)

func newCluster(t *testing.T) *ControlPlane {
	t.Helper()
	c := Borrow(t)
	Install(t, c.Client, component.Controller)
	return c
}

func newBoard(t *testing.T, c *ControlPlane) *board {
	t.Helper()
	b := &board{ControlPlane: c, t: t, node: fmt.Sprint("node-", boards.Add(1)), root: t.TempDir()}
	b.write(component.BootHook, hook)
	b.write("dev/null", "")
	b.write("proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /board/a rw\n")
	b.write("board/a", string(oldImage))
	b.write("board/b", "")
	b.write("board/permanent", "a\n")
	for _, slot := range []string{"a", "b"} {
		Check(t, os.Truncate(filepath.Join(b.root, "board", slot), slotSize))
	}
	Check(t, c.Create(t.Context(), Node(b.node)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the agent's log:\n%s", &b.log)
		}
	})
	b.boot()
	return b
}

func (b *board) write(path, content string) {
	path = filepath.Join(b.root, path)
	Check(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child process writes the file. If this process opened the file for writing, a process forked by a parallel test could inherit the
	// descriptor, and executing the file would then fail with ETXTBSY.
	Shell{T: b.t}.Feed(content).Run("sh", "-c", `cat >"$0" && chmod 755 "$0"`, path).Want(0)
}

func (b *board) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(b.root, "board", name)) // a missing file reads as empty
	return string(content)
}

// wantImage fails the test unless the slot's content begins with the image.
func (b *board) wantImage(what, slot string, image []byte) {
	b.t.Helper()
	content := []byte(b.read(slot))
	Equal(b.t, "the checksum of "+what, Checksum(content[:min(len(content), len(image))]), Checksum(image))
}

// take removes a file from the folder "board", and reports whether the file existed.
func (b *board) take(name string) bool { return os.Remove(filepath.Join(b.root, "board", name)) == nil }

// boot simulates a power-on, and checks that the slot that boots holds a complete image.
func (b *board) boot() {
	b.t.Helper()
	slot := b.read("permanent")
	if trial := b.read("trial"); b.take("trial") && !b.take("wont-boot") {
		slot = trial
	}
	b.take("rebooting")
	content := []byte(b.read(strings.TrimSpace(slot)))
	if !bytes.HasPrefix(content, oldImage) && !bytes.HasPrefix(content, goodImage) {
		b.t.Fatalf("slot %s was booted without a whole image", slot)
	}
	b.boots++
	b.write("board/running", slot)
	b.write("proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /board/"+strings.TrimSpace(slot)+" rw\n")
	b.write("proc/sys/kernel/random/boot_id", fmt.Sprintln("boot", b.boots))
	node := Node(b.node)
	Check(b.t, EditStatus(b.t.Context(), b.Client, node, func() { node.Status.NodeInfo.BootID = fmt.Sprint("boot ", b.boots) }))
}

func (b *board) start(checkpoint func(string)) { b.startWith(b.Config, checkpoint) }

func (b *board) startWith(config *rest.Config, checkpoint func(string)) {
	b.stop = Background(b.t, func(ctx context.Context) error {
		return Run(ctx, config, Options{
			NodeName: b.node, HostRoot: b.root, HealthAddr: "0", PeerAddr: cmp.Or(b.peerAddr, "127.0.0.1:0"), HookTimeout: 5 * time.Second,
			Logger: slog.New(slog.NewTextHandler(&b.log, nil)), checkpoint: checkpoint, backoff: time.Millisecond, retryTimeout: cmp.Or(b.retryTimeout, 100*time.Millisecond),
		})
	})
}

func httpServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func (b *board) serve(handler http.HandlerFunc) string {
	return strings.Replace(httpServer(b.t, handler), "//", "//user:hunter2@", 1) + "/image?token=hunter2"
}

func (b *board) serveFile(content []byte) string {
	return b.serve(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

func (b *board) order(step v1alpha1.Step, url string, content []byte) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	return b.create(v1alpha1.OSUpgradeProgressSpec{Step: step, Image: v1alpha1.Image{URL: url, Checksum: Checksum(content)}})
}

func (b *board) create(spec v1alpha1.OSUpgradeProgressSpec) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	p := &v1alpha1.OSUpgradeProgress{Spec: spec}
	p.GenerateName, p.Spec.NodeName, p.Spec.Image.Version = b.node+"-", b.node, NewVersion
	Check(b.t, b.Create(b.t.Context(), p))
	return p
}

// report reloads p, and returns the agent's status as "STATE VERSION MESSAGE". It returns "" if the agent has not yet reported on the
// current attempt.
func (b *board) report(p *v1alpha1.OSUpgradeProgress) string {
	Check(b.t, b.Get(b.t.Context(), client.ObjectKeyFromObject(p), p))
	if p.CurrentState() == "" {
		return ""
	}
	return fmt.Sprint(p.Status.Agent.State, " ", p.Status.Agent.RunningVersion, " ", p.Status.Agent.Message)
}

// await waits until the agent's report matches all the parts, and meanwhile reboots the board whenever the hook requests a reboot. It then
// checks that the test secret "hunter2" is in neither the report nor the agent's log.
func (b *board) await(p *v1alpha1.OSUpgradeProgress, parts ...string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		if b.take("rebooting") {
			b.restart(true)
		}
		return Holds(b.report(p), parts...)
	})
	Contains(b.t, b.log.String()+b.report(p), "!hunter2")
}

func (b *board) restart(powerCut bool) {
	Check(b.t, b.stop())
	if powerCut {
		b.boot()
	}
	b.start(nil)
}

func (b *board) calls(verb string) int { return strings.Count(b.read("calls"), verb+"\n") }
