package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/cli/localfile"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunkpatch"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// checkOldImages validates the --from paths, so that a mistake is found before the slow packing starts.
func checkOldImages(paths []string) error {
	if len(paths) > v1alpha1.MaxPatches {
		return fmt.Errorf("--from is given more than %d times", v1alpha1.MaxPatches)
	}
	for i, path := range paths {
		if info, err := os.Stat(path); err != nil {
			return fmt.Errorf("--from %s: %w", path, errors.Unwrap(err))
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("--from %s is not a regular file: the image is read more than once, so save it to a file first", path)
		}
		for _, earlier := range paths[:i] {
			if sameFile(earlier, path) {
				return fmt.Errorf("--from %s is given twice", path)
			}
		}
	}
	return nil
}

// writePatch creates a patch that turns an older image into the newly packed image. The argument old is the path of the older image. On
// success, the caller must commit or discard the returned temporary file.
func (r Request) writePatch(ctx context.Context, old string, packed *io.SectionReader) (patch v1alpha1.Patch, file *localfile.File, err error) {
	index, err := readIndex(packed, r.Index)
	if err != nil {
		return patch, nil, err
	}
	checksum := checksumOf(old)
	if checksum == "" {
		return patch, nil, errors.New("the file cannot be read")
	}
	// The file name is derived from the checksums of both images. If either image changes, so does the name, and an HTTP cache cannot
	// serve a stale patch.
	patch.Suffix = "." + chunk.Sum([]byte(checksum + r.Index))[len("sha256:"):][:12] + ".patch"
	if patch.From, err = r.versionOf(ctx, old, checksum); err != nil {
		return patch, nil, err
	}
	if file, err = localfile.Replace(r.Output+patch.Suffix, 0o644); err != nil {
		return patch, nil, err
	}

	// Making a patch loads the old image into memory. First release the memory that the previous patch used, if there was one.
	debug.FreeOSMemory()
	err = r.readImage(ctx, "reading "+old, old, func(oldImage *osimage.Image) error {
		if oldImage.IsProgram && oldImage.Architecture != "" && oldImage.Architecture != r.Arch {
			return fmt.Errorf("the old program is for %s, unlike %s", oldImage.Architecture, r.Image)
		}
		newImage, err := r.unpack(ctx, "making the patch from "+old, io.NewSectionReader(packed, 0, packed.Size()), packed.Size())
		if err == nil {
			patch.Index, err = chunkpatch.Write(file, oldImage, newImage, index)
		}
		return err
	})
	if err == nil {
		patch.Size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		file.Discard()
	}
	patch.Total = patch.Size + int64(len(index.Encoded()))
	return patch, file, err
}

func readIndex(packed *io.SectionReader, checksum string) (*chunk.Index, error) {
	end := func(size int64) ([]byte, error) {
		return io.ReadAll(io.NewSectionReader(packed, packed.Size()-size, size))
	}
	footer, err := end(chunk.FooterSize)
	if err != nil {
		return nil, err
	}
	size, err := chunk.IndexSize(footer)
	if err != nil {
		return nil, err
	}
	encoded, err := end(size)
	if err != nil {
		return nil, err
	}
	return chunk.ParseIndex(encoded, checksum)
}

// versionOf returns the version under which the catalog lists an image, or "" if the catalog does not list the image. The argument old is
// the path of the image file. versionOf first looks up the file's checksum. If that finds nothing, the catalog may still list the same
// image in another format. So versionOf then packs the image, and looks up the checksum of the resulting chunk index.
func (r Request) versionOf(ctx context.Context, old, checksum string) (version string, err error) {
	// The errors are ignored: Add has already checked that the catalog is either valid or does not exist yet.
	content, _ := os.ReadFile(r.Catalog)
	listed, _ := catalog.Parse(string(content))
	if listed == nil {
		return "", nil
	} else if version = listed.VersionOf(checksum); version != "" {
		return version, nil
	}
	err = r.readImage(ctx, "identifying "+old, old, func(image *osimage.Image) error {
		index, err := chunk.Pack(io.Discard, image)
		version = listed.VersionOf(index)
		return err
	})
	return version, err
}
