package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// downloadPath is where the agent saves an image for a hook that writes the slots itself.
var downloadPath = path.Join(component.AgentStateDir, "download")

// install stages an image for a hook that writes the slots itself. It fills a file as it would fill a slot, and only then passes the file to
// the hook's "install" verb.
func (r stager) install(ctx context.Context, l layout, t *transfer) error {
	if l.running == "" && releases.SameVersion(r.version, r.journal.Version) {
		return errors.New(`the running version cannot be reinstalled, because the boot hook has no "running" verb, which the agent needs to detect a fallback`)
	}
	idle, err := r.identifyIdle(l)
	if err != nil {
		return err
	}
	if err := r.fillDownload(ctx, l, t); err != nil {
		return err
	}
	if err := r.forgetIdle(ctx, idle); err != nil {
		return err
	}
	t.setActivity("the boot hook is installing the downloaded image")
	defer r.keepMoving(ctx)()
	if err := r.run(ctx, "install", downloadPath); err != nil {
		return err
	}
	return r.checkIdleVersion(ctx, l)
}

// keepMoving keeps the reconcile from timing out, during a step that has a timeout of its own.
func (r stager) keepMoving(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go wait.Until(r.moved, poll, ctx.Done())
	return stop
}

// fillDownload leaves a packed image in the file unpacked, and any other exactly as it is served.
func (r stager) fillDownload(ctx context.Context, l layout, t *transfer) error {
	if r.journal.Download != r.journal.Checksum {
		r.host.removeDownload()
		r.journal.Download = r.journal.Checksum
	}
	record := func() error { return r.record(ctx, staging) }
	if err := record(); err != nil {
		return err
	}
	file, err := slot.OpenFile(r.host.root, downloadPath)
	if err != nil {
		return err
	}
	defer file.Close()
	if r.object.Spec.Image.Index == "" {
		return r.saveAsServed(ctx, file, t)
	}
	if err := r.fill(ctx, destination{Slot: file, running: l.running, takesProgram: true, beforeWrite: record}, t); err != nil {
		return err
	}
	return file.Truncate(r.journal.Content.Size)
}

// saveAsServed downloads what the file still lacks.
func (r stager) saveAsServed(ctx context.Context, file *slot.Slot, t *transfer) error {
	verify := func() error {
		length, err := file.Length()
		if err != nil {
			return err
		}
		defer r.keepMoving(ctx)()
		return osimage.Verify(io.NewSectionReader(file, 0, length), r.journal.Checksum)
	}
	kept, err := file.Length()
	if err != nil || (kept > 0 && verify() == nil) {
		return err
	}
	if r.journal.noteProgress(int(kept >> 16)) {
		if err := r.record(ctx, staging); err != nil {
			return err
		}
	}
	stream := r.openWhole(ctx, t, kept)
	defer stream.Close()
	_, err = io.Copy(&appender{file: file, stream: stream, length: kept}, stream)
	if _, total := stream.Progress(); err != nil && (total == 0 || total > kept) {
		return err
	}
	if err = verify(); err == nil {
		return file.Sync()
	} else if cut := file.Truncate(0); cut != nil || kept == 0 {
		return errors.Join(err, cut)
	}
	// The part that was kept may be what is wrong, after a power cut or a change on the server.
	return r.saveAsServed(ctx, file, t)
}

// appender refuses a download that is too large as soon as its size is known.
type appender struct {
	file   *slot.Slot
	stream *download.Stream
	length int64
}

func (a *appender) Write(p []byte) (int, error) {
	_, total := a.stream.Progress()
	if err := a.file.Holds(max(total, a.length+int64(len(p)))); err != nil {
		return 0, err
	}
	n, err := a.file.WriteAt(p, a.length)
	a.length += int64(n)
	return n, err
}

// tidyDownload keeps the file for a retry, for the upgrade that follows a drill, and for peers. It removes the file once the node runs that
// image, or no progress object names it.
func (r *reconciliation) tidyDownload() {
	j := r.journal
	isRunning := j.Step == booted && j.Action == v1alpha1.ActionUpgrade && !j.FellBack && j.Checksum == j.Download
	for _, o := range r.objects.Snapshot() {
		if j.Download != "" && o.Spec.Image.Checksum == j.Download && !isRunning {
			return
		}
	}
	r.host.removeDownload()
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
