package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

var (
	errWrongPlace = errors.New("the server resumed the download at the wrong offset")
	errWebPage    = errors.New("received a web page instead of the file, perhaps from a captive portal")
)

// connect opens s.body in order to read from the stream's current position. If the body starts before that position, connect returns how
// many bytes the caller must skip.
func (s *Stream) connect(ctx context.Context) (skip int64, err error) {
	f, at := s.file, s.start+s.read.Load()
	if u, err := url.Parse(f.URL); err == nil && u.Scheme == "file" {
		return 0, s.openFile(u.Path, at)
	}
	byteRange := s.rangeFrom(at)
	response, err := f.get(ctx, byteRange) //nolint:bodyclose // Stream.Close closes the body
	if byteRange != "" && declinesRange(err) {
		return s.afterRefusal(ctx, at, err)
	} else if err != nil {
		return 0, err
	}
	s.body = response.Body
	size := fileSize(response)
	begun := at > 0 || f.size.Load() > 0
	if begun && isWebPage(response) && (size == 0 || size != f.size.Load()) {
		f.location.Store(nil)
		return 0, errWebPage
	}
	if err := f.checkSize(size); err != nil {
		return 0, err
	}

	var first int64
	if response.StatusCode == http.StatusOK && s.end > 0 {
		s.restarts++
		// The server ignored the Range header. That may be temporary: an HTTP cache may ignore ranges until it has stored the file. If the
		// file's size is already known, it probably came from an earlier range request, so the server does support ranges. In that case,
		// return a temporary error so that Read retries, until maxRestarts is reached.
		if f.size.Load() > 0 && s.restarts < maxRestarts {
			return 0, errors.New("the server answered a range request with the whole file")
		}
		return 0, ErrNoRanges
	} else if response.StatusCode == http.StatusPartialContent {
		// An HTTP cache may send a range that starts earlier than requested. That is accepted, because the extra bytes are skipped.
		if _, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-", &first); err != nil || first > at || first < 0 {
			return s.afterRefusal(ctx, at, errWrongPlace)
		}
	}
	f.size.CompareAndSwap(0, size)
	return at - first, nil
}

// rangeFrom returns the Range header that requests the rest of the stream, given the file offset of the next byte. It returns "" if the
// whole file is to be requested.
func (s *Stream) rangeFrom(at int64) string {
	switch {
	case s.end > 0:
		return fmt.Sprintf("bytes=%d-%d", at, s.end-1)
	case at > 0 && !s.noRanges:
		return fmt.Sprintf("bytes=%d-", at)
	}
	return ""
}

// afterRefusal continues Stream.connect after the server has refused the requested range, or has sent the wrong range. The first case that
// applies decides the result:
//   - If the response shows that the file's size has changed, afterRefusal fails.
//   - If the stream covers only a range of the file, afterRefusal fails with ErrNoRanges.
//   - If every byte of the file has already arrived, the stream ends normally.
//   - If the last request had a Range header, afterRefusal reconnects without that header.
//   - Otherwise afterRefusal returns the error `refusal`.
func (s *Stream) afterRefusal(ctx context.Context, at int64, refusal error) (skip int64, err error) {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
	if status, ok := errors.AsType[*StatusError](refusal); ok {
		if err := s.file.checkSize(status.size); err != nil {
			return 0, err
		} else if s.end == 0 && status.size == at {
			// The whole file has already arrived. The previous response had no Content-Length, and was cut off after the file's last
			// byte.
			s.body = http.NoBody
			return 0, nil
		}
	}
	switch {
	case s.end > 0:
		return 0, ErrNoRanges
	case s.rangeFrom(at) == "":
		return 0, refusal
	}
	s.noRanges = true
	return s.connect(ctx)
}

// checkSize fails if size differs from the size that the file had when its download began. It passes if either size is 0 (unknown).
func (f *Remote) checkSize(size int64) error {
	if known := f.size.Load(); known > 0 && size > 0 && size != known {
		return setupError{fmt.Errorf("the file has changed on the server, from %d bytes to %d", known, size)}
	}
	return nil
}

func isWebPage(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
}

// get requests the file. If f.location holds the target of an earlier redirect, get tries that URL first, and clears f.location if the
// attempt fails. If the failure was an HTTP error status, get then tries f.URL at once. After any other failure, it leaves the retry to the
// caller.
func (f *Remote) get(ctx context.Context, byteRange string) (*http.Response, error) {
	header := http.Header{}
	maps.Copy(header, f.Header)
	if byteRange != "" {
		header.Set("Range", byteRange)
	}
	if location := f.location.Load(); location != nil {
		response, err := getFile(ctx, f.Client, *location, header)
		if err == nil {
			return response, nil
		}
		f.location.CompareAndSwap(location, nil)
		if _, answered := errors.AsType[*StatusError](err); !answered {
			return nil, err
		}
	}
	response, err := getFile(ctx, f.Client, f.URL, header)
	if err == nil && response.StatusCode == http.StatusPartialContent && response.Request != nil && response.Request.Response != nil {
		f.location.Store(new(response.Request.URL.String()))
	}
	return response, err
}

func (s *Stream) openFile(path string, at int64) error {
	resolved, err := securejoin.SecureJoin(s.file.Root, path)
	if err != nil {
		return err
	}
	info, err := os.Stat(resolved)
	switch {
	case err == nil && !info.Mode().IsRegular(): // opening a named pipe, for example, would hang
		err = &os.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	case err == nil && info.Size() < s.end:
		err = &os.PathError{Op: "read", Path: path, Err: errors.New("the file is shorter than expected")}
	case err == nil:
		err = s.file.checkSize(info.Size())
	}
	if err != nil {
		return err
	}
	file, err := os.Open(resolved)
	if err != nil {
		return err
	}
	s.body = file
	s.file.size.Store(info.Size())
	_, err = file.Seek(at, io.SeekStart)
	return err
}
