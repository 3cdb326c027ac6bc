package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

const (
	// proxyTimeout limits a query through the API server's pod proxy. It is short, because a port-forward is tried next.
	proxyTimeout = 4 * time.Second
	// lastRouteTimeout limits a query through a port-forward or to a URL. It is longer, because nothing else is tried afterward.
	lastRouteTimeout = 15 * time.Second
	maxBodyBytes     = 64 << 10
)

type answer struct {
	code int
	body string
}

// getter sends a GET request to one target. The path may include a query string.
type getter func(ctx context.Context, path string) (answer, error)

// ask queries the target's liveness and readiness endpoints, and sets t.Via, t.Checks and t.Verdict. If either endpoint cannot be queried,
// it returns an error and leaves t unchanged. A failing check is not an error.
func (t *Target) ask(ctx context.Context, via string, timeout time.Duration, get getter) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	paths := []string{component.LivenessPath, component.ReadinessPath}
	checks, errs := make([][]Check, len(paths)), make([]error, len(paths))
	if err := kube.Each(paths, func(i int, path string) error {
		var a answer
		a, errs[i] = get(ctx, path+"?verbose")
		checks[i] = parse(path[1:], a)
		return errs[i]
	}); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", timeout)
	} else if err != nil {
		return cmp.Or(errs...)
	}

	t.Via, t.Checks, t.Verdict = via, slices.Concat(checks...), Healthy
	if slices.ContainsFunc(t.Checks, func(c Check) bool { return !c.OK }) {
		t.Verdict = Unhealthy
	}
	return nil
}

func fetch(ctx context.Context, do func(*http.Request) (*http.Response, error), address string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer{}, err
	}
	response, err := do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return answer{}, failed.Err // drop the URL from the error, because the report already names the target
	} else if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	return answer{response.StatusCode, string(body)}, err
}

// ParseURL parses the address of a server that has health endpoints. The scheme defaults to http. A trailing /healthz or /readyz is
// removed, as are the query and the fragment.
func ParseURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("expected an address such as http://127.0.0.1:8080")
	}
	for _, suffix := range []string{"/", component.LivenessPath, component.ReadinessPath} {
		u.Path = strings.TrimSuffix(u.Path, suffix)
	}
	u.RawQuery, u.Fragment = "", ""
	return u, nil
}

// URL queries the health endpoints at the given address directly, and not through the API server.
func URL(ctx context.Context, base *url.URL) Report {
	// Redirects are not followed, because a redirect to a login page would end in status 200 and look healthy.
	direct := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	target := Target{Name: base.Redacted(), Checks: []Check{}}
	if err := target.ask(ctx, "url", lastRouteTimeout, func(ctx context.Context, path string) (answer, error) {
		return fetch(ctx, direct.Do, base.String()+path)
	}); err != nil {
		target.Verdict, target.Message = Unreachable, err.Error()
	}
	return summarize([]Target{target})
}
