package testenv

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Meddler intercepts a request to the Proxy. It may answer the request itself, or call next to pass the request on to the API server.
type Meddler func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy sits in front of an API server, to record write requests and to inject faults. It ignores a client's credentials, so every client is
// an admin unless it impersonates another user.
type Proxy struct {
	Config     *rest.Config
	Kubeconfig string

	server  *httptest.Server
	meddler atomic.Pointer[Meddler]
	mu      sync.Mutex
	writes  []string
}

// NewProxy starts a proxy that lasts as long as the test.
func NewProxy(t testing.TB, c *kube.Client) *Proxy {
	t.Helper()
	quiet := log.New(io.Discard, "", 0)
	target := Must(url.Parse(c.Config.Host))(t)
	next := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Header.Del("Authorization") },
		Transport: c.HTTP.Transport, FlushInterval: -1, ErrorLog: quiet,
	}
	p := &Proxy{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if IsWrite(r) {
			p.mu.Lock()
			p.writes = append(p.writes, r.Method+" "+r.URL.Path)
			p.mu.Unlock()
		}
		if meddle := p.meddler.Load(); meddle != nil && *meddle != nil {
			(*meddle)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	t.Cleanup(func() { p.server.CloseClientConnections(); p.server.Close() })

	p.Config = &rest.Config{Host: p.server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	Check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: "not-used"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: p.server.URL, InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: "ignored"}},
	}, p.Kubeconfig))
	return p
}

// IsWrite reports whether a request would change stored objects. GET requests, dry runs, and token and access reviews are not writes.
func IsWrite(r *http.Request) bool {
	review, _ := filepath.Match("/apis/auth*/v1/*reviews", r.URL.Path)
	if r.Method == http.MethodDelete {
		// A deletion has its options in its body.
		options, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(options)); bytes.Contains(options, []byte(`"dryRun"`)) {
			return false
		}
	}
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !review
}

// Meddle passes every later request through m. Meddle(nil) removes the meddler.
func (p *Proxy) Meddle(m Meddler) { p.meddler.Store(&m) }

// Outage closes all open connections, and aborts every new request until Meddle is called.
func (p *Proxy) Outage() {
	p.Meddle(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	p.server.CloseClientConnections()
}

// Writes returns the write requests that the proxy has received since the last call to Writes, each as "METHOD PATH".
func (p *Proxy) Writes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	writes := p.writes
	p.writes = nil
	return writes
}

// As returns a copy of the proxy's config that impersonates a service account.
func (p *Proxy) As(namespace, serviceAccount string) *rest.Config {
	config := rest.CopyConfig(p.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + namespace + ":" + serviceAccount
	return config
}
