package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/download"
)

const (
	// fetchTimeout is how long a server may be silent. maxFetch only ends a download that trickles for ever: the largest catalog takes about
	// two minutes at 64 kbit/s.
	fetchTimeout, maxFetch = 10 * time.Second, 150 * time.Second
	// A download is tried only a few times, because each retry keeps a user waiting or delays the controller's other work.
	fetchTries, fetchBackoff = 3, 500 * time.Millisecond
)

// Fetch downloads a catalog. If public keys are given, a valid signature file must be served next to the catalog.
func Fetch(ctx context.Context, address, caBundle string, publicKeys []string) (string, error) {
	return (&Fetcher{URL: address, CABundle: caBundle, PublicKeys: publicKeys}).Fetch(ctx)
}

// Fetcher downloads the same catalog repeatedly. While the catalog is unchanged, each later fetch costs only one conditional request,
// provided that the server sends an ETag or Last-Modified header.
type Fetcher struct {
	URL, CABundle string
	PublicKeys    []string

	// content is the last catalog that was fetched successfully. conditions holds the request headers that ask the server whether the
	// catalog has changed since then.
	content    string
	conditions http.Header
}

// temporaryError is a failure that may go away on a retry.
type temporaryError struct{ error }

func (e temporaryError) Unwrap() error { return e.error }

// IsTemporary reports whether an error from Fetch means only that the server is unavailable for now, so that a later fetch may succeed.
func IsTemporary(err error) bool {
	_, temporary := errors.AsType[temporaryError](err)
	return temporary
}

// Fetch returns the catalog's current text. If the server replies that the catalog is unchanged, Fetch returns the text from the last
// successful fetch, and does not verify the signature again.
func (f *Fetcher) Fetch(ctx context.Context) (string, error) {
	client, err := download.NewClient(f.CABundle)
	if err != nil {
		return "", err
	}
	defer client.CloseIdleConnections()
	catalog, getErr := get(ctx, client, f.URL, f.conditions)
	if status, ok := errors.AsType[*download.StatusError](getErr); ok && status.Code == http.StatusNotModified && f.conditions != nil {
		return f.content, nil
	}
	content, err := Read(f.PublicKeys, func(suffix string) ([]byte, error) {
		u, err := url.Parse(f.URL)
		if err != nil || suffix == "" {
			return catalog.body, getErr
		}
		u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
		var signature response
		signature, getErr = get(ctx, client, u.String(), nil)
		return signature.body, getErr
	})
	if getErr != nil && !download.Permanent(getErr) {
		return "", temporaryError{err}
	} else if err != nil {
		return "", err
	}
	f.content, f.conditions = content, conditionsFor(catalog.header)
	return content, nil
}

// conditionsFor takes the headers of a response, and returns the headers for a conditional request for the same file. It uses the ETag, or
// else Last-Modified, and returns nil if neither is usable. Last-Modified is unusable if it equals the response's Date: the file could
// change again within that second, and Last-Modified would stay the same.
func conditionsFor(header http.Header) http.Header {
	modified := header.Get("Last-Modified")
	switch tag := header.Get("ETag"); {
	case tag != "":
		return http.Header{"If-None-Match": {tag}}
	case modified != "" && modified != header.Get("Date"):
		return http.Header{"If-Modified-Since": {modified}}
	}
	return nil
}

type response struct {
	body   []byte
	header http.Header
}

func get(ctx context.Context, client *http.Client, address string, header http.Header) (content response, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxFetch)
	defer cancel()
	deadline := time.Now().Add(fetchTimeout)
	for try := 1; ; try++ {
		content, err = getOnce(ctx, client, address, header)
		pause := fetchBackoff << (try - 1)
		if status, ok := errors.AsType[*download.StatusError](err); ok {
			pause = max(pause, status.RetryAfter)
		}
		if err == nil || download.Permanent(err) || try == fetchTries || time.Until(deadline) < pause {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// %.0w wraps the error without printing it.
		return response{}, fmt.Errorf("the file did not arrive: the server was silent for %s, or took over %s%.0w", fetchTimeout, maxFetch, err)
	}
	return content, err
}

func getOnce(ctx context.Context, client *http.Client, address string, header http.Header) (response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(fetchTimeout, func() { cancel(context.DeadlineExceeded) })
	defer silence.Stop()
	answer, err := download.GetDocument(ctx, client, address, header)
	if err != nil {
		return response{}, cmp.Or(context.Cause(ctx), err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.TeeReader(io.LimitReader(answer.Body, MaxBytes+1), signOfLife{silence}))
	if err != nil {
		return response{}, cmp.Or(context.Cause(ctx), err)
	}
	return response{body, answer.Header}, nil
}

// signOfLife restarts a timer whenever bytes arrive.
type signOfLife struct{ silence *time.Timer }

func (s signOfLife) Write(p []byte) (int, error) {
	s.silence.Reset(fetchTimeout)
	return len(p), nil
}
