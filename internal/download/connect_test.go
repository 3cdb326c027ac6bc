package download

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func serveFile(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file))
}

// cutOnce returns a handler that cuts off its first response after four bytes. It passes the next three requests to the given handler, and
// serves the file normally after that.
func cutOnce(fault http.HandlerFunc) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case n == 1:
			w.Header().Set("Content-Length", "10")
			fmt.Fprint(w, file[:4])
		case n <= 4:
			fault(w, r)
		default:
			serveFile(w, r)
		}
	}
}

// declining returns a handler that answers range requests with the given status code, and other requests with the whole file.
func declining(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			w.WriteHeader(code)
			return
		}
		fmt.Fprint(w, file)
	}
}

func TestAFaultInMidDownloadIsWaitedOut(t *testing.T) {
	var limited atomic.Bool
	for name, fault := range map[string]http.HandlerFunc{
		"403 with Retry-After": func(w http.ResponseWriter, r *http.Request) {
			if limited.Swap(true) {
				serveFile(w, r)
				return
			}
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusForbidden)
		},
		"a captive portal": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Please log in</html>") },
		"a wider range": func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Range", "bytes=2-")
			serveFile(w, r)
		},
		"400 for a range": declining(http.StatusBadRequest),
		"416 for a range": declining(http.StatusRequestedRangeNotSatisfiable),
		"501 for a range": declining(http.StatusNotImplemented),
	} {
		got, err := fetch(t, cutOnce(fault))
		Equal(t, name, fmt.Sprint(got, " ", err), file+" <nil>")
	}
}

func TestAServerThatIsSlowToBeginGetsLonger(t *testing.T) {
	got, err := fetch(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		// This delay exceeds the first stall timeout of 200 ms, but not the doubled timeout of the second attempt.
		case <-time.After(250 * time.Millisecond):
			serveFile(w, r)
		case <-r.Context().Done():
		}
	})
	Equal(t, "the download", fmt.Sprint(got, " ", err), file+" <nil>")
}

func TestAFileThatShrinksIsAnError(t *testing.T) {
	for _, size := range []int{2, 4, 7} {
		_, err := fetch(t, cutOnce(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file[:size]))
		}))
		Contains(t, fmt.Sprint(err), fmt.Sprint("has changed on the server, from 10 bytes to ", size))
	}
}

func TestEveryRefusalOfARangeIsToldAsSuch(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented, http.StatusPartialContent} {
		f := serve(t, declining(code))
		_, err := f.Size(t.Context())
		Equal(t, fmt.Sprint("the error for ", code), err, ErrNoRanges)
		Equal(t, fmt.Sprint("ranges with ", code), Must(Stat(t.Context(), f.Client, f.URL))(t).Ranges, false)
	}
}

func TestARedirectIsReusedUntilItExpires(t *testing.T) {
	var redirects, valid atomic.Int32
	f := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/image":
			valid.Store(redirects.Add(1))
			http.Redirect(w, r, fmt.Sprint("/signed/", valid.Load()), http.StatusFound)
		case fmt.Sprint("/signed/", valid.Load()):
			serveFile(w, r)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for i := range int64(10) {
		if i == 5 {
			valid.Store(0)
		}
		Equal(t, "a byte", string(Must(f.ReadRange(t.Context(), i, i+1))(t)), file[i:i+1])
	}
	Equal(t, "redirects", redirects.Load(), 2)
}
