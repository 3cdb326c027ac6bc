package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// go-containerregistry reads an OCI layout only from a folder. This file lets the library read a layout that is inside a tar
// file.

const (
	maxManifestBytes = 4 << 20
	// maxManifests is the maximum number of index entries that are read. It bounds the work that nested indexes can cause.
	maxManifests = 64
)

type ociArchive tarball.Opener

// readOCI returns the Linux images in an OCI archive. If the file has no readable index.json, it returns the error that the caller passed
// as notOCI.
func readOCI(open tarball.Opener, notOCI error) (images []taggedImage, err error) {
	archive := ociArchive(open)
	index, err := archive.read("index.json")
	if err != nil {
		return nil, notOCI
	}
	pending, err := listedIn(index, "")
	for i := 0; i < min(len(pending), maxManifests) && err == nil; i++ {
		entry := pending[i]
		raw, readErr := archive.read(blobPath(entry.Digest))
		switch {
		case errors.Is(readErr, fs.ErrNotExist):
			// Skip the entry. An exported index may list platforms whose manifests are not in the archive.
		case readErr != nil:
			return nil, readErr
		case entry.MediaType.IsIndex():
			var nested []ociEntry
			nested, err = listedIn(raw, entry.tag)
			pending = append(pending, nested...)
		case entry.Platform == nil || entry.Platform.OS == "linux":
			// Entries for any other OS are skipped. That includes attestations, whose OS is "unknown".
			var image v1.Image
			image, err = partial.CompressedToImage(ociImage{archive, entry.MediaType, raw})
			images = append(images, taggedImage{image, entry.tag})
		}
	}
	if err == nil && (len(images) == 0 || images[0].tag == "") {
		err = errors.New("the archive must hold a Linux image, with a tag")
	}
	return images, err
}

type ociEntry struct {
	v1.Descriptor

	tag string
}

// listedIn returns the entries of an index. The tag argument is the index's own name, which is given to each entry that has no name.
func listedIn(raw []byte, tag string) (entries []ociEntry, err error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("invalid OCI index: %w", err)
	}
	for _, d := range index.Manifests {
		name := cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"], tag)
		// OCI allows an image name that is only a tag, such as "v1". Complete such a name with the name of the monok8s image repository.
		if name != "" && !strings.ContainsAny(name, ":/") {
			name = component.ImageRepository + ":" + name
		}
		entries = append(entries, ociEntry{d, name})
	}
	return entries, nil
}

func blobPath(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

func (open ociArchive) open(name string) (io.ReadCloser, error) {
	file, err := open()
	if err != nil {
		return nil, err
	}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		} else if path.Clean(header.Name) == name {
			return readCloser{archive, file}, nil
		}
	}
}

func (open ociArchive) read(name string) ([]byte, error) {
	file, err := open.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxManifestBytes))
}

// ociImage is an image inside an OCI archive. It implements partial.CompressedImageCore.
type ociImage struct {
	archive   ociArchive
	mediaType types.MediaType
	manifest  []byte
}

func (i ociImage) MediaType() (types.MediaType, error) { return i.mediaType, nil }
func (i ociImage) RawManifest() ([]byte, error)        { return i.manifest, nil }

func (i ociImage) RawConfigFile() ([]byte, error) {
	manifest, err := partial.Manifest(i)
	if err != nil {
		return nil, err
	}
	return i.archive.read(blobPath(manifest.Config.Digest))
}

func (i ociImage) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return i.archive.open(blobPath(digest)) })
}
