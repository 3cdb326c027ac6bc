package integration

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

var trusting = &tls.Config{InsecureSkipVerify: true}

// request sends an HTTP request, and returns the response as "CODE BODY", or the text of the error.
func request(t *testing.T, method, url, token, body string) string {
	t.Helper()
	req := Must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))(t)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: trusting, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

func keyPair(t *testing.T, host string) (certFile, keyFile string) {
	t.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	Check(t, err)
	return File(t, string(certPEM)), File(t, string(keyPEM))
}

// token returns the token of a new service account. The account is bound to the ClusterRole named role, unless role is "".
func (c *cluster) token(name, role string) string {
	c.t.Helper()
	c.kubectl("create", "serviceaccount", name).Want(0)
	if role != "" {
		c.kubectl("create", "clusterrolebinding", name, "--clusterrole", role, "--serviceaccount", namespace+":"+name).Want(0)
	}
	return strings.TrimSpace(c.kubectl("create", "token", name).Want(0))
}

func TestTheControlPortLetsNoStrangerIn(t *testing.T) {
	r := newRollout(t, "a")
	nobody, reader, admin := r.token("nobody", ""), r.token("reader", "monok8s-controller-reader"), r.token("admin", "cluster-admin")
	s := r.serveWith(controller.Options{NodeName: "node-7"})
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	base := "https://" + s.log.Address(t, "control")
	for _, test := range []struct {
		method, path, token, body string
		want                      []string
	}{
		{"GET", "/v1/status", "", "", []string{"401"}},
		{"GET", "/v1/status", "forged", "", []string{"401"}},
		{"GET", "/v1/status", nobody, "", []string{"403"}},
		{"GET", "/v1/status", reader, "", []string{"200", `"node":"node-7"`, `"leader":true`, `"recentErrors":[`}},
		{"GET", "/metrics", reader, "", []string{
			"200", "monok8s_leader 1", "monok8s_build_info{", `monok8s_health_check{check="api",endpoint="readyz"} 1`,
			`monok8s_reconcile_passes_total{outcome="failed"} 0`, `monok8s_upgrade_phase{phase="Paused",upgrade="u"`,
		}},
		{"POST", "/v1/reconcile", reader, "", []string{"403"}},
		{"POST", "/v1/reconcile", admin, "", []string{`200 {"reconciled":["u"]}`}},
		{"POST", "/v1/reconcile", admin, strings.Repeat("x", 65<<10), []string{"413"}},
		{"GET", "/v1/reconcile", admin, "", []string{"405"}},
		{"GET", "/debug/pprof/", admin, "", []string{"404"}},
	} {
		Contains(t, request(t, test.method, base+test.path, test.token, test.body), test.want...)
	}
	// Send the oversized header over a raw connection. The server answers while the request is still being sent, which an HTTP client may
	// report as a broken connection.
	conn := Must((&tls.Dialer{Config: trusting}).DialContext(t.Context(), "tcp", s.log.Address(t, "control")))(t)
	defer conn.Close()
	go fmt.Fprintf(conn, "GET /metrics HTTP/1.1\r\nHost: c\r\nAuthorization: Bearer %s\r\n\r\n", strings.Repeat("x", 2<<20))
	Contains(t, Must(bufio.NewReader(conn).ReadString('\n'))(t), "HTTP/1.1 431")

	r.proxy.Outage()
	Contains(t, request(t, "GET", base+"/metrics", admin, ""), "503")
}

func TestAFloodOfBadTokensHarmsNobody(t *testing.T) {
	r := newRollout(t)
	reader := r.token("reader", "monok8s-controller-reader")
	s := r.serve()
	s.awaitReady(t)
	address := s.log.Address(t, "control")
	Contains(t, request(t, "GET", "https://"+address+"/v1/status", reader, ""), "200")

	var reviews, throttled atomic.Int32
	r.proxy.Meddle(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasSuffix(req.URL.Path, "tokenreviews") {
			reviews.Add(1)
		}
		next.ServeHTTP(w, req)
	})
	// Simulate slow clients, which connect and never send a request.
	for range 50 {
		slow := Must((&net.Dialer{}).DialContext(t.Context(), "tcp", address))(t)
		t.Cleanup(func() { _ = slow.Close() })
	}
	began := time.Now()
	Check(t, kube.Each(make([]struct{}, 300), func(i int, _ struct{}) error {
		answer := request(t, "GET", "https://"+address+"/metrics", fmt.Sprint("bad-", i), "")
		if strings.HasPrefix(answer, "429") {
			throttled.Add(1)
			return nil
		}
		return Holds(answer, "401")
	}))
	if allowed := 21 + 10*time.Since(began).Seconds(); float64(reviews.Load()) > allowed || reviews.Load()+throttled.Load() != 300 {
		t.Errorf("%d reviews and %d refusals, where the rate allows %.0f reviews", reviews.Load(), throttled.Load(), allowed)
	}
	Contains(t, request(t, "GET", "https://"+address+"/metrics", reader, ""), "200")
	Check(t, s.health(t, "/healthz", "200"))
}

func TestTheCertificateIsReloaded(t *testing.T) {
	r := newRollout(t)
	certFile, keyFile := keyPair(t, "first")
	s := r.serveWith(controller.Options{TLSCertFile: certFile, TLSKeyFile: keyFile, Profiling: true})
	address := s.log.Address(t, "control")
	served := func() *x509.Certificate {
		conn := Must((&tls.Dialer{Config: trusting}).DialContext(t.Context(), "tcp", address))(t)
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
	}
	newCert, newKey := keyPair(t, "second")
	Check(t, os.Rename(newCert, certFile))
	Throughout(t, 3*time.Second, func() error { return served().VerifyHostname("first") }) // a new certificate without its key must not replace the old pair
	Check(t, os.Rename(newKey, keyFile))
	Eventually(t, func() error { return served().VerifyHostname("second") })
	Contains(t, request(t, "GET", "https://"+address+"/debug/pprof/goroutine?debug=2", r.token("admin", "cluster-admin"), ""), "200 goroutine")
}
