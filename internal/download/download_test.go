package download

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const file = "0123456789"

func serve(t *testing.T, handler http.HandlerFunc) *Remote {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address := strings.Replace(server.URL, "//", "//user:hunter2@", 1) + "/image?token=hunter2"
	return New(Options{URL: address, Client: Must(NewClient(""))(t), Stall: 200 * time.Millisecond, Backoff: time.Millisecond, RetryTimeout: WaitTimeout, Tried: func(error) {}})
}

func fetch(t *testing.T, handler http.HandlerFunc) (string, error) {
	t.Helper()
	stream := serve(t, handler).Whole(t.Context(), 0)
	defer stream.Close()
	data, err := io.ReadAll(stream)
	return string(data), err
}

func TestAStalledDownloadGoesOnWhereItWas(t *testing.T) {
	got, err := fetch(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("XXXX"+file[4:]))
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(file)))
		fmt.Fprint(w, file[:4])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	Check(t, err)
	Equal(t, "the file", got, file)
}

func TestAFailureIsNamedWithoutTheSecret(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"HTTP 404": http.NotFound,
		"HTTP 401 Unauthorized: set or correct the credentials for this server with kubectl monok8s install --download-secret": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
		},
		"HTTP 403 Forbidden: if a signed URL has expired": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "10")
			if r.Header.Get("Range") != "" {
				w.WriteHeader(http.StatusForbidden)
			}
			fmt.Fprint(w, file[:4])
		},
		"redirects more": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.String(), http.StatusFound) },
		"malformed URL": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/100%?token=hunter2")
			w.WriteHeader(http.StatusFound)
		},
		"wrong offset": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "bytes 5-9/10")
			w.WriteHeader(http.StatusPartialContent)
		},
	} {
		_, err := fetch(t, handler)
		Contains(t, fmt.Sprint(err), want, "/image", "!hunter2")
	}
}

func TestAReplyThatIsCutAfterItsLastByteIsWhole(t *testing.T) {
	got, err := fetch(t, func(w http.ResponseWriter, r *http.Request) {
		Equal(t, "the coding", r.Header.Get("Accept-Encoding"), "identity")
		if r.Header.Get("Range") != "" {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file))
			return
		}
		fmt.Fprint(w, file)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	Check(t, err)
	Equal(t, "the file", got, file)
}

func TestAProxysRefusalIsNotTheServers(t *testing.T) {
	for code, permanent := range map[int]bool{http.StatusProxyAuthRequired: true, http.StatusForbidden: true, http.StatusBadGateway: false} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		t.Cleanup(proxy.Close)
		t.Setenv(component.ProxyEnv, proxy.URL)
		_, err := Stat(t.Context(), Must(NewClient(""))(t), "https://os.example/image")
		Contains(t, fmt.Sprint(err), fmt.Sprint("the proxy refused the connection with HTTP ", code))
		Equal(t, "permanent, unreachable, denied", [3]bool{Permanent(err), Unreachable(err), Denied(err)}, [3]bool{permanent, true, false})
	}
}

func TestARangeIsAllThatIsFetched(t *testing.T) {
	served := &Served{Content: []byte(file)}
	f := serve(t, served.ServeHTTP)
	Equal(t, "the size", Must(f.Size(t.Context()))(t), 10)
	Equal(t, "a range", string(Must(f.ReadRange(t.Context(), 3, 6))(t)), "345")
	Equal(t, "bytes received", f.Received(), 4)

	_, err := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, file) }).Size(t.Context())
	Equal(t, "the error", err, ErrNoRanges)
}

// inMemory answers requests without a network, so that a test can run on a fake clock.
type inMemory http.HandlerFunc

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m(recorder, r)
	return recorder.Result(), nil
}

func timed(t *testing.T, f *Remote, handler inMemory) (time.Duration, error) {
	f.Options = Options{URL: "http://server/", Client: &http.Client{Transport: handler}, Stall: time.Minute, Backoff: time.Second, RetryTimeout: 30 * time.Minute, Tried: func(error) {}}
	began, stream := time.Now(), f.Whole(t.Context(), 0)
	defer stream.Close()
	_, err := io.Copy(io.Discard, stream)
	return time.Since(began).Round(time.Second), err
}

func TestAnOutageIsWaitedOutAndRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, test := range []struct {
			outage     time.Duration
			code       int
			retryAfter string
			took       time.Duration
		}{
			{45 * time.Second, http.StatusBadGateway, "", 47 * time.Second},
			{time.Second, http.StatusTooManyRequests, "120", 2 * time.Minute},
			{time.Second, http.StatusServiceUnavailable, "Mon, 05 Jan 2026 00:03:00 GMT", 3 * time.Minute},
			{time.Hour, http.StatusServiceUnavailable, "", 1791 * time.Second},
		} {
			back := time.Now().Add(test.outage)
			took, err := timed(t, New(Options{}), func(w http.ResponseWriter, _ *http.Request) {
				if time.Now().Before(back) {
					w.Header().Set("Date", "Mon, 05 Jan 2026 00:00:00 GMT")
					w.Header().Set("Retry-After", test.retryAfter)
					w.WriteHeader(test.code)
				}
				fmt.Fprint(w, file)
			})
			Equal(t, "the wait", took, test.took)
			if wantErr := test.outage == time.Hour; (err != nil) != wantErr {
				t.Fatalf("after an outage of %s: got error %v, want an error: %t", test.outage, err, wantErr)
			}
		}
	})
}

func TestALimitHoldsAndCanBeChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(Options{})
		f.Limit(10_000)
		time.AfterFunc(time.Minute, func() { f.Limit(100_000) })
		took, err := timed(t, f, (&Served{Content: make([]byte, maxBurst+600_000+1_000_000)}).ServeHTTP)
		Check(t, err)
		Equal(t, "the time", took, 70*time.Second)
	})
}
