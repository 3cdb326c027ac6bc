// Package kube connects to a cluster. It has a built-in table of every kind that this program uses, so it never requests discovery or
// OpenAPI documents.
package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apimachineryversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Client is a client for one API server. All its requests share one transport.
type Client struct {
	client.WithWatch

	// Typed is client-go's clientset, for the requests that the embedded controller-runtime client cannot make, such as reading logs.
	Typed kubernetes.Interface
	// Config and HTTP are for callers that build their own HTTP requests.
	Config *rest.Config
	HTTP   *http.Client

	// streaming is the client for watches. It has no request timeout, because a timeout would cut every watch short.
	streaming client.WithWatch
	link      *link
}

// New returns a client. It does not modify config, and sends no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// The user agent must not start with "kubectl", because the API server uses the user agent as a write's default field manager. Flux takes
	// over the fields of any manager whose name starts with "kubectl", and would then strip our finalizer from an OSUpgrade that is kept in
	// git.
	config.UserAgent = component.Product + "/" + version.String()
	// Turn off the client-side rate limit. Callers limit their own concurrency, and the server protects itself with API Priority and
	// Fairness.
	config.QPS = -1
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext
	}
	l := &link{epoch: time.Now()}
	config.Dial = l.trackReads(config.Dial)
	var err error
	if l.next, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	return newWithTransport(config, l, l)
}

// Through returns a client that sends its requests through c's transport, wrapped by the function wrap. The two clients share their
// connections.
func (c *Client) Through(wrap func(http.RoundTripper) http.RoundTripper) (*Client, error) {
	return newWithTransport(c.Config, c.link, wrap(c.HTTP.Transport))
}

func newWithTransport(config *rest.Config, l *link, transport http.RoundTripper) (c *Client, err error) {
	untimed := rest.CopyConfig(config)
	untimed.Timeout = 0
	c = &Client{link: l, Config: config, HTTP: &http.Client{Transport: transport, Timeout: config.Timeout}}
	options := client.Options{Scheme: knownTypes(), Mapper: newMapper(), HTTPClient: c.HTTP}
	if c.WithWatch, err = client.NewWithWatch(config, options); err != nil {
		return nil, err
	}
	options.HTTPClient = &http.Client{Transport: transport}
	if c.streaming, err = client.NewWithWatch(untimed, options); err != nil {
		return nil, err
	}
	if c.Typed, err = kubernetes.NewForConfigAndClient(config, c.HTTP); err != nil {
		return nil, err
	}
	return c, nil
}

var knownTypes = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(s))
	utilruntime.Must(v1alpha1.AddToScheme(s))
	return s
})

// Change patches an object on the server with the difference between the arguments old and changed. It fails with a conflict if the object
// has been modified on the server since old was read. It sends nothing if old and changed are equal.
func (c *Client) Change(ctx context.Context, old, changed client.Object) error {
	if equality.Semantic.DeepEqual(old, changed) {
		return nil
	}
	return c.Patch(ctx, changed, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{}))
}

// RetryOnConflict repeats readAndWrite while it fails with a conflict. It gives up after 30 attempts, which take 10 to 20 seconds.
func RetryOnConflict(readAndWrite func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.2, Jitter: 1}, readAndWrite)
}

// ServerVersion returns the API server's version, such as v1.35.3.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	var info apimachineryversion.Info
	body, err := c.Typed.Discovery().RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return "", fmt.Errorf("cannot get the API server's version: %w", err)
	}
	return info.GitVersion, nil
}
