// Package cri asks the node's container runtime. It pulls images as the kubelet does, so that the runtime's own mirrors and logins apply.
package cri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// sockets has the distributions' own runtimes first, because the last may be a second containerd that Docker runs.
var sockets = []string{
	"/run/k3s/containerd/containerd.sock", "/run/k3s/cri-dockerd/cri-dockerd.sock", "/run/k0s/containerd.sock",
	"/var/snap/microk8s/common/run/containerd.sock", "/run/crio/crio.sock", "/run/cri-dockerd.sock", "/run/containerd/containerd.sock",
}

// ErrNoSuchImage means that the registry has answered, and lacks the image.
var ErrNoSuchImage = errors.New("the registry has no such image")

// Images is the image store of a node's container runtime.
type Images struct {
	connection *grpc.ClientConn
	service    runtimeapi.ImageServiceClient
	present    []name.Reference
}

// Connect finds the runtime of the node whose file system is at root.
func Connect(ctx context.Context, root string) (*Images, error) {
	problem := errors.New("its socket is at none of the usual paths")
	for _, socket := range sockets {
		path, err := securejoin.SecureJoin(root, socket)
		if _, missing := os.Stat(path); err != nil || missing != nil {
			continue
		}
		connection, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			return nil, err
		}
		images := &Images{connection: connection, service: runtimeapi.NewImageServiceClient(connection)}
		if problem = images.list(ctx); problem == nil {
			return images, nil
		}
		images.Close()
	}
	return nil, fmt.Errorf("cannot ask the node's container runtime for its images: %w", problem)
}

// Close ends the connection.
func (i *Images) Close() { _ = i.connection.Close() }

func (i *Images) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := i.service.ListImages(ctx, &runtimeapi.ListImagesRequest{}, grpc.MaxCallRecvMsgSize(16<<20))
	for _, image := range list.GetImages() {
		for _, reference := range slices.Concat(image.GetRepoTags(), image.GetRepoDigests()) {
			if parsed, err := name.ParseReference(reference); err == nil {
				i.present = append(i.present, parsed)
			}
		}
	}
	return err
}

// Lacking returns those of the listed images that the node lacks, although it has another tag of them. A distribution lists the images
// of all its options, and a node that has no tag of one does not use that option.
func (i *Images) Lacking(listed []string) []string {
	return slices.DeleteFunc(slices.Clone(listed), func(image string) bool {
		wanted, err := name.ParseReference(image)
		if err != nil {
			return false // the runtime says what is wrong with it
		}
		isUsed := slices.ContainsFunc(i.present, func(r name.Reference) bool { return r.Context().Name() == wanted.Context().Name() })
		return !isUsed || slices.ContainsFunc(i.present, func(r name.Reference) bool { return r.Name() == wanted.Name() })
	})
}

// Pull fetches an image, and returns its size.
func (i *Images) Pull(ctx context.Context, image string) (size int64, err error) {
	spec := &runtimeapi.ImageSpec{Image: image}
	if _, err := i.service.PullImage(ctx, &runtimeapi.PullImageRequest{Image: spec}); status.Code(err) == codes.NotFound {
		return 0, ErrNoSuchImage
	} else if err != nil {
		return 0, errors.New(text.HideSecrets(status.Convert(err).Message()))
	}
	pulled, err := i.service.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: spec})
	return int64(pulled.GetImage().GetSize()), err
}
