//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// addPatched runs "catalog add" to pack an image under the given name, with a patch from the image file `old`. It returns the command's
// time in seconds, and its peak memory in MiB.
func (s shelf) addPatched(b *testing.B, name, image, old string) (seconds, peak float64) {
	began, at := time.Now(), func(suffix string) string { return filepath.Join(s.dir, name+suffix) }
	add := Shell{T: b}.Start("kubectl-monok8s", "catalog", "add", at(".yaml"), image, "--version", NewVersion, "--stable", "--url", "http://server/"+name+".zst", "--output", at(".zst"), "--from", old)
	EventuallyWithin(b, 10*time.Minute, func() error { return Holds(add.Out.String()+add.Err.String(), ".yaml") })
	add.Want(0)
	return time.Since(began).Seconds(), float64(add.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

func withoutPatches(image v1alpha1.Image) v1alpha1.Image {
	image.Patches = nil
	return image
}

// overwriteBlocks overwrites the given fraction of a file's 4 KiB blocks with random bytes. A fixed seed chooses the blocks.
func overwriteBlocks(b *testing.B, path string, share float64) {
	file := Must(os.OpenFile(path, os.O_WRONLY, 0))(b)
	defer file.Close()
	blocks := int(Must(file.Stat())(b).Size() / 4096)
	for i, block := range rand.New(rand.NewPCG(1, 0)).Perm(blocks)[:int(share*float64(blocks))] {
		Must(file.WriteAt(Noise(byte(i), 4), int64(block)*4096))(b)
	}
}

// xdelta3 returns the size of the patch that the xdelta3 tool makes between two whole images. The flag -B makes the tool's source window
// large enough for the whole old image.
func xdelta3(b *testing.B, from, to string) float64 {
	delta := Shell{T: b}.Start("sh", "-c", fmt.Sprintf("xdelta3 -9 -B %d -c -s %s %s | wc -c", 1<<30, from, to))
	EventuallyWithin(b, 20*time.Minute, func() error { return Holds(delta.Out.String(), "\n") })
	return number(b, delta.Want(0))
}

// BenchmarkCompressedImage measures the download for an update of system libraries when the image is a compressed file system: EROFS or
// SquashFS.
func BenchmarkCompressedImage(b *testing.B) {
	c, s, dir := newStagingCluster(b), newShelf(b, serveAsItIs), b.TempDir()
	for _, name := range []string{"base", "library"} {
		sh(b, dir, fmt.Sprintf("mkdir %[1]s; debugfs -R 'rdump / %[1]s' %[2]s/%[1]s.img 2>/dev/null; find %[1]s -type d -exec touch -d @0 {} +", name, os.Getenv("IMAGES")))
	}
	for format, command := range map[string]string{
		"erofs":    "mkfs.erofs --quiet -zlz4 -T0 NAME.erofs NAME",
		"squashfs": "mksquashfs NAME NAME.squashfs -comp lz4 -quiet -no-progress -all-time 0 -mkfs-time 0",
	} {
		b.Run(format, func(b *testing.B) {
			sh(b, dir, strings.ReplaceAll(command, "NAME", "base")+"; "+strings.ReplaceAll(command, "NAME", "library"))
			oldImage, newImage := filepath.Join(dir, "base."+format), filepath.Join(dir, "library."+format)
			s.addPatched(b, format, newImage, oldImage)
			whole := float64(Must(os.Stat(filepath.Join(s.dir, format+".zst")))(b).Size())
			for way, choose := range map[string]func(v1alpha1.Image) v1alpha1.Image{"chunks": withoutPatches, "patch": asListed} {
				m, link := newMachine(b, c, format+"-"+way, oldImage, "1G"), NewLink(b, s.address, 0, 0)
				m.stage(choose(s.image(b, format, link)), func() {})
				b.ReportMetric(100*float64(link.Bytes.Load())/whole, "%-"+way)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func asListed(image v1alpha1.Image) v1alpha1.Image { return image }

func serveAsItIs(files http.Handler) http.Handler { return files }

func newStagingCluster(b *testing.B) *ControlPlane {
	c := Borrow(b)
	Install(b, c.Client, component.Controller)
	return c
}
