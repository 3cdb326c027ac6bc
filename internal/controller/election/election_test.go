package election

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestOnlyAFreshLeaseLetsAWriteOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent, refused = "sent", "PUT refused: this replica does not hold the lease"
		e := New(nil, "ns", "lease", "me", nil)
		fenced := e.Fence(kube.RoundTripperFunc(func(*http.Request) (*http.Response, error) { return httptest.NewRecorder().Result(), nil }))
		outcome := func(method string) string {
			response, err := fenced.RoundTrip(httptest.NewRequestWithContext(t.Context(), method, "/", nil))
			if err != nil {
				return err.Error()
			}
			Check(t, response.Body.Close())
			return sent
		}
		Equal(t, "a write before any term", outcome(http.MethodPut), refused)
		e.lock.note("me", new(time.Now()))
		Equal(t, "a write of the leader", outcome(http.MethodPut), sent)
		time.Sleep(LeaseDuration - time.Second)
		Equal(t, "a write just before the lease runs out", outcome(http.MethodPut), refused)
		Equal(t, "a read", outcome(http.MethodGet), sent)
		e.lock.note("me", new(time.Now()))
		e.lock.note("another", nil)
		Equal(t, "a write once another is seen to lead", outcome(http.MethodPut), refused)
	})
}
