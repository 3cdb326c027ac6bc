// Package pack converts an OS image or a program to a chunked file, and adds an entry for that file to a catalog.
package pack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/cli/localfile"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Request names the input and output files, and holds the catalog entry to add.
type Request struct {
	catalog.Entry

	// Output may be "" for a program, which is then listed as it is.
	Catalog, Image, Output string
	// From lists the paths of older images. Add makes a patch from each of them to the new image.
	From   []string
	Stable bool
	// Progress is called with the name of the current step, the number of bytes read from that step's input file, and the file's size.
	Progress func(step string, read, total int64)
}

// Result describes what Add wrote.
type Result struct {
	Size     int64
	Replaced bool
	// Architecture is that of the entry, or "" if it has none.
	Architecture string
	// Patches has one patch for each image in Request.From, in the same order.
	Patches []v1alpha1.Patch
}

// Add packs the image and adds its entry to the catalog. It writes all the new files in full before it replaces any existing file.
func Add(ctx context.Context, r Request) (result Result, err error) {
	for _, input := range append([]string{r.Catalog, r.Image}, r.From...) {
		if sameFile(input, r.Output) {
			return result, fmt.Errorf("--output %s would replace %s: name another file", r.Output, input)
		}
	}
	if err := checkOldImages(r.From); err != nil {
		return result, err
	}
	if r.Arch, err = r.architecture(ctx); err != nil {
		return result, fmt.Errorf("%s: %w", r.Image, err)
	}
	if result.Architecture = r.Arch; r.Output == "" {
		r.Checksum = checksumOf(r.Image)
		result.Replaced, err = r.list(ctx, nil)
		return result, err
	}
	// The catalog edit is first tried with placeholder checksums, so that a mistake in the entry is found before the slow packing starts.
	r.Checksum, r.Index = chunk.Sum(nil), chunk.Sum(nil)
	list, _, err := r.edit()
	if err != nil {
		return result, err
	}
	list.Discard()

	output, err := localfile.Replace(r.Output, 0o644)
	if err != nil {
		return result, err
	}
	defer output.Discard()
	if r.Checksum, r.Index, err = r.pack(ctx, output); err != nil {
		return result, fmt.Errorf("packing %s: %w", r.Image, err)
	}
	if result.Size, err = output.Seek(0, io.SeekCurrent); err != nil {
		return result, err
	}
	files := []*localfile.File{output}
	for _, old := range r.From {
		patch, file, err := r.writePatch(ctx, old, io.NewSectionReader(output, 0, result.Size))
		if err != nil {
			return result, fmt.Errorf("--from %s: %w", old, err)
		}
		defer file.Discard()
		r.Patches, files = append(r.Patches, patch), append(files, file)
	}
	result.Patches = r.Patches
	result.Replaced, err = r.list(ctx, files)
	return result, err
}

// list adds the entry to the catalog, and moves the catalog into place together with the given files.
func (r Request) list(ctx context.Context, files []*localfile.File) (replaced bool, err error) {
	lock, err := localfile.Lock(ctx, r.Catalog)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	list, replaced, err := r.edit()
	if err != nil {
		return false, err
	}
	defer list.Discard()
	return replaced, commit(append(files, list))
}

// commit moves the temporary files into place. It syncs all of them before it renames any, so that a full disk is detected before anything
// has changed.
func commit(files []*localfile.File) error {
	for _, step := range []func(*localfile.File) error{(*localfile.File).Sync, (*localfile.File).Commit} {
		for _, file := range files {
			if err := step(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	// The errors are ignored, because the files need not exist yet. os.SameFile returns false for a missing file.
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || os.SameFile(first, second)
}

func (r Request) edit() (list *localfile.File, replaced bool, err error) {
	list, err = writeEdited(r.Catalog, func(content string) (edited string, err error) {
		edited, replaced, err = catalog.Add(content, r.Entry, r.Stable, checksumOf(r.Output))
		return edited, err
	})
	return list, replaced, err
}

// writeEdited applies change to the content of the catalog at path, and writes the result to a temporary file in the same folder. The
// catalog need not exist yet. The caller must commit or discard the returned file.
func writeEdited(path string, change func(content string) (string, error)) (edited *localfile.File, err error) {
	var content string
	if file, openErr := os.Open(path); openErr == nil {
		defer file.Close()
		content, err = text.Read(file, catalog.MaxBytes)
	} else if !errors.Is(openErr, fs.ErrNotExist) {
		return nil, openErr
	}
	if err == nil {
		content, err = change(content)
	}
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	if edited, err = localfile.Replace(path, 0o644); err != nil {
		return nil, err
	}
	if _, err := edited.WriteString(content); err != nil {
		edited.Discard()
		return nil, err
	}
	return edited, nil
}

// checksumOf returns the checksum of the file at path, or "" if path is not a regular file or cannot be read.
func checksumOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

func (r Request) pack(ctx context.Context, output io.Writer) (checksum, index string, err error) {
	hash := sha256.New()
	err = r.readImage(ctx, "packing", r.Image, func(image *osimage.Image) (err error) {
		index, err = chunk.Pack(io.MultiWriter(output, hash), image)
		return err
	})
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), index, err
}

// readImage opens the image file at path, and passes a reader of the decompressed content to the callback named use.
func (r Request) readImage(ctx context.Context, step, path string, use func(image *osimage.Image) error) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	image, err := r.unpack(ctx, step, file, info.Size())
	if err != nil {
		return err
	}
	return use(image)
}

// unpack returns a reader of the decompressed image. The reader reports its progress, and fails once ctx has ended.
func (r Request) unpack(ctx context.Context, step string, file io.Reader, size int64) (*osimage.Image, error) {
	return osimage.Unpack(&source{file: file, total: size, moved: func(read int64) error {
		r.Progress(step, read, size)
		return ctx.Err()
	}}, true)
}

type source struct {
	file        io.Reader
	read, total int64
	moved       func(read int64) error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	s.read += int64(n)
	return n, cmp.Or(s.moved(s.read), err)
}

func (s *source) Progress() (read, total int64) { return s.read, s.total }

// Edit changes a catalog file atomically, under a lock.
func Edit(ctx context.Context, path string, change func(content string) (string, error)) error {
	lock, err := localfile.Lock(ctx, path)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err != nil {
		return err
	}
	edited, err := writeEdited(path, change)
	if err != nil {
		return err
	}
	defer edited.Discard()
	return edited.Commit()
}
