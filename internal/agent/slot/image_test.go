//go:build linux

package slot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const slotSize = 1 << 20

type source struct{ *bytes.Reader }

func (s source) Progress() (read, total int64) { return 0, s.Size() }

// stage unpacks an image file into a temporary slot as the agent does, and returns the bytes that were written. The slot is filled with
// 0xff beforehand, and touched reports whether any of those bytes changed.
func stage(t *testing.T, file []byte) (content []byte, touched bool, err error) {
	t.Helper()
	root, before := t.TempDir(), bytes.Repeat([]byte{0xff}, slotSize)
	Check(t, os.MkdirAll(filepath.Join(root, "proc/1"), 0o755))
	Check(t, os.WriteFile(filepath.Join(root, "proc/1/mountinfo"), nil, 0o644))
	Check(t, os.WriteFile(filepath.Join(root, "slot"), before, 0o644))
	s := Must(Open(root, "/slot", ""))(t)
	defer s.Close()

	var written Content
	image, err := osimage.Unpack(osimage.Checked(source{bytes.NewReader(file)}, Checksum(file)), false)
	if err == nil {
		err = s.Holds(image.MinSize)
	}
	if err == nil {
		written, err = s.Write(t.Context(), image, func() {})
	}
	after := Must(os.ReadFile(filepath.Join(root, "slot")))(t)
	return after[:written.Size], !bytes.Equal(after, before), err
}

// sample returns the content of a file in testdata. The script testdata/make-samples created each file with the standard tool for its
// format.
func sample(t *testing.T, name string) []byte {
	t.Helper()
	return Must(os.ReadFile(filepath.Join("testdata", name)))(t)
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func gunzipped(t *testing.T, name string) []byte {
	t.Helper()
	return Must(io.ReadAll(Must(gzip.NewReader(bytes.NewReader(sample(t, name))))(t)))(t)
}

func TestEveryPackingGivesTheSameSlot(t *testing.T) {
	raw := gunzipped(t, "ext4.gz")
	files := map[string][]byte{"raw": raw, "two gzip members": slices.Concat(gzipped(raw[:100]), gzipped(raw[100:]))}
	for _, name := range []string{"ext4.gz", "ext4.zst", "ext4.long27.zst", "ext4.xz", "ext4.blocks.xz", "ext4.x86.xz", "ext4.1.bz2", "ext4.9.bz2"} {
		files[name], files[name+", padded"] = sample(t, name), append(sample(t, name), make([]byte, 10240)...)
	}
	// xz is left out here, because it allows padding only in multiples of four bytes.
	for _, name := range []string{"ext4.gz", "ext4.zst", "ext4.1.bz2"} {
		for n := 1; n <= 4; n++ {
			files[fmt.Sprint(name, ", padded by ", n)] = append(sample(t, name), make([]byte, n)...)
		}
	}
	for name, file := range files {
		if content, _, err := stage(t, file); err != nil || !bytes.Equal(content, raw) {
			t.Errorf("%s: the slot has %d of %d bytes: %v", name, len(content), len(raw), err)
		}
	}
}

func TestOtherFileSystemsAreRaw(t *testing.T) {
	for _, name := range []string{"squashfs.gz", "erofs.gz", "vfat.gz", "gpt.gz"} {
		raw := gunzipped(t, name)
		if content, _, err := stage(t, raw); err != nil || !bytes.Equal(content, raw) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhatIsNoImageIsRefusedByNameBeforeTheSlotIsTouched(t *testing.T) {
	raw := gunzipped(t, "ext4.gz")
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	Check(t, w.WriteHeader(&tar.Header{Name: "root.img", Mode: 0o644, Size: int64(len(raw))}))
	Must(w.Write(raw))(t)
	Check(t, w.Close())

	for want, file := range map[string][]byte{
		"is an lzma file":                          sample(t, "ext4.lzma"),
		"is an lz4 file":                           sample(t, "ext4.lz4"),
		"is a legacy lz4 file":                     sample(t, "ext4.legacy.lz4"),
		"is a file of type application/x-7z":       sample(t, "ext4.7z"),
		"is a file of type application/x-tar:":     archive.Bytes(),
		"application/x-tar inside a gzip file":     gzipped(archive.Bytes()),
		"is a qcow2 disk:":                         gunzipped(t, "qcow2.gz"),
		"is a qcow2 disk inside a gzip file":       sample(t, "qcow2.gz"),
		"is a vmdk disk":                           gunzipped(t, "vmdk.gz"),
		"is a VDI disk":                            gunzipped(t, "vdi.gz"),
		"is a VHD disk":                            gunzipped(t, "vpc.gz"),
		"is an Android sparse image":               gunzipped(t, "sparse.gz"),
		"is a gzip file inside a gzip file":        gzipped(sample(t, "ext4.gz")),
		"perhaps a login page":                     []byte("<!DOCTYPE html><html><body><form>Sign in</form></body></html>"),
		"is a file of type application/json":       []byte(`{"error": "expired"}`),
		"zstd window exceeds the limit of 128 MiB": sample(t, "ext4.long30.zst"),
		// This zstd frame declares a single segment of 1 GiB, which needs a window of the same size.
		"zstd window":                     []byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x01\x00\x00"),
		"xz dictionary exceeds the limit": sample(t, "ext4.dict256.xz"),
		"is empty":                        nil,
		"the image is empty":              gzipped(nil),
		"is too small":                    make([]byte, slotSize+1),
		"larger than the slot's 1 MiB":    Must(zstd.NewWriter(nil))(t).EncodeAll(make([]byte, 2*slotSize), nil),
	} {
		if _, touched, err := stage(t, file); touched || Holds(fmt.Sprint(err), want) != nil {
			t.Errorf("got %v, want %q; the slot was touched: %v", err, want, touched)
		}
	}
}

func TestADamagedImageIsNeverStaged(t *testing.T) {
	for _, name := range []string{"ext4.gz", "ext4.zst", "ext4.xz", "ext4.9.bz2"} {
		file := sample(t, name)
		for how, damaged := range map[string][]byte{
			"cut short": file[:len(file)-5], "cut in half": file[:len(file)/2], "followed by text": append(slices.Clone(file), "\x00\x00\x00\x00and then some more text"...),
		} {
			if _, _, err := stage(t, damaged); Holds(fmt.Sprint(err), "is corrupt") != nil {
				t.Errorf("%s, %s: got %v", name, how, err)
			}
		}
	}
	_, _, err := stage(t, slices.Concat(sample(t, "ext4.xz"), sample(t, "ext4.dict256.xz")))
	Contains(t, fmt.Sprint(err), "xz dictionary exceeds the limit")
}
