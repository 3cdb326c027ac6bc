// Package auth lets an HTTP request through only if the API server authenticates its bearer token and authorizes the request.
package auth

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
)

const (
	// decisionTTL is how long a decision to allow or refuse a request is cached. A revoked token or permission may still work for that
	// long.
	decisionTTL   = 10 * time.Second
	knownTTL      = time.Hour
	cacheSize     = 512
	reviewTimeout = 5 * time.Second
	maxTokenBytes = 16 << 10
	maxPathBytes  = 256
	// reviewRate is how many requests per second may be checked with the API server, with bursts of twice as many. The limit applies
	// separately to two groups of tokens: those that were allowed within the last knownTTL, and all others.
	reviewRate = 10
)

// Filter authenticates and authorizes requests. Tokens that were allowed before have their own cache
// and rate limit, so a flood of bad tokens cannot lock out legitimate clients.
type Filter struct {
	client kubernetes.Interface
	log    *slog.Logger

	allowed, refused, known *cache.LRUExpireCache
	newTokens, knownTokens  *rate.Limiter
}

// New returns a filter that sends its token reviews and access reviews through client.
func New(client kubernetes.Interface, log *slog.Logger) *Filter {
	return &Filter{
		client: client, log: log,
		allowed: cache.NewLRUExpireCache(cacheSize), refused: cache.NewLRUExpireCache(cacheSize), known: cache.NewLRUExpireCache(cacheSize),
		newTokens: rate.NewLimiter(reviewRate, 2*reviewRate), knownTokens: rate.NewLimiter(reviewRate, 2*reviewRate),
	}
}

// Protect returns a handler that passes only authorized requests on to next.
func (f *Filter) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code := f.decide(r)
		switch code {
		case http.StatusOK:
			next.ServeHTTP(w, r)
			return
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "1")
		}
		// Closing the connection keeps a refused client from holding it open, or from making the server read the request's body.
		w.Header().Set("Connection", "close")
		http.Error(w, http.StatusText(code), code)
	})
}

type question struct {
	token      [sha256.Size]byte
	verb, path string
}

func (f *Filter) decide(r *http.Request) int {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" || len(token) > maxTokenBytes {
		return http.StatusUnauthorized
	}
	if len(r.URL.Path)+len(r.Method) > maxPathBytes {
		return http.StatusRequestURITooLong
	}
	q := question{sha256.Sum256([]byte(token)), strings.ToLower(r.Method), strings.Clone(r.URL.Path)}
	if r.Method == http.MethodHead {
		q.verb = "get"
	}
	for _, decisions := range []*cache.LRUExpireCache{f.allowed, f.refused} {
		if code, ok := decisions.Get(q); ok {
			return code.(int)
		}
	}
	limiter := f.newTokens
	if _, ok := f.known.Get(q.token); ok {
		limiter = f.knownTokens
	}
	if !limiter.Allow() {
		return http.StatusTooManyRequests
	}

	code, err := f.review(r.Context(), token, q)
	switch {
	case err != nil:
		f.log.WarnContext(r.Context(), "request refused, because its token or permissions cannot be checked with the API server", "error", err)
		return http.StatusServiceUnavailable
	case code == http.StatusOK:
		f.allowed.Add(q, code, decisionTTL)
		f.known.Add(q.token, nil, knownTTL)
	default:
		f.refused.Add(q, code, decisionTTL)
	}
	return code
}

func (f *Filter) review(ctx context.Context, token string, q question) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	who, err := f.client.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !who.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := who.Status.User
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range user.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	may, err := f.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: extra,
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: q.verb, Path: q.path},
		},
	}, metav1.CreateOptions{})
	if err != nil || !may.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}
