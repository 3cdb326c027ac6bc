//go:build linux && !unit

package agent

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// awaitOSNode waits until a summary of the OSNode's status contains every string in parts, and returns the OSNode. The summary has the form
// "BOOT runs VERSION/CHECKSUM, idle VERSION/CHECKSUM, REASON: MESSAGE".
func (b *board) awaitOSNode(parts ...string) (osNode *v1alpha1.OSNode) {
	b.t.Helper()
	Eventually(b.t, func() error {
		osNode = &v1alpha1.OSNode{}
		if err := b.Get(b.t.Context(), client.ObjectKey{Name: b.node}, osNode); err != nil {
			return err
		}
		s, idle := osNode.Status, "unknown"
		if s.IdleSlot != nil {
			idle = s.IdleSlot.Version + "/" + s.IdleSlot.Checksum
		}
		return Holds(fmt.Sprintf("%s runs %s/%s, idle %s, %s: %s", s.BootID, s.Version, s.Checksum, idle, s.Conditions[0].Reason, s.Conditions[0].Message), parts...)
	})
	return osNode
}

func TestTheOSNodeFollowsTheSlots(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.start(nil)
	old, written := OldVersion+"/,", NewVersion+"/"+Checksum(served)+","
	first := b.awaitOSNode("boot 1 runs "+old, "idle /, SlotIdle")
	Equal(t, "the rest", fmt.Sprint(first.OwnerReferences[0].Kind, first.OwnerReferences[0].Name, first.Status.Architecture, *first.Status.IdleSlot),
		fmt.Sprint("Node", b.node, runtime.GOARCH, v1alpha1.IdleSlot{Path: "/dev/idle", Bytes: slotSize}))

	p := b.order(stage, b.serveFile(served), served)
	b.awaitOSNode("runs "+old, "idle "+written)
	b.write("board/confirm", "exit 1")
	b.edit(p, func() { p.Spec.Step = reboot })
	b.await(p, "hook confirm")
	b.awaitOSNode("boot 2 runs "+NewVersion, "Unconfirmed")
	b.take("confirm")
	b.await(p, "Booted")
	b.awaitOSNode("runs "+written, "idle "+old, "SlotIdle")

	// If the first bytes of a file show that it is not an image, the idle slot is left intact. If staging fails after writing has begun, as
	// with a wrong checksum, the OSNode no longer reports an image in the idle slot.
	page := []byte("<html>Sign in</html>")
	b.await(b.order(stage, b.serveFile(page), page), "Failed", "login page")
	b.restart(true)
	b.awaitOSNode("boot 3 runs "+written, "idle "+old)
	b.wantImage("the idle slot", "a", oldImage)
	b.await(b.order(stage, b.serveFile(served), nil), "Failed", "checksum is wrong")
	b.awaitOSNode("runs "+written, "idle /,")

	// Simulate an administrator who overwrites the running slot with the old image.
	b.write("board/b", string(oldImage))
	b.restart(true)
	b.awaitOSNode("boot 4 runs "+old, "idle /,")
}

func TestTheOSNodeSaysWhyANodeCannotBeUpgraded(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.start(nil)
	b.awaitOSNode("SlotIdle")
	Check(t, os.Remove(filepath.Join(b.root, component.BootHook)))
	b.awaitOSNode("NoHook: the boot hook /etc/monok8s/boot-hook is missing")
	b.write("board/version", "exit 0")
	b.write(component.BootHook, hook)
	b.awaitOSNode("HookFailed: boot hook version: the hook must print one short line")
	b.take("version")
	b.awaitOSNode("SlotIdle")
	b.write("board/version", `printf 'caf\351 %s' $$ >&2; exit 1`)
	garbled := b.awaitOSNode("HookFailed", "caf\ufffd")
	Throughout(t, 4*time.Second, func() error { return Holds(b.awaitOSNode().ResourceVersion+".", garbled.ResourceVersion+".") })
	b.write("board/slot", "echo /board/a; exit")
	b.take("version")
	b.awaitOSNode("runs "+OldVersion, "SlotUnusable: slot /board/a: the slot is mounted on /")
	b.take("slot")
	Check(t, b.Delete(t.Context(), b.awaitOSNode("SlotIdle")))
	b.awaitOSNode("SlotIdle")
}

func TestAnIdleAgentWritesNothing(t *testing.T) {
	t.Parallel()
	c := *newCluster(t)
	proxy := NewProxy(t, c.Client)
	c.Client = Must(kube.New(proxy.Config))(t)
	b := newBoard(t, &c)
	// Turn the peer listener off. In this test it would get a new port after the restart, and the agent would write the new address to the
	// OSNode. A real pod keeps its address.
	b.peerAddr = daemon.Off
	b.start(nil)
	b.awaitOSNode("SlotIdle")
	proxy.Writes()
	b.restart(false)
	inspections := b.calls("slot")
	Eventually(t, func() error {
		if got := b.calls("slot") - inspections; got < 2 {
			return fmt.Errorf("got %d inspections since the restart, want at least 2", got)
		}
		return nil
	})
	Throughout(t, time.Second, func() error { return Holds(fmt.Sprint(proxy.Writes()), "[]") })
}

func TestARedirectIsNotToldTheToken(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	var heard atomic.Value
	mirror, _, _ := strings.Cut(b.serve(func(w http.ResponseWriter, r *http.Request) {
		heard.Store(fmt.Sprint(r.URL, r.Header))
		_, _ = w.Write(served)
	}), "?")
	b.start(nil)
	b.await(b.order(stage, b.serve(http.RedirectHandler(strings.Replace(mirror, "user:hunter2@", "", 1), http.StatusFound).ServeHTTP), served), "Staged")
	Contains(t, heard.Load().(string), "!hunter2", "!Referer", "!Authorization")
}
