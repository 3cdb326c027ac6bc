package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/download"
)

// sendTimeout is how long a webhook may take to answer.
const sendTimeout = 30 * time.Second

// webhook is the receiver of events. Its Secret is read again for each event, because the kubelet
// replaces the mounted files when the Secret changes.
type webhook struct {
	secretDir string
}

// send posts one event to the webhook. The returned error does not reveal the URL, because for most webhooks the URL is the credential.
// Redirects are not followed, because a redirect could turn the POST into a GET, or send the token to another host.
func (w webhook) send(ctx context.Context, e Event) error {
	address, urlErr := download.ReadSecretKey(filepath.Join(w.secretDir, "url"))
	token, tokenErr := download.ReadSecretKey(filepath.Join(w.secretDir, "token"))
	site, siteErr := download.ReadSecretKey(filepath.Join(w.secretDir, "site"))
	authority, caErr := download.ReadSecretText(filepath.Join(w.secretDir, "ca.crt"))
	if err := cmp.Or(urlErr, tokenErr, siteErr, caErr); err != nil {
		return fmt.Errorf("cannot read a key of the webhook's Secret (--notify-secret): %w", err)
	}
	target, err := url.Parse(address)
	if err != nil || target.Hostname() == "" || (target.Scheme != "http" && target.Scheme != "https") {
		return errors.New(`the webhook's Secret (--notify-secret) must have the key "url", with an http or https URL`)
	}
	e.Site = site
	if site != "" {
		e.Text = literal(site) + ": " + e.Text
	}
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL in the webhook's Secret (--notify-secret) is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	password, hasLogin := target.User.Password()
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if hasLogin {
		request.SetBasicAuth(target.User.Username(), password)
	}
	trust, err := download.Trusting(authority)
	if err != nil {
		return errors.New(`the key "ca.crt" of the webhook's Secret (--notify-secret) holds no PEM certificate`)
	}
	transport := download.NewTransport(trust)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), target.Hostname(), "WEBHOOK"))
	}
	_ = response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices {
		return answerError{response.StatusCode, download.RetryAfter(response.Header)}
	}
	return nil
}

// answerError is a webhook's answer that is not a success.
type answerError struct {
	code       int
	retryAfter time.Duration
}

func (e answerError) Error() string { return fmt.Sprintf("the webhook answered HTTP %d", e.code) }

// isRefusal reports whether the webhook is up and does not want the event, as opposed to being down or busy.
func (e answerError) isRefusal() bool {
	isBusy := e.code == http.StatusRequestTimeout || e.code == http.StatusTooManyRequests || e.retryAfter > 0
	return e.code != 0 && e.code < http.StatusInternalServerError && !isBusy
}
