package download

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestTheSecretGoesToItsHostAlone(t *testing.T) {
	var heard Buffer
	server := func(name string) string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(&heard, "[%s %s]", name, r.Header.Get("Authorization"))
			if next, ok := strings.CutPrefix(r.URL.RawQuery, "to="); ok {
				http.Redirect(w, r, next, http.StatusFound)
			}
		}))
		t.Cleanup(s.Close)
		return s.URL
	}
	ours, other, dir := server("ours"), server("other"), t.TempDir()
	t.Setenv(component.DownloadSecretEnv, dir)
	set := func(key, value string) { Check(t, os.WriteFile(filepath.Join(dir, key), []byte(value), 0o600)) }
	get := func(address string) string {
		before := len(heard.String())
		if _, err := Stat(t.Context(), Must(NewClient(""))(t), address); err != nil {
			return err.Error()
		}
		return heard.String()[before:]
	}

	set("token", "\ufefft0ken\r\n")
	Contains(t, get(ours), `the download secret must have the key "host"`)
	set("host", strings.TrimPrefix(ours, "http://")+"\n")
	Equal(t, "within the host", get(ours+"?to="+ours), "[ours Bearer t0ken][ours Bearer t0ken]")
	Equal(t, "away and back", get(ours+"?to="+other+"?to="+ours), "[ours Bearer t0ken][other ][ours ]")
	Equal(t, "from elsewhere", get(other+"?to="+ours), "[other ][ours ]")
	set("token", "")
	set("username", "u")
	set("password", "p")
	Equal(t, "a password", get(ours), "[ours Basic dTpw]")
}

func TestTheSecretDoesNotFollowARedirectOutOfTLS(t *testing.T) {
	first, second := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://os.example/a", nil), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://os.example/a", nil)
	second.Response = &http.Response{Request: first}
	Equal(t, "the secret is sent over TLS", stayedAt(first, "OS.example:443"), true)
	Equal(t, "the secret is sent after a redirect to plain HTTP", stayedAt(second, "os.example"), false)
	second.Response = nil
	Equal(t, "the secret is sent over plain HTTP to a host with no port", stayedAt(second, "os.example"), false)
	Equal(t, "the secret is sent over plain HTTP to a host with port 80", stayedAt(second, "os.example:80"), true)
}
