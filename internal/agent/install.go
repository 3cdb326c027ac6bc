package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
)

// downloadPath is where the agent saves an image for a hook that writes the slots itself.
var downloadPath = path.Join(component.AgentStateDir, "download")

// install stages an image for a hook that writes the slots itself. It downloads the image and verifies its checksum, and only then passes
// the file to the hook's "install" verb.
func (r stager) install(ctx context.Context, l layout, t *transfer) error {
	if l.running == "" && releases.SameVersion(r.version, r.journal.Version) {
		return errors.New(`the running version cannot be reinstalled, because the boot hook has no "running" verb, which the agent needs to detect a fallback`)
	}
	idle, err := r.identifyIdle(l)
	if err != nil {
		return err
	}
	stream := r.openWhole(ctx, t)
	defer stream.Close()
	defer r.host.removeDownload()
	if err := slot.Save(ctx, r.host.root, downloadPath, osimage.Checked(stream, r.journal.Checksum), r.moved); err != nil {
		return err
	}
	if err := r.forgetIdle(ctx, idle); err != nil {
		return err
	}

	t.setActivity("the boot hook is installing the downloaded image")
	ctx, done := context.WithCancel(ctx)
	defer done()
	// Keep signaling progress while the hook runs, so that the reconcile does not time out. This cannot hide a hang, because the "install"
	// verb has a timeout of its own.
	go wait.Until(r.moved, poll, ctx.Done())
	if err := r.run(ctx, "install", downloadPath); err != nil {
		return err
	}
	return r.checkIdleVersion(ctx, l)
}

// checkIdleVersion fails if the hook has the idle-version verb, and the idle slot's version is not the requested version.
func (r *reconciliation) checkIdleVersion(ctx context.Context, l layout) error {
	if !l.idleVersion {
		return nil
	}
	found, err := r.host.ask(ctx, "idle-version")
	if err == nil && !releases.SameVersion(found, r.journal.Version) {
		return fmt.Errorf("the idle slot has version %s, but the rollout expects %s", found, r.journal.Version)
	}
	return err
}

func (h host) removeDownload() {
	if file, err := h.path(downloadPath); err == nil {
		// Ignore the error: the file may not exist, and if it cannot be removed, the next download overwrites it.
		_ = os.Remove(file)
	}
}
