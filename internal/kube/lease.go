package kube

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// RoundTripperFunc adapts a function to http.RoundTripper.
type RoundTripperFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Leader identifies the controller pod that holds the leader election lease.
type Leader struct {
	Pod string
	// Build is the controller's version.
	Build string
}

// Identity returns a holder identity for the leader election lease, in the form <pod>_<random>_<build>, which Client.Leader parses. Each
// call returns a different identity.
func (l Leader) Identity() string { return l.Pod + "_" + rand.Text()[:8] + "_" + l.Build }

// Leader returns the controller that holds the lease in a namespace. It returns the zero Leader if the lease is missing, has no holder or
// has expired.
//
// The clock of a node or a laptop may be wrong, so Leader judges expiry by the API server's clock where it can. It takes the current time
// from the response's Date header, and the time of the last renewal from the lease's managed fields.
func (c *Client) Leader(ctx context.Context, namespace string) (Leader, error) {
	now := time.Now()
	dated, err := c.Through(func(next http.RoundTripper) http.RoundTripper {
		return RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil {
				if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
					now = date
				}
			}
			return response, err
		})
	})
	if err != nil {
		return Leader{}, err
	}
	var lease coordinationv1.Lease
	err = dated.Get(ctx, client.ObjectKey{Namespace: namespace, Name: component.Name(component.Controller)}, &lease)
	spec := lease.Spec
	if err != nil || spec.HolderIdentity == nil || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return Leader{}, client.IgnoreNotFound(err)
	}
	renewed := spec.RenewTime.Time
	for _, entry := range lease.ManagedFields {
		if entry.Manager == component.Product && entry.Time != nil {
			renewed = entry.Time.Time
		}
	}
	if now.Sub(renewed) > time.Duration(*spec.LeaseDurationSeconds)*time.Second {
		return Leader{}, nil
	}
	pod, rest, _ := strings.Cut(*spec.HolderIdentity, "_")
	_, build, _ := strings.Cut(rest, "_")
	return Leader{Pod: pod, Build: build}, nil
}
