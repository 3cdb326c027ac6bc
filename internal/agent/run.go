// Package agent runs on a node, and carries out the requests in that node's OSUpgradeProgress objects. If the power is cut at any step,
// the node still has a complete image to boot.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/auth"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// DefaultHookTimeout is the default for Options.HookTimeout, the time limit for running a verb of the boot hook.
const DefaultHookTimeout = time.Minute

// Options configure Run. NodeName is required. Any other field may be left zero to get its default.
type Options struct {
	daemon.Limits

	NodeName   string
	HealthAddr string
	// ControlAddr is where the agent serves metrics and the logs of a failed boot. If ControlAddr or PeerAddr is empty, that listener is
	// off.
	ControlAddr string
	// PeerAddr is where the agent serves image chunks to other nodes. If PeerAddr has no specific IP address, other nodes are told to
	// connect to PodIP.
	PeerAddr, PodIP string
	// HostRoot is the path at which the agent sees the node's root file system. The default is /proc/1/root. With that path, the boot
	// hook runs in the host's namespaces. With any other path, the hook runs in the agent's own namespaces.
	HostRoot    string
	HookTimeout time.Duration
	Logger      *slog.Logger

	// checkpoint is called before and after each step that changes the node. Tests use it to simulate a power cut.
	checkpoint func(name string)
	// backoff is the first pause after a download fails. retryTimeout is how long a failing download is retried, except that a rollout's
	// image download is retried until the controller cancels it. Tests set both fields to override the defaults.
	backoff, retryTimeout time.Duration
}

type agent struct {
	Options

	client  *kube.Client
	host    host
	objects *kube.Cache[*v1alpha1.OSUpgradeProgress]
	osNode  *kube.Cache[*v1alpha1.OSNode]
	changed chan struct{}

	peerAddress string
	offer       atomic.Pointer[offer]

	// transfer is set while an image is being staged.
	transfer atomic.Pointer[transfer]

	inspected inspection
	// connectionStored is the last status.connectedAt that the API server is known to have stored.
	connectionStored metav1.Time
	detour           detour
	// published points to the error from the last attempt to write the OSNode. That error is nil if the attempt succeeded. The pointer
	// itself is nil until the first attempt.
	published atomic.Pointer[error]
	// rebootAsked is when this process last started a reboot. It is zero if the process is not waiting for a reboot.
	rebootAsked time.Time
	extension   extension
	// evidenceOf identifies the last attempt for which this process has saved logs.
	evidenceOf attemptID
}

// attemptID identifies one attempt of one progress object.
type attemptID struct {
	object types.UID
	number int32
}

// Run runs the agent until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	if options.NodeName == "" {
		return fmt.Errorf("the node name is not set: set the environment variable %s, or pass --node-name", component.NodeNameEnv)
	}
	if options.HookTimeout < 0 {
		return errors.New("--hook-timeout must not be negative")
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	a := &agent{
		Options: options,
		host:    host{cmp.Or(options.HostRoot, HostRoot), cmp.Or(options.HookTimeout, DefaultHookTimeout)},
		changed: make(chan struct{}, 1),
	}
	listener, err := daemon.Listen(ctx, "health", cmp.Or(a.HealthAddr, fmt.Sprintf(":%d", component.HealthPort)))
	if err != nil {
		return err
	}
	defer listener.Release()
	peers, err := daemon.Listen(ctx, "peer", cmp.Or(a.PeerAddr, daemon.Off))
	if err != nil {
		return err
	}
	defer peers.Release()
	control, err := daemon.Listen(ctx, "control", cmp.Or(a.ControlAddr, daemon.Off))
	if err != nil {
		return err
	}
	defer control.Release()
	a.peerAddress = peerAddress(peers, a.PodIP)
	pool, err := a.NewPool(a.Logger)
	if err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	config.Dial = a.detour.dial
	if a.client, err = daemon.Connect(config); err != nil {
		return err
	}
	a.objects = kube.NewCache(a.client, kube.CacheOptions[*v1alpha1.OSUpgradeProgress]{
		Kind:          "OSUpgradeProgress",
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", a.NodeName).String(),
		Changed:       a.changed,
	})
	a.osNode = kube.NewCache(a.client, kube.CacheOptions[*v1alpha1.OSNode]{
		Kind:          "OSNode",
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, a.NodeName).String(),
		Changed:       a.changed,
	})
	pool.Workers, pool.Kind, pool.Reconcile = 1, "node", a.reconcile
	api := &daemon.Monitor{Test: a.client.Ping, Alarmed: func() bool { return a.objects.Err() != nil }}

	tasks := daemon.Tasks{"progress cache": a.objects.Run, "OSNode cache": a.osNode.Run, "API monitor": api.Run}
	// When the agent is stopped, the running reconcile is canceled at once, with no grace period, because every step can be resumed.
	tasks["reconciler"] = func(ctx context.Context) error { return pool.Run(ctx, ctx, a.feed) }
	readiness := []health.Check{{Name: "api", Run: api.Err}, {Name: "caches", Run: a.objects.Err}, {Name: "osnode", Run: a.publishErr}}
	tasks.Serve(listener, health.Handler(pool.Tracker.Checks(), readiness), daemon.HealthTimeout, a.Logger)
	tasks.Serve(peers, a.peerHandler(), peerTimeout, a.Logger)
	if err := tasks.Secure(control, "", "", component.Name(component.Agent)); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET "+component.MetricsPath, daemon.Metrics(pool, readiness, a.collect))
	routes.HandleFunc("GET "+component.EvidencePath, a.host.serveEvidence)
	tasks.Serve(control, auth.New(a.client.Typed, a.Logger).Protect(routes), time.Minute, a.Logger)

	a.Logger.InfoContext(ctx, "agent started", "version", version.String(), "node", a.NodeName)
	defer a.Logger.InfoContext(ctx, "agent stopped")
	return tasks.Run(ctx)
}

func (a *agent) feed(ctx context.Context, add func(string)) {
	for ctx.Err() == nil {
		add(a.NodeName)
		select {
		case <-a.changed:
		case <-ctx.Done():
		}
	}
}

// act runs a step that changes the node, and calls the tests' checkpoint function, if any, before and after the step.
func (a *agent) act(name string, step func() error) error {
	if a.checkpoint == nil {
		return step()
	}
	a.checkpoint("before " + name)
	err := step()
	a.checkpoint("after " + name)
	return err
}
