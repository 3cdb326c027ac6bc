// Command pack builds the archive of our container image. The image has two layers: the tar file BASE, and the binary PROGRAM.
//
//	pack TAG ARCHIVE ARCH BASE PROGRAM
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const entrypoint = "/usr/local/bin/kubectl-monok8s"

func main() {
	if len(os.Args) != 6 {
		log.Fatal("usage: pack TAG ARCHIVE ARCH BASE PROGRAM")
	}
	if err := pack(os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
		log.Fatal(err)
	}
}

func pack(ref, archive, architecture, basePath, programPath string) error {
	tag, tagErr := name.NewTag(ref)
	base, baseErr := os.ReadFile(basePath)
	program, programErr := programLayer(programPath)
	image, imageErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{entrypoint}, Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
	})
	if err := errors.Join(tagErr, baseErr, programErr, imageErr); err != nil {
		return err
	}
	for _, content := range [][]byte{base, program} {
		// go-containerregistry reads each layer several times. Compress the layer here, so that it is not compressed again on every read.
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(content)
		if err := errors.Join(err, packer.Close()); err != nil {
			return err
		}
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
		if err != nil {
			return err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return err
		}
	}
	if err := tarball.WriteToFile(archive+".new", tag, image); err != nil {
		return err
	}
	return os.Rename(archive+".new", archive)
}

func programLayer(path string) ([]byte, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := files.WriteHeader(&tar.Header{Name: entrypoint[1:], Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	_, err = files.Write(program)
	err = errors.Join(err, files.Close())
	return layer.Bytes(), err
}
