//go:build boards

// Package boards tests the boot scripts and hooks in the top-level boards/ folder, by booting them on real firmware under emulation.
package boards

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestMain(m *testing.M) {
	WaitTimeout = 8 * time.Minute
	os.Exit(m.Run())
}

const hook = "/etc/monok8s/boot-hook "

// board is an emulated board that hack/emulator runs. As on real hardware, the board's own firmware, kernel and hook choose the slot to boot,
// with no help from the emulator.
type board struct {
	t         *testing.T
	host      Shell
	kind, dir string

	power *Process
	shell io.Writer
	// heard counts the bytes of shell output that the test has already consumed, and seen counts the consumed bytes of console output.
	heard, seen int
}

func newBoard(t *testing.T, kind string) *board {
	b := &board{t: t, host: Shell{T: t}, kind: kind, dir: t.TempDir()}
	Check(t, os.Mkdir(b.path("data"), 0o755))
	t.Cleanup(func() {
		if console := b.console(); t.Failed() {
			t.Logf("the console ends with:\n%s", strings.ReplaceAll(console[max(0, len(console)-6000):], "\x1b", ""))
		}
	})
	return b
}

func (b *board) path(name string) string { return filepath.Join(b.dir, name) }

func (b *board) hack(script string, args ...string) {
	b.t.Helper()
	b.host.Run(filepath.Join(Root(), "hack", script), args...).Want(0)
}

// image builds an OS image with the given version and fault, and returns its path. An empty fault gives a good image.
func (b *board) image(name, version, fault string) string {
	b.t.Helper()
	b.hack("os", "image", b.kind, version, b.path(name), fault)
	return b.path(name)
}

// shipped returns the path of an image in the format that this kind of board installs.
func (b *board) shipped(image string) string {
	b.t.Helper()
	if b.kind != "rauc" {
		return image
	}
	b.hack("os", "bundle", image, image+".raucb")
	return image + ".raucb"
}

func (b *board) powerOn() {
	b.t.Helper()
	in, out, err := os.Pipe()
	Check(b.t, err)
	defer in.Close()
	b.t.Cleanup(func() { _ = out.Close() })
	b.shell, b.heard = out, 0
	b.power = Shell{T: b.t, Env: b.host.Env, Stdin: in}.Start(filepath.Join(Root(), "hack", "emulator"), "power", b.kind, b.dir)
}

func (b *board) cutPower() {
	b.t.Helper()
	Check(b.t, b.power.Process.Kill())
	b.power.Code()
}

// hear waits until pattern matches the shell's unconsumed output, consumes the output through the match, and returns the submatches.
func (b *board) hear(pattern string) (groups []string) {
	b.t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(b.t, func() error {
		news := b.power.Out.String()[b.heard:]
		if groups = re.FindStringSubmatch(news); groups == nil {
			return fmt.Errorf("the shell has not said %s, but %q; QEMU said %q", pattern, news, b.power.Err.String())
		}
		b.heard += re.FindStringIndex(news)[1]
		return nil
	})
	return groups
}

// up waits for the next boot that gets as far as a shell, and returns the version of the OS that booted.
func (b *board) up() string {
	b.t.Helper()
	return b.hear(`(?m)^up (\S*)\n`)[1]
}

func (b *board) send(command string) {
	b.t.Helper()
	Must(fmt.Fprintln(b.shell, command))(b.t)
}

// run runs a command as root, checks its exit code and its output, and returns the output.
func (b *board) run(command string, code int, parts ...string) string {
	b.t.Helper()
	b.send("(" + command + "); echo \"[exit $?]\"")
	groups := b.hear(`(?s)^(.*?)\[exit (\d+)\]\n`)
	if groups[2] != strconv.Itoa(code) {
		b.t.Fatalf("%s: exit code %s, want %d:\n%s", command, groups[2], code, groups[1])
	}
	Contains(b.t, groups[1], parts...)
	return strings.TrimSpace(groups[1])
}

func (b *board) console() string {
	content, _ := os.ReadFile(b.path("console")) // the file does not exist before the first boot
	return string(content)
}

// see waits until text appears in the part of the console's output that has not been consumed yet.
func (b *board) see(text string) {
	b.t.Helper()
	// This loop polls more often than Eventually does, so that the caller can cut the power right after the text appears.
	for deadline := time.Now().Add(WaitTimeout); ; time.Sleep(10 * time.Millisecond) {
		if i := strings.Index(b.console()[b.seen:], text); i >= 0 {
			b.seen += i + len(text)
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("the console never showed %q", text)
		}
	}
}

// news consumes and returns the console output that no earlier call of b.news or b.see has consumed.
func (b *board) news() string {
	news := b.console()[b.seen:]
	b.seen += len(news)
	return news
}

var bootLine = regexp.MustCompile(`monok8s: (\w+) boot of slot (\w)`)

// boots lists the boots that a console's text shows, in the form "trial b, default a".
func boots(console string) string {
	var all []string
	for _, groups := range bootLine.FindAllStringSubmatch(console, -1) {
		all = append(all, groups[1]+" "+groups[2])
	}
	return strings.Join(all, ", ")
}

// partition opens the board's disk, which is a file, and returns it with the byte offset of the named partition.
func (b *board) partition(name string) (disk *os.File, offset int64) {
	b.t.Helper()
	for line := range strings.Lines(b.host.Run("partx", "-g", "-o", "NAME,START", b.path("disk")).Want(0)) {
		if fields := strings.Fields(line); fields[0] == name {
			disk = Must(os.OpenFile(b.path("disk"), os.O_RDWR, 0))(b.t)
			b.t.Cleanup(func() { _ = disk.Close() })
			return disk, Must(strconv.ParseInt(fields[1], 10, 64))(b.t) * 512
		}
	}
	b.t.Fatalf("no partition is named %s", name)
	return nil, 0
}

// holds reports whether a slot starts with the exact content of an image file.
func (b *board) holds(slot, image string) bool {
	b.t.Helper()
	want := Must(os.ReadFile(image))(b.t)
	got := make([]byte, len(want))
	disk, offset := b.partition("rootfs-" + slot)
	Must(disk.ReadAt(got, offset))(b.t)
	return bytes.Equal(got, want)
}
