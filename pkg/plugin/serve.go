package plugin

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Aliases: []string{"controller"},
		Short:   "Run the controller",
		Long: `Runs the controller, with a plain HTTP health listener and a TLS control
listener, which serves status and metrics. The controller's pod runs this
command. The command also works outside the cluster, with a kubeconfig.

Exit codes: 0 stopped on request; 2 the controller could not start, or failed.`,
		Example: `  kubectl monok8s serve --health-addr 127.0.0.1:8080 --control-addr 0`,
		Args:    cobra.NoArgs,
	}
	o := controller.Options{NodeName: os.Getenv(component.NodeNameEnv)}
	f := cmd.Flags()
	limits := addHealthFlags(cmd, &o.HealthAddr)
	f.StringVar(&o.ControlAddr, "control-addr", fmt.Sprintf(":%d", component.ControlPort), "serve status and metrics on `ADDR`; 0 disables the listener")
	f.StringVar(&o.TLSCertFile, "tls-cert-file", "", "serve status and metrics with the certificate in `FILE`, instead of a self-signed certificate")
	f.StringVar(&o.TLSKeyFile, "tls-private-key-file", "", "read the private key for --tls-cert-file from `FILE`")
	f.StringVar(&o.NotifyDir, "notify-dir", "", "post events to a webhook; `DIR` holds its settings, in files named \"url\", \"token\" and \"site\"")
	f.BoolVar(&o.Profiling, "profiling", false, "also serve "+component.ProfilingPath+" on the control listener")
	elect := f.Bool("leader-elect", true, "reconcile only while holding the leader lease")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		o.Namespace, o.NoLeaderElection, o.Logger = a.namespace(), !*elect, a.logger()
		o.StuckAfter, o.ReconcileTimeout, o.ErrorThreshold = limits.StuckAfter, limits.ReconcileTimeout, limits.ErrorThreshold
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50) // collect garbage more often, because memory is scarcer than CPU time on a board
		}
		return controller.Run(cmd.Context(), config, o)
	}
	return cmd
}

// addHealthFlags adds the flags that the commands "serve" and "agent" share.
func addHealthFlags(cmd *cobra.Command, address *string) *daemon.Limits {
	var limits daemon.Limits
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(address, "health-addr", fmt.Sprintf(":%d", component.HealthPort), "serve /healthz and /readyz on `ADDR`; 0 disables the listener")
	f.Var(positiveDuration(&limits.ReconcileTimeout, daemon.DefaultReconcileTimeout), "reconcile-timeout", "cancel a reconcile after this long")
	f.Var(positiveDuration(&limits.StuckAfter, daemon.DefaultStuckAfter), "stuck-after", "fail /healthz when a reconcile runs this long")
	f.IntVar(&limits.ErrorThreshold, "error-threshold", daemon.DefaultErrorThreshold, fmt.Sprintf("fail /healthz when at least `N` of the last %d reconciles failed", health.Window))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if limits.ErrorThreshold == 0 { // daemon.Limits would silently treat 0 as "use the default"
			return fmt.Errorf("--error-threshold 0 is out of range: give a number from 1 to %d", health.Window)
		}
		return nil
	}
	return &limits
}

// logger returns the logger of a long-running command, and sends the output of klog to that logger too.
func (a *app) logger() *slog.Logger {
	log := slog.New(slog.NewTextHandler(a.ErrOut, nil))
	klog.SetSlogLogger(log)
	return log
}
