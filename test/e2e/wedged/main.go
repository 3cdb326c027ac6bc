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
