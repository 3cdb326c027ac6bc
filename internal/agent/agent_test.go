//go:build linux && !unit

package agent

import (
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const stage, reboot = v1alpha1.StepStage, v1alpha1.StepReboot

// Each run is interrupted at one checkpoint, either by a power cut or by a crash of only the agent.
func TestTheNodeSurvivesACutAtEveryStep(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, step := range []string{"journal staging", "slot write", "journal staged", "journal armed", "hook activate", "hook reboot", "hook confirm", "journal booted"} {
		for _, at := range []string{"before " + step, "after " + step} {
			for _, powerCut := range []bool{true, false} {
				t.Run(fmt.Sprint(at, ", power cut ", powerCut), func(t *testing.T) {
					b := newBoard(t, c)
					b.cutAt(b.order(reboot, b.serveFile(served), served), at, powerCut, OldVersion, NewVersion)
				})
			}
		}
	}
}

// dieAt returns a checkpoint function that simulates the agent's death. At the checkpoint whose name is `at`, the function sets `dead` to
// true and panics. It also panics at every later checkpoint, so that the agent can no longer change the node.
func dieAt(at string, dead *atomic.Bool) func(string) {
	return func(name string) {
		if dead.Load() || name == at {
			dead.Store(true)
			panic("dead")
		}
	}
}

func (b *board) cutAt(p *v1alpha1.OSUpgradeProgress, at string, powerCut bool, from, to string) {
	var dead atomic.Bool
	checkpoint := dieAt(at, &dead)
	b.start(checkpoint)
	Eventually(b.t, func() error {
		if !dead.Load() && at != "after hook reboot" && b.take("rebooting") {
			Check(b.t, b.stop())
			b.boot()
			b.start(checkpoint)
		}
		return Holds(fmt.Sprintf("the agent has died at %q: %t", at, dead.Load()), ": true")
	})
	b.restart(powerCut)

	// The node falls back if the power is cut after the journal says "armed" but before the slot is activated, or after the new image has
	// booted but before it is confirmed.
	want := to
	if powerCut && (at == "after journal armed" || at == "before hook activate" || at == "before hook confirm") {
		want = from
	}
	b.await(p, "Booted "+want)
	Equal(b.t, "the permanent slot", b.read("permanent"), b.read("running"))
	b.wantNoTrial()
	if asked := b.calls("reboot"); asked > 1 && (powerCut || at != "after hook reboot") {
		b.t.Errorf("the hook was asked to reboot %d times", asked)
	}
}

func (b *board) wantNoTrial() {
	b.t.Helper()
	slot := b.read("trial")
	if b.take("trial") {
		b.t.Fatalf("a trial of slot %q is armed, want no trial", slot)
	}
}

func TestEveryFormatAndSourceIsStaged(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.start(nil)
	var zipped bytes.Buffer
	writer := Must(gzip.NewWriterLevel(&zipped, gzip.BestSpeed))(t)
	Must(writer.Write(goodImage))(t)
	Check(t, writer.Close())
	b.write("data/image", string(served))

	// flaky starts a server that breaks each connection after a number of bytes. If ranges is true, a download can resume where it broke
	// off. If ranges is false, the server always sends the file from its start, but sends more bytes on each new connection.
	flaky := func(ranges bool) string {
		var connections atomic.Int32
		return b.serve(func(w http.ResponseWriter, r *http.Request) {
			limit := 100 << 10
			if !ranges {
				r.Header.Del("Range")
				limit = int(connections.Add(1)) * 700 << 10
			}
			http.ServeContent(&breakingWriter{w, limit}, r, "", time.Time{}, bytes.NewReader(served))
		})
	}
	private := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(served) }))
	t.Cleanup(private.Close)

	for url, content := range map[string][]byte{
		b.serveFile(goodImage): goodImage, b.serveFile(zipped.Bytes()): zipped.Bytes(),
		"file:///data/image": served, flaky(true): served, flaky(false): served, private.URL: served,
	} {
		b.write("board/b", string(make([]byte, slotSize)))
		p := b.order(stage, url, content)
		if url == private.URL {
			b.await(p, "Failed", "certificate")
			p = &v1alpha1.OSUpgradeProgress{Spec: p.Spec}
			p.Name, p.Spec.Image.CABundle = "trusting", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))
			Check(t, b.Create(t.Context(), p))
		}
		b.await(p, "Staged "+OldVersion)
		b.wantImage("the image from "+url, "b", goodImage)
		Check(t, b.Delete(t.Context(), p))
	}
	Equal(t, "activations", b.calls("activate"), 0)
}

type breakingWriter struct {
	http.ResponseWriter

	left int
}

func (w *breakingWriter) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}

func TestBadInputFailsWithItsReasonAndNeverArms(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	corrupt := bytes.Clone(served)
	corrupt[len(corrupt)/2] ^= 1
	serving := func(content []byte) func(*board) (string, []byte) {
		return func(b *board) (string, []byte) { return b.serveFile(content), content }
	}
	with := func(path, content string) func(*board) (string, []byte) {
		return func(b *board) (string, []byte) { b.write(path, content); return serving(served)(b) }
	}
	for reason, prepare := range map[string]func(*board) (string, []byte){
		"HTTP 404":          func(b *board) (string, []byte) { return b.serve(http.NotFound), served },
		"checksum is wrong": func(b *board) (string, []byte) { return b.serveFile(served), corrupt },
		"cut off after": func(b *board) (string, []byte) {
			return b.serve(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", fmt.Sprint(len(served)))
				_, _ = w.Write(served[:1000])
			}), served
		},
		"is corrupt":                 serving(corrupt),
		"corrupt: unexpected EOF":    serving(served[:len(served)/2]),
		"too small":                  serving(packed(make([]byte, slotSize+1))),
		"is a qcow2 disk":            serving([]byte("QFI\xfb...")),
		"is empty":                   serving(nil),
		"mounted on /mnt":            with("proc/1/mountinfo", "2 1 7:0 / /mnt rw - ext4 /board/b rw\n"),
		"mounted on /":               with("board/slot", "echo /board/a; exit"),
		"exit status 3: no such env": with("board/slot", "echo no such env >&2; exit 3"),
		"did not finish within":      with("board/version", "sleep 600"),
		"must print one short line":  with("board/version", "exit 0"),
		"hook activate":              with("board/activate", "echo b >trial; exit 1"),
		"hook reboot":                with("board/reboot", "exit 1"),
		"journal":                    with("var/lib/monok8s/agent/journal.json", "{"),
		"in format 2":                with("var/lib/monok8s/agent/journal.json", `{"format":2}`),
		"is missing": func(b *board) (string, []byte) {
			Check(t, os.RemoveAll(filepath.Join(b.root, "etc")))
			return serving(served)(b)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			b := newBoard(t, c)
			url, content := prepare(b)
			p := b.order(reboot, url, content)
			b.start(nil)
			b.await(p, "Failed", reason)
			b.wantNoTrial()
			Equal(t, "boots", b.boots, 1)
			b.wantImage("the running slot", "a", oldImage)
		})
	}
}

func (b *board) edit(p *v1alpha1.OSUpgradeProgress, change func()) {
	b.t.Helper()
	Check(b.t, Edit(b.t.Context(), b.Client, p, change))
}

func TestAFallbackIsReportedAndNotFlashedAgain(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/wont-boot", "")
	p := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Booted "+OldVersion)
	b.restart(true)
	Throughout(t, time.Second, func() error { return Holds(fmt.Sprintf("(%d)", b.calls("activate")), "(1)") })

	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Booted "+NewVersion)

	// In a reinstall, both slots hold the requested version. The agent must therefore detect a fallback by checking which slot is running.
	b.write("board/wont-boot", "")
	b.edit(p, func() { p.Spec.Attempt++ })
	b.await(p, "Failed", "fell back")
}

func TestAStagedSlotIsProvedAgain(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	var downloads atomic.Int32
	p := b.order(stage, b.serve(func(w http.ResponseWriter, _ *http.Request) { downloads.Add(1); _, _ = w.Write(served) }), served)
	b.start(nil)
	b.await(p, "Staged")
	b.restart(true)
	Eventually(t, func() error { b.report(p); return Holds(p.Status.Agent.BootID, "boot 2") })
	Equal(t, "downloads", downloads.Load(), 1)

	b.write("board/b", "X"+b.read("b")[1:])
	b.edit(p, func() { p.Spec.Step = reboot })
	b.await(p, "Failed", "differs from the data that was written")
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestAnOrderThatEndedWhileTheAgentWasAwayIsIgnored(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.order(stage, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Staged")
	Check(t, b.stop())
	b.edit(p, func() { p.Spec.Step = reboot })
	Check(t, EditStatus(t.Context(), b.Client, p, func() { p.Status.Phase = v1alpha1.NodeSkipped }))
	b.start(nil)
	b.await(b.order(stage, b.serveFile(served), served), "Staged")
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestAClaimLosesToAWithdrawal(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.order(stage, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Staged")
	// Make the hook's "version" verb block on its second call. The first call comes when the agent inspects its node. The second comes just
	// before the agent accepts the reboot request, so the test can withdraw the request at that moment.
	Check(t, b.stop())
	b.write("board/version", "if [ -e inspected ]; then echo yes >held; while [ -e held ]; do sleep 0.05; done; rm version; fi; touch inspected")
	b.edit(p, func() { p.Spec.Step = reboot })
	b.start(nil)
	Eventually(t, func() error { return Holds(b.read("held"), "yes") })
	b.edit(p, func() { p.Spec.Step = stage })
	b.take("held")
	b.log.Await(t, "cannot report the state Rebooting")
	b.await(p, "Staged")
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestNothingIsStagedOverAnUnconfirmedBoot(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/confirm", "exit 1")
	first := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	// While the slot is unconfirmed, the agent must keep reporting Rebooting, so that the controller keeps the node cordoned.
	b.await(first, "Rebooting "+OldVersion, "hook confirm")
	b.await(b.order(stage, b.serveFile(served), served), "Failed", "hook confirm")
	b.wantImage("the old slot", "a", oldImage)
}

func TestALostJournalNeverCostsTheOldSlot(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	Eventually(t, func() error { return Holds(fmt.Sprint("the hook was asked to reboot: ", b.take("rebooting")), "true") })
	Check(t, b.stop())
	Check(t, os.RemoveAll(filepath.Join(b.root, "var")))
	b.restart(true)
	b.await(p, "Booted "+NewVersion)
	Equal(t, "boots", b.boots, 2)
	b.wantImage("the old slot", "a", oldImage)
}

func TestADownloadShowsProgressAndCanBeCalledOff(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	var hungUp sync.WaitGroup
	hungUp.Add(1)
	p := b.order(stage, b.serve(func(w http.ResponseWriter, r *http.Request) {
		defer hungUp.Done()
		w.Header().Set("Content-Length", fmt.Sprint(len(served)))
		_, _ = w.Write(served[:1<<20])
		<-r.Context().Done()
	}), served)
	b.start(nil)
	Eventually(t, func() error {
		b.report(p)
		return Holds(fmt.Sprintf("%+v", p.Status.Agent), fmt.Sprintf("Bytes:%d TotalBytes:%d", 1<<20, len(served)))
	})
	Check(t, b.Delete(t.Context(), p))
	hungUp.Wait()
}
