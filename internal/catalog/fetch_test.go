package catalog

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestAPassingFailureIsTriedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		code, failures   int32
		retryAfter, want string
		requests         int32
	}{
		"busy once":     {http.StatusServiceUnavailable, 1, "", clean, 2},
		"busy for good": {http.StatusBadGateway, 9, "", "HTTP 502", fetchTries},
		"back too late": {http.StatusTooManyRequests, 1, "60", "HTTP 429", 1},
		"missing":       {http.StatusNotFound, 1, "", "HTTP 404", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if w.Header().Set("Retry-After", test.retryAfter); requests.Add(1) <= test.failures {
					w.WriteHeader(int(test.code))
				}
				fmt.Fprint(w, clean)
			}))
			defer server.Close()
			content, err := Fetch(t.Context(), server.URL, "", nil)
			Contains(t, fmt.Sprint(content, err), test.want)
			Equal(t, "requests", requests.Load(), test.requests)
		})
	}
}

func TestOnlySilenceTimesACatalogOut(t *testing.T) {
	t.Parallel()
	pauseAfterEachLine := fetchTimeout * 6 / 5 / time.Duration(strings.Count(clean, "\n"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for line := range strings.Lines(clean) {
			fmt.Fprint(w, line)
			Check(t, http.NewResponseController(w).Flush())
			time.Sleep(pauseAfterEachLine)
		}
	}))
	defer server.Close()
	Equal(t, "the catalog", Must(Fetch(t.Context(), server.URL, "", nil))(t), clean)
}
