package agent

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/monok8s/kubectl-monok8s/internal/agent/cri"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// When a server's datastore is restored, the programs on the other nodes resume their watches at a point that no longer exists, and then
// miss changes without noticing. kube-proxy may even keep the API server's own Service without an endpoint, as it saw it at the shutdown.

// detour reaches the API server at its own address while its Service does not work. Without it, the agent could not learn of a restore.
type detour struct {
	address atomic.Pointer[string]
	// learnedFor is the connection in which the address was last asked for.
	learnedFor time.Time
}

func (d *detour) dial(ctx context.Context, network, service string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	conn, err := dialer.DialContext(ctx, network, service)
	if address := d.address.Load(); err != nil && address != nil {
		return dialer.DialContext(ctx, network, *address)
	}
	return conn, err
}

// learn keeps the first endpoint, because only a cluster with one server is ever restored.
func (d *detour) learn(ctx context.Context, c *kube.Client) error {
	slice, err := c.Typed.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err == nil && len(slice.Endpoints) > 0 && len(slice.Ports) > 0 {
		d.address.Store(new(net.JoinHostPort(slice.Endpoints[0].Addresses[0], fmt.Sprint(ptr.Deref(slice.Ports[0].Port, 0)))))
	}
	return err
}

// rejoinIfWentBack restarts a k3s or k0s worker's add-ons and its service after the cluster's state has gone back. Other pods keep running.
func (a *agent) rejoinIfWentBack(ctx context.Context, stored *v1alpha1.OSNode) error {
	service := a.inspected.survey.WorkerService
	if service == "" {
		return nil
	}
	if connection := a.osNode.ListedAt(); !a.detour.learnedFor.Equal(connection) {
		a.detour.learnedFor = connection
		if err := a.detour.learn(ctx, a.client); err != nil {
			a.Logger.WarnContext(ctx, "cannot find the API server's own address", "error", err)
		}
	}
	if stored == nil || !stored.Status.ConnectedAt.Before(&a.connectionStored) {
		return nil
	}
	a.Logger.WarnContext(ctx, "the cluster's state has gone back, so the node's add-ons and its service are restarted", "service", service)
	if err := cri.StopContainers(ctx, a.host.root, metav1.NamespaceSystem); err != nil {
		a.Logger.WarnContext(ctx, "cannot restart the add-ons", "error", err)
	}
	_, err := a.host.machine(ctx).Command("systemctl", "restart", "--no-block", "--", service)
	if err == nil {
		a.connectionStored = metav1.Time{}
	}
	return err
}
