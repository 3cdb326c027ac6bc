// Command wedged is the controller with a fault that no flag of the real program can cause: a write to the status of the upgrade named
// "wedge" never returns, even if its context is canceled.
package main

import (
	"context"
	"log"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

type wedging struct{ next http.RoundTripper }

func (w wedging) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/osupgrades/wedge/status") {
		// Until a request has reached its connection, the client takes a hang for a slow login, and gives it up.
		read := r.Clone(r.Context())
		read.Method, read.Body, read.ContentLength = http.MethodGet, nil, 0
		if response, err := w.next.RoundTrip(read); err == nil {
			_ = response.Body.Close()
		}
		select {}
	}
	return w.next.RoundTrip(r)
}

func main() {
	config, err := rest.InClusterConfig()
	if err == nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wedging{next} })
		err = controller.Run(context.Background(), config, controller.Options{ReconcileTimeout: time.Second, StuckAfter: 2 * time.Second})
	}
	log.Fatal(err)
}
