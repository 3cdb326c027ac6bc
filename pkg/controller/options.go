package controller

import (
	"log/slog"
	"time"
)

// Options configure Run. A field with the zero value takes its default. Error messages refer to a field by the name of its command-line flag.
type Options struct {
	// Namespace is the namespace in which the controller is installed. It holds the leader Lease, and objects such as catalog ConfigMaps and
	// the pods and Jobs that test a node. The default is mono-system.
	Namespace string
	// NodeName is the node that the controller runs on. It is used only in the response of the status route.
	NodeName string

	// HealthAddr and ControlAddr are the addresses of the health listener and the control listener. They default to ":8080" and ":8443". The
	// value "0" turns a listener off.
	HealthAddr, ControlAddr string
	// TLSCertFile and TLSKeyFile hold the control listener's certificate and key, and are reloaded when they change. Without them, the
	// certificate is self-signed.
	TLSCertFile, TLSKeyFile string
	// Profiling enables /debug/pprof/ on the control listener.
	Profiling bool

	// NotifyDir is the directory with the files that configure the webhook: "url", "token" and "site". If NotifyDir is
	// "", no notifications are sent.
	NotifyDir string

	// NoLeaderElection turns leader election off. Set it only if no other controller can be running.
	NoLeaderElection bool

	// ReconcileTimeout is how long a reconcile may run before its context is canceled. The default is 3 minutes.
	ReconcileTimeout time.Duration
	// StuckAfter is how long a reconcile may run before the liveness check fails. The default is 10 minutes.
	StuckAfter time.Duration
	// ErrorThreshold is how many of the last 100 reconciles must fail for the liveness check to fail. The default is 95.
	ErrorThreshold int

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}
