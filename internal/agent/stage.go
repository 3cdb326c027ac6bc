package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	stallTimeout = 30 * time.Second
	// maxStarts is how many times staging may begin without making progress. The limit keeps an agent in a crash loop from wearing out the
	// flash storage.
	maxStarts = 10
)

var errCalledOff = errors.New("the request was canceled")

// stager fills the idle slot.
type stager struct{ *reconciliation }

// stage downloads the image that the progress object requests, and writes it to the idle slot.
func (r stager) stage(ctx context.Context) error {
	o := r.object
	r.journal.Starts++
	if r.journal.Starts > maxStarts {
		return r.fail(ctx, fmt.Errorf("staging was interrupted %d times without progress: check whether the agent crashes or runs out of memory", maxStarts))
	}
	if err := r.learnVersion(ctx); err != nil {
		return r.fail(ctx, err)
	}
	if err := r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentStaging, Message: downloading}); err != nil {
		return err
	}
	if err := r.record(ctx, staging); err != nil {
		return r.refuse(ctx, err)
	}
	l, err := r.host.checkedLayout(ctx)
	if err == nil {
		_, err = r.inspectIdle(l) // refuse an unusable slot before anything is downloaded
	}
	if err != nil {
		return r.fail(ctx, err)
	}
	t, err := r.newTransfer()
	if err != nil {
		return r.fail(ctx, err)
	}

	r.transfer.Store(t)
	defer r.transfer.Store(nil)

	work, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var reporter sync.WaitGroup
	reporter.Go(func() { r.keepReporting(work, cancel, t) })
	if l.install {
		err = r.install(work, l, t)
	} else {
		err = r.write(work, l, t)
	}
	if err == nil {
		r.journal.Slot, r.journal.Sources, r.journal.Slots.Index = r.journal.Slots.ID, t.status().Sources, t.checkedIndex
		r.journal.Slots.Written = slotImage{Version: o.Spec.Image.Version, Checksum: strings.ToLower(o.Spec.Image.Checksum), Index: t.checkedIndex}
		r.journal.Slots.Content = r.journal.Content
		err = r.pullImages(work, t)
	}
	calledOff := errors.Is(context.Cause(work), errCalledOff)
	cancel(nil)
	reporter.Wait()

	switch {
	case calledOff:
		return nil
	case err != nil:
		return r.fail(ctx, err)
	}
	return r.record(ctx, staged)
}

func (r stager) newTransfer() (*transfer, error) {
	o, t := r.object, &transfer{}
	client, err := download.NewClient(o.Spec.Image.CABundle)
	if err != nil {
		return nil, err
	}
	retryTimeout := cmp.Or(r.retryTimeout, v1alpha1.DefaultNodeTimeout)
	if o.Labels[v1alpha1.UpgradeUIDLabel] != "" {
		// The progress object belongs to a rollout, so retry without a time limit. The controller cancels the download when the rollout's
		// own timeout expires.
		retryTimeout = math.MaxInt64
	}
	t.file = download.New(download.Options{
		URL: o.Spec.Image.URL, Client: client, Root: r.host.root, Stall: stallTimeout, Backoff: cmp.Or(r.backoff, time.Second), RetryTimeout: retryTimeout,
		Tried: func(err error) { r.moved(); t.setOutage(err) },
	})
	t.file.Limit(o.Spec.Download.LimitRate)
	t.setActivity(downloading)
	return t, nil
}

// destination is a slot to fill: the idle one, or the file for a hook that writes the slots itself.
type destination struct {
	*slot.Slot

	// running is the path of the running slot, or "" if that is not known.
	running      string
	takesProgram bool
	// beforeWrite is called once nothing stands in the way of overwriting the slot.
	beforeWrite func() error
}

// write puts the image into the idle slot, unless the slot already holds it.
func (r stager) write(ctx context.Context, l layout, t *transfer) error {
	idle, err := slot.Open(r.host.root, l.idle, l.running)
	if err != nil {
		return err
	}
	defer idle.Close()
	if r.stillStaged(ctx, idle, t) {
		return nil
	}
	running := cmp.Or(l.running, r.journal.Slots.runningPath(idle.ID))
	return r.fill(ctx, destination{Slot: idle, running: running, beforeWrite: func() error { return r.forgetIdle(ctx, idle.Info) }}, t)
}

// fill downloads only the missing chunks if the image has an index and the server supports range requests, and otherwise the whole file.
func (r stager) fill(ctx context.Context, to destination, t *transfer) error {
	if r.object.Spec.Image.Index != "" {
		if err := r.writeChunks(ctx, to, t); !errors.Is(err, download.ErrNoRanges) {
			t.checkedIndex = r.object.Spec.Image.Index
			return err
		}
		t.noRanges = true
	}
	return r.writeWhole(ctx, to, t)
}

// stillStaged reports whether the idle slot already holds the requested image, from an earlier attempt or rollout. It reads the slot back
// to verify this, and sets journal.Content and t.checkedIndex for the caller.
func (r stager) stillStaged(ctx context.Context, idle *slot.Slot, t *transfer) bool {
	slots := r.journal.Slots
	if slots.ID != idle.ID || slots.Content.Size == 0 || !strings.EqualFold(slots.Written.Checksum, r.journal.Checksum) {
		return false
	} else if slots.Index != "" && slots.Index != r.object.Spec.Image.Index {
		return false
	}
	t.setActivity("checking whether the idle slot already holds the image")
	r.journal.Content = slots.Content
	if idle.Verify(ctx, slots.Content, r.moved) != nil {
		return false
	}
	t.checkedIndex = slots.Index
	return true
}

// writeWhole downloads the whole file into the slot. It does not write to the slot until the file is recognized as an image, and the
// image's minimum size is known to fit.
func (r stager) writeWhole(ctx context.Context, idle destination, t *transfer) error {
	stream := r.openWhole(ctx, t, 0)
	defer stream.Close()
	image, err := osimage.Unpack(osimage.Checked(stream, r.journal.Checksum), idle.takesProgram)
	if err != nil {
		return err
	}
	if err := idle.Holds(image.MinSize); err != nil {
		return err
	}
	if err := idle.beforeWrite(); err != nil {
		return err
	}
	if err := r.act("slot write", func() (err error) {
		r.journal.Content, err = idle.Write(ctx, image, r.moved)
		return err
	}); err != nil {
		return err
	}
	t.setActivity(readingBack)
	return idle.Verify(ctx, r.journal.Content, r.moved)
}

// openWhole starts downloading the image's file, of which the node has kept the given number of bytes. Nothing is kept of a file that is
// unpacked as it arrives, because a compressed stream cannot be decoded from the middle.
func (r stager) openWhole(ctx context.Context, t *transfer, kept int64) *download.Stream {
	switch {
	case t.noRanges:
		t.setActivity("downloading the whole file, because the server does not support range requests")
	case r.journal.Starts > 1 && kept == 0:
		t.setActivity("downloading the image again from the beginning, because staging was interrupted")
	default:
		t.setActivity(downloading)
	}
	stream := t.file.Whole(ctx, kept)
	t.setMeasure(func() (v1alpha1.Sources, int64, int64) {
		read, total := stream.Progress()
		return v1alpha1.Sources{IdleSlot: kept, Server: read - kept}, total, max(total-read, 0)
	})
	return stream
}

// forgetIdle is called before the idle slot is overwritten. It records, in the journal and in the OSNode, that the slot no longer holds a
// known image.
func (r stager) forgetIdle(ctx context.Context, idle slot.Info) error {
	running, _ := r.journal.Slots.images(idle.ID, r.version)
	r.journal.Slots = slots{ID: idle.ID, Path: idle.Target, Other: running, OtherPath: r.journal.Slots.runningPath(idle.ID)}
	if err := r.record(ctx, staging); err != nil {
		return err
	}
	r.inspected.status.IdleSlot = &v1alpha1.IdleSlot{Path: idle.Path, Bytes: idle.Size}
	// Staging continues even if the API server is unreachable. The next reconcile publishes the status again.
	_ = r.publish(ctx)
	return nil
}
