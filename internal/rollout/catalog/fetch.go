package catalog

import (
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
	fetchTimeout = 10 * time.Second
	// Tries are few, as a user or the controller's other work waits for them.
	fetchTries, fetchBackoff = 3, 500 * time.Millisecond
)

// Fetch downloads a catalog. With a public key, it must have a good signature beside it.
func Fetch(ctx context.Context, address, caBundle, publicKey string) (string, error) {
	client, err := download.NewClient(caBundle)
	if err != nil {
		return "", err
	}
	return Read(publicKey, func(suffix string) ([]byte, error) {
		u, err := url.Parse(address)
		if err != nil || suffix == "" {
			return get(ctx, client, address)
		}
		u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
		return get(ctx, client, u.String())
	})
}

func get(ctx context.Context, client *http.Client, address string) (content []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for try := 1; ; try++ {
		content, err = getOnce(ctx, client, address)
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
		return nil, fmt.Errorf("it did not arrive within %s%.0w", fetchTimeout, err) // wrapped, and not shown
	}
	return content, err
}

func getOnce(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	response, err := download.GetDocument(ctx, client, address, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, MaxBytes+1))
}
