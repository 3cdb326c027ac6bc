package plugin

import (
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/monok8s/kubectl-monok8s/internal/cli/fleet"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the whole install on one screen",
		Long: `Shows the components, their versions and drift, which controller pod is
the leader, the SSH keys that have access, the policies, the current rollout,
and the nodes that are unmanaged or behind (out of date). An unmanaged node
lacks the label monok8s.io/node-control, and is never upgraded. The command only
reads, and needs no running controller.

With --all-contexts or --contexts, it asks many clusters at once, and prints a
row for each. If a cluster does not answer, the exit code is 1.

Exit codes: 0 everything is ready and in sync; 1 something is not ready or has
drifted, nothing is installed, a policy is stalled, or the latest rollout is
halted, was refused or has no controller; 2 the status could not be read.`,
		Example: `  kubectl monok8s status
  kubectl monok8s status --all-contexts -o json`,
		Args: cobra.NoArgs,
	}
	output := addFormat(cmd, formatJSON)
	contexts := addContextFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if contexts.many() {
			return a.statusOfMany(cmd, contexts, output.value)
		}
		client, err := a.connect()
		if err != nil {
			return err
		}
		site, err := fleet.ReadSite(cmd.Context(), client, a.namespace())
		if err != nil {
			return err
		}
		if output.value == "" {
			a.out.SayAll(view.Site(a.out, site, time.Now()))
		} else if err := a.encode(output.value, site); err != nil {
			return err
		}
		if !site.Fine() {
			return errNo
		}
		return nil
	}
	return cmd
}

func (a *app) statusOfMany(cmd *cobra.Command, flags *contextFlags, output string) error {
	names, err := a.contexts(cmd, flags)
	if err != nil {
		return err
	}
	loader := a.connection.ToRawKubeConfigLoader()
	raw, _ := loader.RawConfig() // this cannot fail, because a.contexts has already loaded the kubeconfig
	overrides := &clientcmd.ConfigOverrides{Timeout: *a.connection.Timeout}
	clusters := fleet.Ask(cmd.Context(), names, a.namespace(), func(context string) (*rest.Config, error) {
		return clientcmd.NewNonInteractiveClientConfig(raw, context, overrides, loader.ConfigAccess()).ClientConfig()
	})
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	if output == "" {
		a.out.SayAll(view.Fleet(a.out, clusters, a.clusterFlags, time.Now()))
	} else if err := a.encode(output, map[string]any{"clusters": clusters}); err != nil {
		return err
	}
	if slices.ContainsFunc(clusters, func(c fleet.Cluster) bool { return c.Site == nil || !c.Fine() }) {
		return errNo
	}
	return nil
}
