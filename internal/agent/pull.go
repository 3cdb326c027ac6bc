package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/agent/cri"
)

// pullImages fetches the container images that the new version will start, so that its trial needs no registry. A failure is retried as
// that of a download is.
func (r stager) pullImages(ctx context.Context, t *transfer) error {
	listed := r.object.Spec.Image.Pull
	if len(listed) == 0 {
		return nil
	}
	if err := r.record(ctx, staging); err != nil {
		return err
	}
	defer r.keepMoving(ctx)()
	images, err := cri.Connect(ctx, r.host.root)
	if err != nil {
		return err
	}
	defer images.Close()
	for _, image := range images.Lacking(listed) {
		t.setActivity("pulling the container image " + image)
		if err := pullPatiently(ctx, images, image, t); err != nil {
			return fmt.Errorf("cannot pull the container image %s: %w", image, err)
		}
	}
	return nil
}

func pullPatiently(ctx context.Context, images *cri.Images, image string, t *transfer) error {
	for began, failures := time.Now(), 0; ; failures++ {
		size, err := images.Pull(ctx, image)
		if err == nil {
			t.pulled.Add(size)
			return nil
		}
		pause := t.file.Backoff << min(failures, 4)
		if errors.Is(err, cri.ErrNoSuchImage) || time.Since(began)+pause > t.file.RetryTimeout {
			return err
		}
		t.setActivity(fmt.Sprintf("waiting to pull the container image %s (%v)", image, err))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
