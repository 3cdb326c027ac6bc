//go:build boards

package boards

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// node is a board with a kubelet and the agent, in a cluster whose other node runs the controller.
type node struct {
	*board
	Live

	// images and catalogs map a version to the path of its image, and to the path of its catalog.
	images, catalogs map[string]string
	servers          []*httptest.Server
	// stall, if set, makes the board's next download hang partway through.
	stall atomic.Pointer[stall]
}

type stall struct {
	share   float64
	reached chan struct{}
}

func newNode(t *testing.T, kind string) *node {
	n := &node{Live: NewLive(t), board: newBoard(t, kind), images: map[string]string{}, catalogs: map[string]string{}}
	for _, version := range []string{OldVersion, NewVersion} {
		n.images[version] = n.image(version, version, "")
		n.catalogs[version] = n.catalog(version, n.images[version])
	}
	n.join(n.images[OldVersion])
	n.awaitUpgradable(OldVersion)
	n.run("sync", 0)
	return n
}

// join boots the board into the cluster, and installs the controller and the agent. `image` is the path of the OS image for slot a. On a
// "debian" board, it is instead the path of the initial kubelet.
func (n *node) join(image string) {
	n.hack("emulator", "join", n.kind, n.dir)
	n.hack("emulator", "disk", n.kind, n.dir, image)
	n.powerOn()
	// Once the board is off, no kubelet finishes the deletion of its pods. Deleting the Node lets the cluster remove them.
	n.t.Cleanup(func() { n.Kubectl("delete", "node", "board", "--ignore-not-found").Want(0) })
	n.Plugin("install", "--image", n.Image).Want(0)
	n.up()
	n.await("create", "node/board")
	n.await("condition=Ready", "node/board")

	archives := filepath.Join(Root(), "bin", "images", "image-")
	n.Plugin("image", "load", "board", "--yes", "--borrow=localhost/busybox:test", "--archive", archives+"amd64.tar", "--archive", archives+"arm64.tar").Want(0, "node/board loaded")
	n.Plugin("install", "agent").Want(0, "agent is ready")
}

// catalog serves an image in the format that this kind of board installs, and returns the path of a catalog that lists it.
func (n *node) catalog(version, image string) string {
	file := n.shipped(image)
	if n.kind != "rauc" && n.kind != "debian" {
		n.host.Run("zstd", "-q", file).Want(0)
		file += ".zst"
	}
	content := Must(os.ReadFile(file))(n.t)
	server := &httptest.Server{Listener: Listen(n.t, Gateway), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.RemoteAddr, Gateway+":") || n.stall.Load() == nil {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
			return
		}
		stall := n.stall.Swap(nil)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = io.CopyN(w, bytes.NewReader(content), int64(stall.share*float64(len(content))))
		close(stall.reached)
		<-n.t.Context().Done()
	})}}
	server.Start()
	n.servers = append(n.servers, server)
	n.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return File(n.t, strings.ReplaceAll(Catalog(server.URL+"/image", content), NewVersion, version))
}

// chunked packs an image with the command "catalog add", serves the packed image, and returns the path of its catalog.
func (n *node) chunked(version string) string {
	server := &httptest.Server{Listener: Listen(n.t, Gateway), Config: &http.Server{Handler: http.FileServer(http.Dir(n.dir))}}
	server.Start()
	n.servers = append(n.servers, server)
	n.t.Cleanup(server.Close)
	n.Plugin("catalog", "add", n.path("catalog"), n.images[version], "--version", version, "--stable", "--url", server.URL+"/chunked", "--output", n.path("chunked")).Want(0)
	return n.path("catalog")
}

func (n *node) start(catalog string, flags ...string) *Process {
	n.t.Helper()
	return n.Plugin(append([]string{"upgrade", "start", "stable", "--yes", "--allow-downgrade", "--soak=0s", "--catalog", catalog}, flags...)...)
}

// awaitUpgradable waits until the agent has reported from the current boot and the node is upgradable. It then checks the reported version.
func (n *node) awaitUpgradable(version string) {
	n.t.Helper()
	boot := n.run("cat /proc/sys/kernel/random/boot_id", 0)
	n.await("jsonpath={.status.bootID}="+boot, "osnode/board")
	n.await("condition=Upgradable", "osnode/board")
	Equal(n.t, "the OSNode's version", n.Get("{.status.version}", "osnode/board"), version)
}

// await waits until object meets the condition `what`. It uses "kubectl wait", because polling would take processor time from the emulated
// board.
func (n *node) await(what, object string) {
	n.t.Helper()
	n.Kubectl("wait", "--for="+what, "--timeout="+WaitTimeout.String(), object).Want(0)
}

// runsForGood checks that the board runs an intact image of the given version, and that the running slot is the bootloader's default. It
// also checks that the node is upgradable, and that no node is cordoned.
func (n *node) runsForGood(version string) {
	n.t.Helper()
	n.heard = len(n.power.Out.String())
	slot := map[string]string{"/dev/nvme0n1p4": "a", "/dev/nvme0n1p5": "b"}[n.run(hook+"running", 0)]
	Equal(n.t, "the version", n.run(hook+"version", 0), version)
	if !n.holds(slot, n.images[version]) {
		n.t.Fatalf("slot %q differs from the image %s, want every byte of %s in it", slot, n.images[version], version)
	}
	n.run("head -c 160 /dev/nvme0n1p2", 0, "=boot-"+slot)
	n.awaitUpgradable(version)
	Equal(n.t, "cordons", n.Get("{..unschedulable}", "nodes"), "")
}

// These tests run in parallel. The slowest come first, so that the whole run ends sooner.
func TestPowerCutsWithSeed1(t *testing.T) { powerCuts(t, 1) }
func TestPowerCutsWithSeed2(t *testing.T) { powerCuts(t, 2) }
func TestRolloutOnRAUC(t *testing.T)      { rollout(t, "rauc") }
func TestRolloutOnUBoot(t *testing.T)     { rollout(t, "u-boot") }
func TestRolloutOnGRUB(t *testing.T)      { rollout(t, "grub") }

func rollout(t *testing.T, kind string) {
	n := newNode(t, kind)
	n.news()
	bad := n.start(n.catalog(NewVersion, n.image("bad", NewVersion, "panic")))
	bad.Want(1, "RolledBack", "the node came back with "+OldVersion)
	t.Log(&bad.Out, &bad.Err)
	Equal(t, "boots", boots(n.news()), "trial b, default a")
	n.runsForGood(OldVersion)
	n.Plugin("upgrade", "abort").Want(0)

	catalog := n.catalogs[NewVersion]
	// On U-Boot, also test that a packed image reuses chunks from the running slot. Erase the idle slot first, because the bad image there is
	// much like the good one, and could supply the same chunks.
	if kind == "u-boot" {
		n.run("dd if=/dev/zero of=$("+hook+"slot) bs=1M count=256 conv=fsync", 0)
		catalog = n.chunked(NewVersion)
	}
	good := n.start(catalog)
	good.Want(0, "1 of 1 node upgraded")
	t.Log(&good.Out, &good.Err, n.Plugin("nodes").Want(0, NewVersion+"  "+OldVersion))
	Equal(t, "boots", boots(n.news()), "trial b")
	n.runsForGood(NewVersion)
	if kind == "u-boot" {
		var status upgrade.View
		Check(t, json.Unmarshal([]byte(n.Plugin("upgrade", "status", "-o", "json").Want(0)), &status))
		from := status.Nodes[0].Sources
		if from.Server <= 0 || from.RunningSlot <= 4*from.Server {
			t.Fatalf("got the sources %+v, want some bytes from the server, and over four times as many from the running slot", from)
		}
	}

	for _, server := range n.servers {
		server.Close()
	}
	n.Plugin("upgrade", "rollback", "--yes", "--soak=0s").Want(0, "1 of 1 node rolled back")
	Equal(t, "boots", boots(n.news()), "trial a")
	n.runsForGood(OldVersion)
}

// powerCuts cuts the power three times in each of five steps of an upgrade. The moment of each cut is random, and derived from seed.
func powerCuts(t *testing.T, seed uint64) {
	n, random := newNode(t, "u-boot"), rand.New(rand.NewPCG(seed, 0))
	linger := func(d time.Duration) { time.Sleep(time.Duration(random.Float64() * float64(d))) }
	var next *stall
	reach := map[string]func(){
		"download": func() {
			select {
			case <-next.reached:
			case <-time.After(WaitTimeout):
				t.Fatal("nothing was downloaded")
			}
		},
		// Wait until a random share of the image is written. The kernel's count of written sectors restarts at zero with each boot, so it does
		// not include the writes from before the last power cut.
		"write": func() {
			sectors := int64(random.Float64()*float64(Must(os.Stat(n.images[OldVersion]))(t).Size())) / 512
			n.run(fmt.Sprintf(`stat=/sys/class/block/$(basename $(%sslot))/stat; until read -r _ _ _ _ _ _ n _ <$stat; [ $n -ge %d ]; do sleep 0.2; done`, hook, sectors), 0)
		},
		"activate": func() { n.see("boot-hook activate"); linger(2 * time.Second) },
		"trial":    func() { n.see("monok8s: trial boot"); linger(20 * time.Second) },
		"confirm":  func() { n.see("boot-hook confirm"); linger(time.Second) },
	}

	from, to, halted := OldVersion, NewVersion, false
	for range 3 {
		next = &stall{0.9 * random.Float64(), make(chan struct{})}
		n.stall.Store(next)
		// Damage the idle slot. If it still held the target image, the agent would skip the download.
		n.run("dd if=/dev/zero of=$("+hook+"slot) bs=1M count=1 conv=fsync", 0)
		for _, steps := range [][]string{{"download", "write", "activate"}, {"trial"}, {"confirm"}} {
			n.news()
			if halted {
				n.Plugin("upgrade", "retry").Want(0)
			} else {
				n.start(n.catalogs[to], "--wait=false").Want(0)
			}
			for _, step := range steps {
				reach[step]()
				n.cutPower()
				n.news()
				n.powerOn()
				version := n.up()
				booted := boots(n.news())
				if slot := booted[len(booted)-1:]; !n.holds(slot, n.images[version]) {
					t.Fatalf("after a cut in %s, slot %q differs from the image %s, want every byte of %s in it", step, slot, n.images[version], version)
				}
				t.Logf("cut in %s: %s, with %s", step, booted, version)
			}

			outcome := n.Plugin("upgrade", "status", "--watch")
			if halted = outcome.Code() != 0; halted {
				outcome.Want(1, "RolledBack", "the node came back with "+from+", not "+to)
			} else {
				outcome.Want(0, "1 of 1 node upgraded")
				from, to = to, from
			}
			t.Logf("halted: %t; the board should run %s", halted, from)
			n.runsForGood(from)
		}
	}
	if halted {
		n.Plugin("upgrade", "retry").Want(0)
		n.Plugin("upgrade", "status", "--watch").Want(0, "1 of 1 node upgraded")
		n.runsForGood(to)
	}
}
