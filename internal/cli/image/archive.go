// Package image delivers the components' container image to the nodes: directly into their container runtimes, or to a
// registry.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// MaxBytes is the size limit of an archive file. For a compressed archive, the limit also applies to the decompressed content.
const MaxBytes = 1 << 30

// Archive is one container image that was read from an archive file.
type Archive struct {
	Path string
	// Size is the number of bytes that are sent to a node.
	Size int64
	// Tag is the image's name, in the normalized form that a runtime uses. ID is the digest of the image's configuration.
	Tag, ID      string
	Architecture string

	image v1.Image
	tag   name.Tag
}

// Bundled returns the paths of the image archives that a release ships next to the executable.
func Bundled() ([]string, error) {
	program, err := os.Executable()
	if err == nil {
		// krew puts a symlink on the PATH, and the archives are next to the symlink's target.
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, architecture := range []string{"amd64", "arm64"} {
		path := filepath.Join(filepath.Dir(program), "image-"+architecture+".tar")
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	if paths == nil {
		return nil, errors.New("no image came with this plugin (only release builds include one): run make image in the plugin's source directory, and pass --archive dist/image.tar")
	}
	return paths, nil
}

// Open returns the images in the archive files. It verifies every layer, so that a damaged archive is refused before any data is sent. It
// fails if two images have the same architecture.
func Open(paths []string) (archives []*Archive, err error) {
	for _, path := range paths {
		found, err := read(path)
		if failed, ok := errors.AsType[*os.PathError](err); ok {
			err = failed.Err
		}
		if err != nil {
			return nil, fmt.Errorf("archive %s: %w", path, err)
		}
		for _, a := range found {
			if i := slices.IndexFunc(archives, func(other *Archive) bool { return other.Architecture == a.Architecture }); i >= 0 {
				return nil, fmt.Errorf("archives %s and %s are both for %s: pass only one archive for each architecture", archives[i].Path, path, a.Architecture)
			}
			archives = append(archives, a)
		}
	}
	return archives, nil
}

// taggedImage is an image, and the name that its archive gives it.
type taggedImage struct {
	v1.Image

	tag string
}

// read returns the images in a Docker or OCI archive, which may be compressed.
func read(path string) (archives []*Archive, err error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("the path is not a regular file")
	case info.Size() > MaxBytes:
		return nil, fmt.Errorf("the file is larger than the limit of %s", text.Bytes(MaxBytes))
	}
	open := func() (io.ReadCloser, error) { return openUnpacked(path) }
	images, err := readDocker(open)
	if errors.Is(err, errNotAnArchive) {
		images, err = readOCI(open, err)
	}
	if err != nil {
		return nil, err
	}
	for _, image := range images {
		a, err := newArchive(path, image)
		if err != nil {
			return nil, err
		}
		archives = append(archives, a)
	}
	return archives, nil
}

func openUnpacked(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := osimage.Decompress(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return readCloser{io.LimitReader(content, MaxBytes), file}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

var errNotAnArchive = errors.New("the file is truncated, unpacks to more than 1 GiB, or is neither a Docker nor an OCI archive")

func readDocker(open tarball.Opener) ([]taggedImage, error) {
	manifest, err := tarball.LoadManifest(open)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotAnArchive, err)
	} else if len(manifest) != 1 || len(manifest[0].RepoTags) == 0 {
		return nil, errors.New("the archive must hold one image, with a tag")
	}
	image, err := tarball.Image(open, nil)
	return []taggedImage{{image, manifest[0].RepoTags[0]}}, err
}

func newArchive(path string, image taggedImage) (*Archive, error) {
	tag, err := reference.ParseDockerRef(image.tag)
	if err != nil {
		return nil, fmt.Errorf("invalid image tag: %w", err)
	}
	config, configErr := image.ConfigFile()
	id, idErr := image.ConfigName()
	if err := cmp.Or(configErr, idErr); err != nil {
		return nil, err
	} else if config.OS != "linux" {
		return nil, fmt.Errorf("the image is for %q, not linux", config.OS)
	}
	if err := checkLayers(image, config.RootFS.DiffIDs); err != nil {
		return nil, fmt.Errorf("the image is damaged: %w", err)
	}
	a := &Archive{Path: path, Tag: tag.String(), ID: id.String(), Architecture: config.Architecture, image: image.Image}
	if a.tag, err = name.NewTag(a.Tag); err != nil {
		return nil, fmt.Errorf("invalid image tag: %w", err)
	}
	a.Size, err = tarball.CalculateSize(map[name.Reference]v1.Image{a.tag: a.image})
	return a, err
}

// open returns the image as a Docker archive with compressed layers, a format that every supported container runtime can import.
func (a *Archive) open() io.ReadCloser {
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(tarball.Write(a.tag, a.image, w)) }()
	return r
}

func checkLayers(image v1.Image, digests []v1.Hash) error {
	layers, err := image.Layers()
	if err != nil || len(layers) != len(digests) {
		return cmp.Or(err, errors.New("a layer is missing"))
	}
	for i, layer := range layers {
		content, err := layer.Uncompressed()
		if err != nil {
			return err
		}
		digest, _, err := v1.SHA256(content)
		if err = cmp.Or(err, content.Close()); err != nil || digest != digests[i] {
			return cmp.Or(err, fmt.Errorf("layer %d does not match the digest in the image's configuration", i+1))
		}
	}
	return nil
}
