package agent

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	downloading = "downloading"
	readingBack = "verifying the image in the idle slot"

	// The interval between progress reports grows from the minimum to the maximum as staging goes on, because each report sends a few
	// kilobytes, and so takes bandwidth from the download on a slow link.
	minReportInterval, maxReportInterval = 2 * time.Second, 20 * time.Second
)

// transfer tracks the progress of an image's download. Its methods may be called from any goroutine.
type transfer struct {
	file *download.Remote
	// checkedIndex is the checksum of the chunk index that the image was verified against, if the image came as chunks. noRanges is set
	// if the server does not support range requests. Only the staging goroutine uses these two fields.
	checkedIndex string
	noRanges     bool

	// pulled counts the bytes of the container images that have arrived.
	pulled atomic.Int64

	mu       sync.Mutex
	activity string
	// outage is the error that interrupted the download. It is set while the download waits to retry, and is nil otherwise.
	outage  error
	measure func() (sources v1alpha1.Sources, total, left int64)
}

func (t *transfer) setActivity(activity string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activity = activity
}

func (t *transfer) setOutage(outage error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outage = outage
}

func (t *transfer) setMeasure(measure func() (v1alpha1.Sources, int64, int64)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.measure = measure
}

func (t *transfer) status() v1alpha1.AgentStatus { return t.statusAt(0) }

// statusAt returns the transfer's status. The time left is estimated from rate, which is in bytes per second. A rate of 0 gives no
// estimate.
func (t *transfer) statusAt(rate int64) v1alpha1.AgentStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := v1alpha1.AgentStatus{State: v1alpha1.AgentStaging, Message: t.activity, BytesPerSecond: rate}
	if t.outage != nil {
		s.Message = fmt.Sprintf("the download is waiting for the server (%v)", t.outage)
	}
	if t.measure != nil {
		var left int64
		s.Sources, s.TotalBytes, left = t.measure()
		if rate > 0 {
			s.SecondsLeft = left / rate
		}
		s.Bytes = s.Sources.IdleSlot + s.Sources.RunningSlot + s.Sources.Peers + s.Sources.Server
	}
	s.Bytes, s.TotalBytes = s.Bytes+t.pulled.Load(), s.TotalBytes+t.pulled.Load()
	return s
}

// keepReporting reports the transfer's progress until ctx ends. It also applies changes to the rate limit, and cancels the transfer once
// the progress object no longer requests this attempt.
func (r stager) keepReporting(ctx context.Context, cancel context.CancelCauseFunc, t *transfer) {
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
		// A failed report is only logged, because staging can continue without the API server.
		//
		// The API call ignores the cancellation of ctx. A canceled call would return at once, but its request could still reach the API
		// server afterward, and overwrite a newer report.
		if err := reporter.report(context.WithoutCancel(ctx), status); err != nil {
			r.Logger.WarnContext(ctx, "cannot report the staging progress", "error", err)
		}
	}
}
