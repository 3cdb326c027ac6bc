package controller

import (
	"log/slog"
	"time"
)

// Options configure Run. A zero field means the default. Errors refer to a field by the name of its command-line flag.
type Options struct {
	// Namespace holds the Lease and any catalog ConfigMaps. The default is mono-system.
	Namespace string
	// NodeName is the node that the controller runs on. It is used only in the response of the status route.
	NodeName string

	// HealthAddr and ControlAddr default to ":8080" and ":8443". "0" turns a listener off.
	HealthAddr, ControlAddr string
	// TLSCertFile and TLSKeyFile hold the control listener's certificate and key, and are reloaded when they change. Without them, the
	// certificate is self-signed.
	TLSCertFile, TLSKeyFile string
	// Profiling serves /debug/pprof/ on the control listener.
	Profiling bool

	// NotifyDir is the directory with the files that configure the webhook: "url", "token" and "site". If NotifyDir is
	// "", no notifications are sent.
	NotifyDir string

	// NoLeaderElection turns leader election off. Set it only if no other controller can be running.
	NoLeaderElection bool

	// ReconcileTimeout is how long a reconcile may run before its context is canceled. The default is 3 minutes.
	ReconcileTimeout time.Duration
	// StuckAfter is how long a reconcile may run before liveness fails. The default is 10 minutes.
	StuckAfter time.Duration
	// ErrorThreshold is how many of the last 100 reconciles must fail for the liveness check to fail. The default is 95.
	ErrorThreshold int

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}
