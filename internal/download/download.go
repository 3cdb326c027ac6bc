// Package download fetches files from user-supplied URLs, and keeps any credentials in those URLs out of its errors. It reads a large file,
// or a range of the file, as one stream, and reconnects after temporary failures.
package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Options configure where a file is downloaded from, and how failures are retried.
type Options struct {
	URL string
	// Client sends the requests, and usually comes from NewClient. Header is added to each request.
	Client *http.Client
	Header http.Header
	// Root is the folder in which the path of a file:// URL is resolved.
	Root string
	// Stall is how long a connection may be silent before it is replaced. Because a server may be slow to start sending, the timeout for a
	// connection's first data grows: it is Stall at first, twice Stall after one connection has timed out, and four times Stall after two or
	// more.
	Stall time.Duration
	// Backoff is the first pause between retries. The pause doubles after each consecutive failure, up to 16 times Backoff. A server can
	// request a longer pause with Retry-After.
	Backoff time.Duration
	// RetryTimeout is how long a read is retried while no new data arrives.
	RetryTimeout time.Duration
	// Tried is a required callback that serves as a heartbeat, so that the caller can tell a slow download from a stuck one. It is called with
	// nil after every read from the connection. During a pause between retries, it is called every second with the error that caused the
	// pause.
	Tried func(error)
}

// Remote is a file on a server. Its streams may be read concurrently.
type Remote struct {
	Options

	limit *rate.Limiter
	// notBefore is the earliest time for a new request, in Unix nanoseconds, as set by the server's Retry-After header. size is the file's
	// size, or 0 while the size is unknown.
	notBefore, size atomic.Int64
	// received counts the bytes that have arrived. The counter is shared with every Remote that the method Beside returns.
	received *atomic.Int64
	// stalls counts the connections that were replaced because the server sent nothing for too long.
	stalls atomic.Int64
	// location is the URL to which a successful range request was redirected, or nil. Later requests go there directly, until one fails.
	location atomic.Pointer[string]
}

// ErrNoRanges means that a server sends only whole files.
var ErrNoRanges = errors.New("the server does not support range requests")

// New returns the Remote that options describe. It sends no request.
func New(options Options) *Remote {
	return &Remote{Options: options, limit: rate.NewLimiter(rate.Inf, maxBurst), received: &atomic.Int64{}}
}

const maxBurst = 32 << 10

// Limit sets one rate limit for all streams together: the streams of f, and the streams of every Remote that f.Beside returns. 0 means no
// limit.
func (f *Remote) Limit(bytesPerSecond int64) {
	limit := rate.Inf
	if bytesPerSecond > 0 {
		limit = rate.Limit(bytesPerSecond)
	}
	f.limit.SetLimit(limit)
}

// Received returns the total number of bytes downloaded by f and by every Remote that f.Beside returns. Bytes that arrive twice are counted
// twice.
func (f *Remote) Received() int64 { return f.received.Load() }

// Whole returns a stream of the whole file, other than the first bytes that the caller has kept. The stream connects on the first read.
func (f *Remote) Whole(ctx context.Context, kept int64) *Stream {
	s := &Stream{file: f, ctx: ctx}
	s.read.Store(kept)
	return s
}

// Range returns a stream of the bytes in [start, end). If the server does not support ranges, reading fails with ErrNoRanges instead of
// downloading the whole file.
func (f *Remote) Range(ctx context.Context, start, end int64) io.ReadCloser {
	return &Stream{file: f, ctx: ctx, start: start, end: end}
}

// ReadRange reads the bytes in [start, end) into memory. It fails with ErrNoRanges if the server does not support ranges.
func (f *Remote) ReadRange(ctx context.Context, start, end int64) ([]byte, error) {
	stream, data := f.Range(ctx, start, end), make([]byte, end-start)
	defer stream.Close()
	_, err := io.ReadFull(stream, data)
	return data, err
}

// Size returns the file's size. It requests the file's first byte, and takes the size from the Content-Range header of the response. Size
// fails with ErrNoRanges if the server does not support ranges, or does not report the size. A request for the end of the file would give
// the size too, but not every server supports a suffix range such as "bytes=-1".
func (f *Remote) Size(ctx context.Context) (int64, error) {
	if _, err := f.ReadRange(ctx, 0, 1); err != nil {
		return 0, err
	} else if f.size.Load() == 0 {
		return 0, ErrNoRanges
	}
	return f.size.Load(), nil
}

// Beside returns a Remote for a neighboring file, whose URL is f.URL with suffix appended to the path. The two files share one rate limit
// and one count of received bytes.
func (f *Remote) Beside(suffix string) *Remote {
	other := &Remote{Options: f.Options, limit: f.limit, received: f.received}
	end := strings.IndexAny(f.URL+"?", "?#")
	other.URL = f.URL[:end] + suffix + f.URL[end:]
	return other
}
