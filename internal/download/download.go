// Package download fetches from the servers that users name, and keeps the secrets in their URLs out of
// every error. It reads a large file, or a part of one, as one stream, whatever becomes of the connection.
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

// Options say where a file is, and how hard to try.
type Options struct {
	URL string
	// Client is one from NewClient, or the like. Header is added to its requests.
	Client *http.Client
	Header http.Header
	// Root is what a file URL is under.
	Root string
	// Stall is how long a connection may be silent before it is replaced. It doubles twice, for a server that is slow to begin.
	Stall time.Duration
	// Backoff is the first pause between tries. It doubles a few times.
	Backoff time.Duration
	// Patience is for how long tries may bring nothing new.
	Patience time.Duration
	// Tried is called after every read and during every pause, with the failure that is being waited out, if any.
	Tried func(error)
}

// Remote is a file on a server. Its streams may be read side by side.
type Remote struct {
	Options

	limit *rate.Limiter
	// notBefore is when the server said to come back, in Unix nanoseconds.
	notBefore, received, size atomic.Int64
	// stalls counts the connections that were replaced for their silence.
	stalls atomic.Int64
	// location is where the URL last redirected to. It saves each further request the redirect, until it fails.
	location atomic.Pointer[string]
}

// ErrNoRanges says that a server sends only whole files.
var ErrNoRanges = errors.New("the server does not take ranges")

// New returns a file. It sends no request.
func New(options Options) *Remote {
	return &Remote{Options: options, limit: rate.NewLimiter(rate.Inf, maxBurst)}
}

const maxBurst = 32 << 10

// Limit holds all of the file's streams together to so many bytes a second, or with 0 to none.
func (f *Remote) Limit(bytesPerSecond int64) {
	limit := rate.Inf
	if bytesPerSecond > 0 {
		limit = rate.Limit(bytesPerSecond)
	}
	f.limit.SetLimit(limit)
}

// Received returns how many bytes of the file have arrived, in all streams.
func (f *Remote) Received() int64 { return f.received.Load() }

// Whole returns all of the file. It connects on the first read.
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

// Size asks for the file's first byte, since not every server takes a range that counts from the end.
func (f *Remote) Size(ctx context.Context) (int64, error) {
	if _, err := f.ReadRange(ctx, 0, 1); err != nil {
		return 0, err
	} else if f.size.Load() == 0 {
		return 0, ErrNoRanges
	}
	return f.size.Load(), nil
}

// Beside returns the file whose path is this one's with a suffix added. The two share their limit on the rate.
func (f *Remote) Beside(suffix string) *Remote {
	other := &Remote{Options: f.Options, limit: f.limit}
	end := strings.IndexAny(f.URL+"?", "?#")
	other.URL = f.URL[:end] + suffix + f.URL[end:]
	return other
}
