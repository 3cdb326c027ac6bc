//go:build !unit

package auth

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func TestOnlyWhatTheAPIServerAllowsGetsThrough(t *testing.T) {
	c := Borrow(t)
	Install(t, c.Client, component.Controller, component.Agent)
	bearer := func(account string) string {
		request := &authenticationv1.TokenRequest{}
		return "Bearer " + Must(c.Typed.CoreV1().ServiceAccounts(component.DefaultNamespace).CreateToken(t.Context(), account, request, metav1.CreateOptions{}))(t).Status.Token
	}
	proxy := NewProxy(t, c.Client)
	asAgent := Must(kube.New(proxy.As(component.DefaultNamespace, component.Name(component.Agent))))(t)
	protected := New(asAgent.Typed, slog.New(slog.DiscardHandler)).Protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	ask := func(method, path, authorization string) int {
		request, response := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", authorization)
		protected.ServeHTTP(response, request)
		return response.Code
	}
	metrics, evidence := bearer(component.Reader), bearer(component.EvidenceReader)
	for authorization, path := range map[string]string{metrics: component.MetricsPath, evidence: component.EvidencePath} {
		// Retry, because a new ClusterRoleBinding takes effect only once it has reached the cache of the API server's authorizer.
		Eventually(t, func() error { return Holds(strconv.Itoa(ask(http.MethodGet, path, authorization)), "418") })
	}

	for _, test := range []struct {
		name, method, path, authorization string
		want                              int
	}{
		{"HEAD counts as GET", http.MethodHead, component.MetricsPath, metrics, http.StatusTeapot},
		{"another verb", http.MethodPost, component.MetricsPath, metrics, http.StatusForbidden},
		{"evidence with the token for metrics", http.MethodGet, component.EvidencePath, metrics, http.StatusForbidden},
		{"metrics with the token for evidence", http.MethodGet, component.MetricsPath, evidence, http.StatusForbidden},
		{"no token", http.MethodGet, component.MetricsPath, "", http.StatusUnauthorized},
		{"a made-up token", http.MethodGet, component.MetricsPath, "Bearer made-up", http.StatusUnauthorized},
		{"a very long token", http.MethodGet, component.MetricsPath, "Bearer " + strings.Repeat("x", 20<<10), http.StatusUnauthorized},
		{"a very long path", http.MethodGet, "/" + strings.Repeat("x", 300), metrics, http.StatusRequestURITooLong},
	} {
		Equal(t, "the answer to "+test.name, ask(test.method, test.path, test.authorization), test.want)
	}

	proxy.Outage()
	Equal(t, "the answer while the API server is away", ask(http.MethodGet, component.StatusPath, metrics), http.StatusServiceUnavailable)
}
