package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// NewClient returns a client that trusts the system's certificates and the certificates in caBundle. The client also uses a proxy, and a
// mounted Secret with credentials for downloads, if environment variables configure them.
func NewClient(caBundle string) (*http.Client, error) {
	config, err := Trusting(caBundle)
	if err != nil {
		return nil, err
	}
	transport := NewTransport(config)
	if dir := os.Getenv(component.DownloadSecretEnv); dir != "" {
		return &http.Client{CheckRedirect: redirect, Transport: login{transport, dir}}, nil
	}
	return &http.Client{CheckRedirect: redirect, Transport: transport}, nil
}

// Trusting returns a TLS configuration that trusts the system's certificates and those in caBundle, which may be "".
func Trusting(caBundle string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caBundle == "" {
		return config, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(caBundle)) {
		return nil, errors.New("caBundle contains no PEM certificate")
	}
	config.RootCAs = roots
	return config, nil
}

// NewTransport returns a transport that takes its proxy from environment variables (see the function proxy). Unlike the client from
// NewClient, it never sends the credentials from the download Secret (--download-secret). config may be nil.
func NewTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                  proxy(),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    15 * time.Second,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        30 * time.Second,
	}
}

// proxy returns the function that picks a request's proxy. MONOK8S_PROXY overrides HTTP_PROXY and HTTPS_PROXY, and MONOK8S_NO_PROXY
// overrides NO_PROXY.
func proxy() func(*http.Request) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	if address := os.Getenv(component.ProxyEnv); address != "" {
		config.HTTPProxy, config.HTTPSProxy = address, address
	}
	config.NoProxy = cmp.Or(os.Getenv(component.NoProxyEnv), config.NoProxy)
	choose := config.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) {
		address, err := choose(r.URL)
		if dir := os.Getenv(component.ProxySecretEnv); address != nil && dir != "" {
			return withProxyLogin(*address, dir)
		}
		return address, err
	}
}

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		return proxyError{response.StatusCode}
	}
	return nil
}

// redirect limits the number of redirects. It also removes the Referer header, which would reveal a token in the previous URL to the
// next server.
func redirect(request *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	request.Header.Del("Referer")
	if len(via) > maxRedirects {
		return setupError{fmt.Errorf("the server redirects more than %d times", maxRedirects)}
	}
	return nil
}

// getFile requests a file, and asks the server not to compress the response, because the file's checksum and byte ranges refer to the bytes
// as they are stored.
func getFile(ctx context.Context, client *http.Client, address string, header http.Header) (*http.Response, error) {
	identity := http.Header{"Accept-Encoding": {"identity"}}
	maps.Copy(identity, header)
	return GetDocument(ctx, client, address, identity)
}

// GetDocument sends a GET request, and fails unless the response has status 200 or 206. A gzip-encoded response is decompressed, unless the
// caller passes an Accept-Encoding or Range header. Errors do not include the URL, which may contain credentials.
func GetDocument(ctx context.Context, client *http.Client, address string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, setupError{errors.New("the URL is malformed")}
	}
	maps.Copy(request.Header, header)
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// For a malformed redirect, net/http returns an error that quotes the redirect's URL, which may contain credentials. That error has
		// no type of its own, so it is recognized by its text.
		if strings.HasPrefix(failed.Err.Error(), "failed to parse Location header") {
			return nil, setupError{errors.New("the server redirects to a malformed URL")}
		}
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		_ = response.Body.Close()
		return nil, newStatusError(response)
	}
	return response, nil
}

// FileInfo is what a server reports about a file.
type FileInfo struct {
	// Size is 0 if the server does not report the size.
	Size int64
	// Ranges is set if the server supports range requests for the file, and also reports its size.
	Ranges bool
}

// Stat asks the server about a file. It sends a GET for one byte instead of a HEAD, because a signed URL is valid only for GET. If the
// server refuses the range, Stat repeats the GET without a range, and reads only the headers.
func Stat(ctx context.Context, client *http.Client, address string) (FileInfo, error) {
	response, err := getFile(ctx, client, address, http.Header{"Range": {"bytes=0-0"}})
	if declinesRange(err) {
		response, err = getFile(ctx, client, address, nil)
	}
	if err != nil {
		return FileInfo{}, err
	}
	defer response.Body.Close()
	size := fileSize(response)
	return FileInfo{Size: size, Ranges: response.StatusCode == http.StatusPartialContent && size > 0}, nil
}

func fileSize(response *http.Response) int64 {
	if response.StatusCode == http.StatusOK {
		return max(response.ContentLength, 0)
	}
	_, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
	size, _ := strconv.ParseInt(total, 10, 64) // the total is "*" if the server does not know it
	return max(size, 0)
}

// Redact returns a URL without its user, password, query and fragment, any of which may be a credential.
func Redact(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "(a malformed URL)"
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// IsLoopback reports whether a URL's host is localhost, a loopback address, or an unspecified address such as 0.0.0.0. Each node that used
// such a URL would connect to itself. The result is false for a file:// URL.
func IsLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme == "file" {
		return false
	}
	ip := net.ParseIP(u.Hostname())
	return ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(u.Hostname(), "localhost")
}
