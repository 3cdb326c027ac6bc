package plugin

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/agent"
	"github.com/monok8s/kubectl-monok8s/internal/component"
)

func (a *app) agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run the node agent",
		Long: `Runs the node agent, which writes an OS image to the idle slot and boots it by
calling ` + component.BootHook + `. The agent's pods run this command.
To deploy the agent, run kubectl monok8s install agent.

Exit codes: 0 stopped on request; 2 the agent could not start, or failed.`,
		Example: `  kubectl monok8s agent --node-name node-1 --host-root /`,
		Args:    cobra.NoArgs,
	}
	var o agent.Options
	limits := addHealthFlags(cmd, &o.HealthAddr)
	cmd.Flags().StringVar(&o.NodeName, "node-name", "", "run as the agent of `NODE` (default $"+component.NodeNameEnv+")")
	cmd.Flags().StringVar(&o.ControlAddr, "control-addr", "", fmt.Sprintf("serve metrics over TLS on `ADDR` (default :%d if $%s is set)", component.ControlPort, component.PodIPEnv))
	cmd.Flags().StringVar(&o.PeerAddr, "peer-addr", "", fmt.Sprintf("serve chunks of OS images to other nodes on `ADDR` (default :%d if $%s is set)", component.PeerPort, component.PodIPEnv))
	cmd.Flags().StringVar(&o.HostRoot, "host-root", agent.HostRoot, "find the node's files under `DIR`")
	cmd.Flags().Var(positiveDuration(&o.HookTimeout, agent.DefaultHookTimeout), "hook-timeout", "how long each call to the boot hook may take; its install verb gets a multiple of this time")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		o.Limits, o.NodeName, o.Logger = *limits, cmp.Or(o.NodeName, os.Getenv(component.NodeNameEnv)), a.logger()
		o.PodIP = os.Getenv(component.PodIPEnv)
		// In a pod, the control and peer listeners get default ports. Outside a pod, each is opened only if its flag is given.
		if o.PodIP != "" {
			o.ControlAddr, o.PeerAddr = cmp.Or(o.ControlAddr, fmt.Sprint(":", component.ControlPort)), cmp.Or(o.PeerAddr, fmt.Sprint(":", component.PeerPort))
		}
		// Frequent garbage collection saves memory. It costs little here, because most of the agent's heap is an index of chunks, which has
		// no pointers to scan.
		defer debug.SetGCPercent(debug.SetGCPercent(25))
		return agent.Run(cmd.Context(), config, o)
	}
	return cmd
}
