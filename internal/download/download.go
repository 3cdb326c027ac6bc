// Package download fetches files from the servers that users name, and keeps the secrets in their URLs out of every error. It reads
// a large file, or a range of the file, as one stream, and reconnects whenever the connection fails.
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

// Options configure a file's address and the retries.
type Options struct {
	URL string
	// Client sends the requests, and usually comes from NewClient. Header is added to each request.
	Client *http.Client
	Header http.Header
	// Root is the folder in which the path of a file:// URL is resolved.
	Root string
	// Stall is how long a connection may be silent before it is replaced. For a server that is slow to start sending, the wait for the
	// first data doubles after each stall, at most twice.
	Stall time.Duration
	// Backoff is the first pause between retries. It doubles after each failure, at most four times.
	Backoff time.Duration
	// Patience is how long a read is retried while no new data arrives.
	Patience time.Duration
	// Tried is called with nil after every read, and with the error that is being retried during every pause.
	Tried func(error)
}

// Remote is a file on a server. Its streams may be read concurrently.
type Remote struct {
	Options

	limit *rate.Limiter
	// notBefore is when the server's Retry-After ends, in Unix nanoseconds.
	notBefore, size atomic.Int64
	// received counts the bytes of this file, and of any file from Beside.
	received *atomic.Int64
	// stalls counts the connections that were replaced because they were silent.
	stalls atomic.Int64
	// location is the target of the last redirect. Later requests go there directly, until a request fails.
	location atomic.Pointer[string]
}

// ErrNoRanges says that a server sends only whole files.
var ErrNoRanges = errors.New("the server does not take ranges")

// New returns the Remote that options describe. It sends no request.
func New(options Options) *Remote {
	return &Remote{Options: options, limit: rate.NewLimiter(rate.Inf, maxBurst), received: &atomic.Int64{}}
}

const maxBurst = 32 << 10

// Limit sets the combined rate limit of all the file's streams. 0 means no limit.
func (f *Remote) Limit(bytesPerSecond int64) {
	limit := rate.Inf
	if bytesPerSecond > 0 {
		limit = rate.Limit(bytesPerSecond)
	}
	f.limit.SetLimit(limit)
}

// Received returns how many bytes of the file have arrived, in all streams.
func (f *Remote) Received() int64 { return f.received.Load() }

// Whole returns a stream of the whole file. The stream connects on the first read.
func (f *Remote) Whole(ctx context.Context) *Stream { return &Stream{file: f, ctx: ctx} }

// Range returns the bytes from start up to end, and fails with ErrNoRanges rather than fetch any others.
func (f *Remote) Range(ctx context.Context, start, end int64) io.ReadCloser {
	return &Stream{file: f, ctx: ctx, start: start, end: end}
}

// ReadRange reads a Range into memory.
func (f *Remote) ReadRange(ctx context.Context, start, end int64) ([]byte, error) {
	stream, data := f.Range(ctx, start, end), make([]byte, end-start)
	defer stream.Close()
	_, err := io.ReadFull(stream, data)
	return data, err
}

// Size returns the file's size. It requests the first byte, because not every server supports a range that counts from the end.
func (f *Remote) Size(ctx context.Context) (int64, error) {
	if _, err := f.ReadRange(ctx, 0, 1); err != nil {
		return 0, err
	} else if f.size.Load() == 0 {
		return 0, ErrNoRanges
	}
	return f.size.Load(), nil
}

// Beside returns the file whose URL is f's with a suffix added to the path. The two files share one rate limit.
func (f *Remote) Beside(suffix string) *Remote {
	other := &Remote{Options: f.Options, limit: f.limit, received: f.received}
	end := strings.IndexAny(f.URL+"?", "?#")
	other.URL = f.URL[:end] + suffix + f.URL[end:]
	return other
}
