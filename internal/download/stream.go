package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// maxRestarts is the number of restarts after which a stream gives up, if no new data has arrived in between. A restart means that the
// server sends the file from an earlier offset than the stream needs, usually from the beginning.
const maxRestarts = 6

// Stream reads a file, or a range of a file, and reconnects after temporary failures. Only Progress is safe for concurrent use.
type Stream struct {
	file *Remote
	ctx  context.Context //nolint:containedctx // a Reader has no other place for it
	// The stream covers the bytes in [start, end). If end is 0, the stream covers the whole file.
	start, end int64

	body   io.ReadCloser
	hangUp context.CancelFunc
	// flowing is set once the current connection has delivered data.
	flowing  bool
	restarts int
	// noRanges is set once the server has refused a request to resume, or has resumed at the wrong offset. Later requests have no Range.
	noRanges bool
	read     atomic.Int64
}

// Progress returns how many bytes have been read, and the stream's total length, which is 0 if it is unknown.
func (s *Stream) Progress() (read, total int64) {
	return s.read.Load(), cmp.Or(s.end, s.file.size.Load()) - s.start
}

func (s *Stream) Read(p []byte) (int, error) {
	f, began := s.file, time.Now()
	if s.end > 0 && s.start+s.read.Load() == s.end {
		return 0, io.EOF
	}
	for failures := 0; ; failures++ {
		n, err := s.try(p)
		if n > 0 {
			s.read.Add(int64(n))
			s.restarts = 0
			return n, nil // if the body also returned an error, the next read gets that error again
		} else if err == nil || errors.Is(err, io.EOF) {
			return 0, err
		}
		_ = s.Close()
		pause := f.Backoff << min(failures, 4)
		if status, ok := errors.AsType[*StatusError](err); ok && status.RetryAfter > pause {
			pause = status.RetryAfter
			f.notBefore.Store(time.Now().Add(pause).UnixNano())
		}
		if s.ctx.Err() != nil {
			return 0, s.ctx.Err()
		} else if Permanent(err) || s.restarts >= maxRestarts || time.Since(began)+pause > f.RetryTimeout {
			return 0, s.explain(err)
		}
		if err := s.sleep(pause, err); err != nil {
			return 0, err
		}
	}
}

func (s *Stream) explain(err error) error {
	if errors.Is(err, ErrNoRanges) {
		return err
	}
	if read, total := s.Progress(); read > 0 && s.end == 0 {
		received := fmt.Sprint(read)
		if total > 0 { // the total is 0 if the server did not report the size
			received += fmt.Sprintf(" of %d", total)
		}
		err = fmt.Errorf("the download was cut off after %s bytes: %w", received, err)
	}
	// Only the error's text is kept, without %w, because a decompressor would mistake a wrapped io.ErrUnexpectedEOF for a truncated file.
	return fmt.Errorf("downloading %s: %s", Redact(s.file.URL), err.Error())
}

func (s *Stream) sleep(d time.Duration, why error) error {
	for until := time.Now().Add(d); time.Now().Before(until); {
		s.file.Tried(why)
		select {
		case <-time.After(min(time.Until(until), time.Second)):
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	return nil
}

// try makes one attempt to read. If there is no open connection, it connects first.
func (s *Stream) try(p []byte) (n int, err error) {
	if s.body == nil {
		if err := s.sleep(time.Until(time.Unix(0, s.file.notBefore.Load())), errors.New("the server asked the client to retry later")); err != nil {
			return 0, err
		}
		ctx, hangUp := context.WithCancel(s.ctx)
		s.hangUp, s.flowing = hangUp, false
		var skip int64
		err := s.withStallTimeout(func() (err error) {
			skip, err = s.connect(ctx)
			return err
		})
		// A server that cannot resume sends the file from its start, so the bytes that were already read are skipped. If the file has
		// changed in the meantime, the caller's checksum detects the change.
		if skip > 0 && s.end == 0 {
			s.restarts++
		}
		for ; skip > 0 && err == nil; skip -= int64(n) {
			n, err = s.receive(p[:min(int64(len(p)), skip)])
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, err
		}
	}
	if s.end > 0 {
		p = p[:min(int64(len(p)), s.end-s.start-s.read.Load())]
	}
	n, err = s.receive(p)
	if read, total := s.Progress(); errors.Is(err, io.EOF) && read+int64(n) < total {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// receive reads from the body no faster than the rate limit. TCP flow control then slows the server down.
func (s *Stream) receive(p []byte) (n int, err error) {
	limit := s.file.limit
	// Read only about an eighth of a second's worth of data at a time, so that a change of the rate limit takes effect quickly.
	p = p[:int(min(float64(len(p)), maxBurst, 1+float64(limit.Limit())/8))]
	err = s.withStallTimeout(func() (err error) {
		n, err = s.body.Read(p)
		return err
	})
	s.file.received.Add(int64(n))
	s.file.Tried(nil)
	if n > 0 {
		s.flowing = true
		// The error is ignored. WaitN fails only because of s.ctx's cancellation or deadline, and a later read reports that.
		_ = limit.WaitN(s.ctx, n)
	}
	return n, err
}

// withStallTimeout runs the given function, and cancels the connection if the function blocks for longer than Options.Stall allows.
func (s *Stream) withStallTimeout(call func() error) error {
	limit := s.file.Stall
	if !s.flowing {
		limit <<= min(s.file.stalls.Load(), 2)
	}
	defer time.AfterFunc(limit, s.hangUp).Stop()
	err := call()
	if errors.Is(err, context.Canceled) && s.ctx.Err() == nil {
		s.file.stalls.Add(1)
		return fmt.Errorf("the server sent nothing for %s", limit)
	}
	return err
}

// Close ends the request. The connection can be reused only if the whole response has been read.
func (s *Stream) Close() (err error) {
	if s.body != nil {
		err, s.body = s.body.Close(), nil
	}
	if s.hangUp != nil {
		s.hangUp()
	}
	return err
}
