package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"
)

// setupError is an error that a retry cannot fix.
type setupError struct{ error }

// proxyError means that the proxy refused to open a tunnel. The error does not show whether the server itself works.
type proxyError struct{ code int }

func (e proxyError) Error() string {
	return fmt.Sprintf("the proxy refused the connection with HTTP %d %s", e.code, http.StatusText(e.code))
}

// StatusError is an HTTP response with a status other than 200 or 206.
type StatusError struct {
	Code       int
	RetryAfter time.Duration
	// size is the size of the file, or 0 if the response does not give it.
	size int64
}

func newStatusError(response *http.Response) *StatusError {
	return &StatusError{Code: response.StatusCode, RetryAfter: RetryAfter(response.Header), size: fileSize(response)}
}

// RetryAfter returns the pause that a response asks for, or 0.
func RetryAfter(header http.Header) time.Duration {
	after := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	// A date is measured from the server's Date header, because a board's own clock may be far off.
	at, atErr := http.ParseTime(after)
	now, nowErr := http.ParseTime(header.Get("Date"))
	if atErr != nil || nowErr != nil {
		return 0
	}
	return at.Sub(now)
}

func (e *StatusError) Error() string {
	if e.RetryAfter > 0 {
		return fmt.Sprintf("HTTP %d %s: the server asked the client to retry later", e.Code, http.StatusText(e.Code))
	}
	return fmt.Sprintf("HTTP %d %s%s", e.Code, http.StatusText(e.Code), advice[e.Code])
}

var advice = map[int]string{
	http.StatusUnauthorized: ": set or correct the credentials for this server with kubectl monok8s install --download-secret, then retry",
	http.StatusForbidden:    ": if a signed URL has expired, abort the upgrade, and start again with a new URL. If the server needs credentials, set them with kubectl monok8s install --download-secret. S3 also returns 403 for a missing file",
}

// Denied reports whether err is an HTTP 401 or 403, which usually means that credentials are missing or wrong. For the CLI, such an error
// need not be fatal, because the pods in the cluster may have credentials that the CLI lacks.
func Denied(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden)
}

// declinesRange reports whether err has one of the HTTP status codes with which servers refuse a Range header.
func declinesRange(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains([]int{
		http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented,
	}, status.Code)
}

// Unreachable reports whether err means that the server did not answer, or that the proxy refused to connect to the server. The server may
// still be reachable from another machine.
func Unreachable(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	_, refused := errors.AsType[proxyError](err)
	return failed || refused || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF)
}

// Permanent reports whether a retry would fail with the same error.
func Permanent(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		// If Retry-After asks for a delay, the error is temporary whatever the status code. For example, 403 is normally permanent, but GitHub
		// sends 403 with Retry-After when a rate limit is reached.
		return permanentCode(status.Code) && status.RetryAfter <= 0
	} else if proxy, ok := errors.AsType[proxyError](err); ok {
		return permanentCode(proxy.code)
	}
	_, local := errors.AsType[*os.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unusable := errors.AsType[setupError](err)
	return local || untrusted || unusable || errors.Is(err, ErrNoRanges) || errors.Is(err, errWrongPlace)
}

func permanentCode(code int) bool {
	return code < http.StatusInternalServerError && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout
}
