package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"k8s.io/apimachinery/pkg/labels"
)

// Push writes the archives to a registry as one multi-platform image, and returns the image's digest. It authenticates with the
// credentials in the user's Docker configuration.
func Push(ctx context.Context, ref string, archives []*Archive, progress func(sent int64)) (string, error) {
	// Validation is strict, so that a typo cannot publish the image on Docker Hub, which is the default registry.
	tag, err := name.NewTag(ref, name.StrictValidation)
	if err != nil {
		return "", fmt.Errorf("%q must include a registry, a repository and a tag, such as registry.example/monok8s:v1", ref)
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, a := range archives {
		image, err := withOwnID(a.image, tag)
		if err != nil {
			return "", err
		}
		platform := &v1.Platform{OS: "linux", Architecture: a.Architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}

	updates, done := make(chan v1.Update), make(chan error, 1)
	go func() {
		done <- remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithProgress(updates))
	}()
	for update := range updates {
		if update.Error == nil {
			progress(update.Complete)
		}
	}
	err = <-done
	if refused, ok := errors.AsType[*transport.Error](err); ok && (refused.StatusCode == http.StatusUnauthorized || refused.StatusCode == http.StatusForbidden) {
		return "", fmt.Errorf("%s refused the push (HTTP %d): run docker login %[1]s, or check the repository's name", tag.RegistryStr(), refused.StatusCode)
	} else if err != nil {
		// The error is not wrapped, because the caller would mistake a wrapped network error for a problem with the API server.
		return "", fmt.Errorf("pushing %s: %s", ref, err.Error())
	}
	return digest.String(), nil
}

// withOwnID adds a label with the repository's name to an image. The label gives the pushed image a different ID from the image that the
// "image load" command sends. The IDs must differ because, in Kubernetes 1.35 and later, a kubelet that has pulled an image refuses to
// run an image with the same ID under any other name (kubernetes/kubernetes#138175).
func withOwnID(image v1.Image, tag name.Tag) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	config := *file.Config.DeepCopy()
	config.Labels = labels.Merge(config.Labels, labels.Set{"io.monok8s.repository": tag.Context().Name()})
	return mutate.Config(image, config)
}
