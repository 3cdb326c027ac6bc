//go:build linux && !unit

package agent

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func (b *board) has(verbs string) { b.write("board/features", "printf '%s\\r\\n' "+verbs+"; exit") }

func TestAHookThatRefusesToListItsFeaturesHasNone(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/features", "echo check install; exit 2")
	b.write("board/activate", `echo "$PATH" >path`)
	b.start(nil)
	b.await(b.order(reboot, b.serveFile(served), served), "Booted "+NewVersion)
	Contains(t, b.read("calls"), "!check", "!install", "!healthy", "!running")
	Equal(t, "PATH", b.read("path"), hookPath+"\n")
	Contains(t, string(Must(os.ReadFile(filepath.Join(Root(), "docs", "boot-hook.md")))(t)), hookPath)

	b.write("board/features", "kill -KILL $$")
	b.await(b.order(stage, b.serveFile(served), served), "Failed", "boot hook features")
}

func TestABoardThatWouldNotFallBackIsNeitherWrittenNorArmed(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.has("check")
	b.write("board/check", "echo no trials here >&2; exit 1")
	b.start(nil)
	b.awaitOSNode("NoFallback: boot hook check", "no trials here")
	p := b.order(stage, b.serveFile(served), served)
	b.await(p, "Failed", "no trials here")
	Equal(t, "the idle slot", strings.Trim(b.read("b"), "\x00"), "")

	b.take("check")
	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Staged")
	b.write("board/check", "exit 1")
	b.edit(p, func() { p.Spec.Step = reboot })
	b.await(p, "Failed", "boot hook check")
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestTheRunningSlotIsRefusedThoughItIsNotMounted(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.has("running")
	b.write("proc/1/mountinfo", "1 0 0:2 / / rw - tmpfs root rw\n")
	b.write("board/slot", "ln -f a twin; echo /board/twin; exit")
	b.start(nil)
	b.await(b.order(stage, b.serveFile(served), served), "Failed", "this slot is the running slot /board/a")
}

func TestASlotIsNotConfirmedUntilItIsHealthy(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.has("healthy")
	b.write("board/healthy", "echo the modem is gone >&2; exit 1")
	p := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Rebooting", "the modem is gone")
	Equal(t, "confirmations", b.calls("confirm"), 0)
	// Reboot the node, as the board's deadline would. The node falls back, and the old slot need not pass the health check.
	b.restart(true)
	b.await(p, "Booted "+OldVersion, "the modem is gone")

	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Rebooting", "the modem is gone")
	b.take("healthy")
	b.await(p, "Booted "+NewVersion, "!modem")
}

func TestAHookThatInstallsGetsTheCheckedFile(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.has("install running")
	b.write(downloadPath, "left by a power cut")
	b.start(nil)
	gone := func() {
		t.Helper()
		Eventually(t, func() error {
			_, err := os.Stat(filepath.Join(b.root, downloadPath))
			return Holds(fmt.Sprint(err), "no such file")
		})
	}
	b.awaitOSNode("SlotIdle")
	gone()

	b.await(b.order(stage, b.serveFile(goodImage), served), "Failed", "checksum is wrong")
	b.await(b.order(stage, b.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9000000000000000")
		_, _ = w.Write(served[:10])
	}), nil), "Failed", "does not fit")
	Equal(t, "installs", b.calls("install"), 0)
	b.write("board/install", "echo bad signature >&2; exit 1")
	b.await(b.order(reboot, b.serveFile(served), served), "Failed", "boot hook install", "bad signature")

	// The upgrade must succeed although this sleep exceeds the hook timeout of 5 seconds, because the "install" verb has a longer timeout.
	b.write("board/install", "sleep 6")
	p := b.order(reboot, b.serveFile(goodImage), goodImage)
	b.await(p, "Booted "+NewVersion)
	b.awaitOSNode("runs "+NewVersion+"/"+Checksum(goodImage), "idle "+OldVersion+"/,")
	gone()

	b.take("install")
	b.write("board/wont-boot", "")
	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Failed", "fell back")
	b.has("install")
	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Failed", "to detect a fallback")
	Equal(t, "calls of slot", b.calls("slot"), 0)
}
