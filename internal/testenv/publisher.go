package testenv

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"aead.dev/minisign"
)

// Publisher is an HTTP server for a catalog and its signature. Both are served with an ETag.
type Publisher struct {
	// URL is the catalog's URL, and Key is the public key that verifies the catalog.
	URL, Key string

	private minisign.PrivateKey

	mu                 sync.Mutex
	catalog, signature string
	requests           []string
}

// NewPublisher starts a Publisher that listens on the given host address until the test ends. It answers 503 while it has no catalog.
func NewPublisher(t testing.TB, host string) *Publisher {
	t.Helper()
	p := &Publisher{}
	p.ChangeKey(t)
	server := &httptest.Server{Listener: Listen(t, host), Config: &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}}
	server.Start()
	t.Cleanup(server.Close)
	p.URL = server.URL + "/catalog.yaml"
	return p
}

// ChangeKey makes a new key, with which later catalogs are signed.
func (p *Publisher) ChangeKey(t testing.TB) {
	t.Helper()
	public, private, err := minisign.GenerateKey(nil)
	Check(t, err)
	p.Key, p.private = public.String(), private
}

// Publish signs a catalog, and serves it from now on.
func (p *Publisher) Publish(catalog string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catalog, p.signature = catalog, string(minisign.Sign(p.private, []byte(catalog)))
}

// Tamper replaces the served catalog but keeps the old signature, so that the signature no longer matches.
func (p *Publisher) Tamper(catalog string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catalog = catalog
}

// Requests returns the paths that were requested since the last call to Requests. A "?" is appended to the path of each request that had an
// If-None-Match header.
func (p *Publisher) Requests() (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	paths, p.requests = p.requests, nil
	return paths
}

func (p *Publisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	content, path := p.catalog, r.URL.Path
	if strings.HasSuffix(path, ".minisig") {
		content = p.signature
	}
	if r.Header.Get("If-None-Match") != "" {
		path += "?"
	}
	p.requests = append(p.requests, path)
	p.mu.Unlock()
	if content == "" {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("ETag", `"`+Checksum([]byte(content))+`"`)
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}
