// Command kubectl-monok8s is the kubectl plugin. The same binary runs in the cluster as the controller and as the agent.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	// This import adds support for kubeconfigs that authenticate with OIDC.
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/monok8s/kubectl-monok8s/pkg/plugin"
)

func main() {
	// With SIGPIPE caught, a write to a closed pipe returns an error, instead of ending the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Catch SIGHUP only if it is not already ignored. Otherwise, a hangup would stop a command that was started with nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// After the first signal, restore the default handling, so that a second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(plugin.Run(ctx, os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
