package plugin

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// testPodCommand returns the hidden command that runs in the test pod, which the controller starts on a node after a reboot. The command
// does not retry, because the kubelet restarts the container after a failure.
func (a *app) testPodCommand() *cobra.Command {
	return &cobra.Command{
		Use:    component.TestPod,
		Short:  "Check that this pod reaches the API server",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.connect()
			if err != nil {
				return err
			}
			version, err := client.ServerVersion(cmd.Context())
			if err != nil {
				return fmt.Errorf("the API server cannot be reached from the pod network: %w", err)
			}
			a.out.Say("reached the API server at %s, which runs %s", client.Config.Host, version)
			if !resolvesNames(cmd.Context()) {
				return nil
			}
			return os.WriteFile(corev1.TerminationMessagePathDefault, []byte(component.NameWasResolved), 0o600)
		},
	}
}

// resolvesNames leaves the cluster's domain to the pod's search list, because that domain can be changed.
func resolvesNames(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, "kubernetes.default.svc")
	return slices.Contains(addresses, os.Getenv("KUBERNETES_SERVICE_HOST"))
}
