package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	downloading = "downloading"
	readingBack = "downloaded, and reading it back"

	// A report costs a few kilobytes, perhaps of the same link, so they grow rarer as a download goes on.
	minReportInterval, maxReportInterval = 2 * time.Second, 20 * time.Second
)

// transfer is how an image's way to the node stands. It may be used from any goroutine.
type transfer struct {
	file *download.Remote
	// checkedIndex is the index that the image was checked against, if it came as chunks. noRanges is set if the server
	// could not send chunks. Only the goroutine that stages uses these two.
	checkedIndex string
	noRanges     bool

	mu    sync.Mutex
	doing string
	// outage is the failure that is being waited out.
	outage  error
	measure func() (sources v1alpha1.Sources, total, left int64)
}

func (t *transfer) enter(doing string) { t.mu.Lock(); defer t.mu.Unlock(); t.doing = doing }
func (t *transfer) tried(outage error) { t.mu.Lock(); defer t.mu.Unlock(); t.outage = outage }

func (t *transfer) measureBy(measure func() (v1alpha1.Sources, int64, int64)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.measure = measure
}

func (t *transfer) status() v1alpha1.AgentStatus { return t.statusAt(0) }

// statusAt also says how long the rest would take at so many bytes a second.
func (t *transfer) statusAt(rate int64) v1alpha1.AgentStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := v1alpha1.AgentStatus{State: v1alpha1.AgentStaging, Message: t.doing, BytesPerSecond: rate}
	if t.outage != nil {
		s.Message = fmt.Sprintf("waiting for the server (%v)", t.outage)
	}
	if t.measure != nil {
		var left int64
		if s.Sources, s.TotalBytes, left = t.measure(); rate > 0 {
			s.SecondsLeft = left / rate
		}
		s.Bytes = s.Sources.IdleSlot + s.Sources.RunningSlot + s.Sources.Peers + s.Sources.Server
	}
	return s
}

// keepReporting tells of a transfer until ctx ends, passes on a new rate limit, and calls it off once it is no longer wanted.
func (r *reconciliation) keepReporting(ctx context.Context, cancel context.CancelCauseFunc, t *transfer) {
	reporter, uid, attempt := reconciliation{agent: r.agent, bootID: r.bootID, version: r.version}, r.object.UID, r.object.Spec.Attempt
	began, reported, received := time.Now(), time.Now(), int64(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(poll):
		}
		o := r.objects.Snapshot()[r.object.Name]
		if !wanted(o) || o.UID != uid || o.Spec.Attempt != attempt {
			cancel(errCalledOff)
			return
		}
		t.file.Limit(o.Spec.Download.LimitRate)
		interval := time.Since(reported)
		if interval < min(max(time.Since(began)/10, minReportInterval), maxReportInterval) {
			continue
		}
		now := t.file.Received()
		status := t.statusAt(int64(float64(now-received) / interval.Seconds()))
		reported, received, reporter.object = time.Now(), now, o
		// Staging goes on without the API server. A report is never cut short, lest it land after a later one.
		if err := reporter.report(context.WithoutCancel(ctx), status); err != nil {
			r.Logger.WarnContext(ctx, "progress not reported", "error", err)
		}
	}
}
