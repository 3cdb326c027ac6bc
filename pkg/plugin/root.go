// Package plugin implements the command line: it parses the flags and prints the results. Other packages write only to the streams and
// loggers that they are given.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

const (
	exitNo     = 1 // the command worked, and its result is negative: for example, there are differences, or a pod is not ready
	exitFailed = 2 // the command could not do its work: for example, the input is bad, or there is no connection
	exitSSH    = 255
)

// exitError makes the program exit with the given code. If its cause is nil, no error message is printed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprintf("exit %d: %v", e.code, e.cause) }

// outputError wraps the error from a failed write to stdout.
type outputError struct{ error }

var errNo = exitError{code: exitNo}

// app holds the streams and the connection that all subcommands share.
type app struct {
	genericiooptions.IOStreams

	out, err   *screen.Screen
	connection *genericclioptions.ConfigFlags
	// client is set once a command has connected.
	client *kube.Client
}

// Run runs a command line, whose first word is the program's name, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	// The logs of the Kubernetes libraries are discarded, because they would only repeat our errors. The flag -v and the commands "serve"
	// and "agent" turn them on again.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(klog.NewKlogr())

	words := args[1:]
	if strings.HasPrefix(filepath.Base(args[0]), completerName) {
		words = append([]string{cobra.ShellCompRequestCmd}, words...)
	}
	return newApp(streams).execute(ctx, words)
}

func (a *app) execute(ctx context.Context, words []string) int {
	// A failed write to stdout cancels the context, as an interrupt does, so that the command stops and cleans up.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a.out.Failed = func(err error) { cancel(outputError{err}) }
	root := a.root()
	root.SetArgs(words)
	cmd, err := root.ExecuteContextC(ctx)
	a.err.Erase()
	if lost, ok := errors.AsType[outputError](context.Cause(ctx)); ok {
		err = fmt.Errorf("the output cannot be written: %w", lost.error)
	}
	code := exitFailed
	if cmd.Name() == "ssh" {
		code = exitSSH
	}
	if code, err = exitFrom(err, code); err != nil {
		a.err.Announce(screen.Red, "error:", a.explain(ctx, err).Error())
	}
	return code
}

// exitFrom returns the exit code for a command's result, and the error to print, if any. The argument failed is the command's code for a
// failure.
func exitFrom(result error, failed int) (code int, shown error) {
	exit, explicit := errors.AsType[exitError](result)
	_, notReady := errors.AsType[*ready.Error](result)
	switch {
	case result == nil:
		return 0, nil
	case explicit:
		return exit.code, exit.cause
	case notReady && failed == exitFailed:
		return exitNo, result
	}
	return failed, result
}

func newApp(streams genericiooptions.IOStreams) *app {
	a := &app{IOStreams: streams, out: screen.New(streams.Out), err: screen.New(streams.ErrOut), connection: genericclioptions.NewConfigFlags(true)}
	a.connection.Namespace = new(component.DefaultNamespace)
	return a
}

func (a *app) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return errors.New("interrupted; run the command again to continue")
	}
	if a.client != nil {
		return a.client.Explain(err)
	}
	return err
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-monok8s",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl monok8s"},
		Short:       "Install, check and upgrade small remote clusters",
		Long: `Installs a controller, an sshd and a node agent, checks them remotely, and
rolls out an OS image to the nodes.

Exit codes:
  0  success
  1  a negative result: differences, unhealthy, not ready, rollout halted
  2  the command failed: bad input, no connection, forbidden, conflict`,
		Example: `  kubectl monok8s image load
  kubectl monok8s install controller agent
  kubectl monok8s diff
  kubectl monok8s probe`,
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			a.out.ClusterFlags = a.clusterFlags(*a.connection.Context)
			a.err.ClusterFlags = a.out.ClusterFlags
			dropKinds(cmd, args)
			return refuseEmptyValues(cmd, args)
		},
	}
	a.addVersionFlag(root)
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetUsageFunc(usage)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	a.connection.AddFlags(root.PersistentFlags())
	a.completeConnection(root)
	root.PersistentFlags().FuncP("v", "v", "log at level `N`: 6 shows API requests, and 8 also shows their bodies", a.setVerbosity)

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Install", []*cobra.Command{a.imageCommand(), a.installCommand(), a.diffCommand(), a.renderCommand(), a.settingsCommand(), a.uninstallCommand()}},
		{"Operate", []*cobra.Command{a.statusCommand(), a.nodesCommand(), a.probeCommand(), a.reportCommand(), a.sshCommand(), a.copyCommand()}},
		{"Upgrade", []*cobra.Command{a.hookCommand(), a.catalogCommand(), a.upgradeCommand()}},
		{"Run in the cluster", []*cobra.Command{a.serveCommand(), a.agentCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand(), a.completionCommand(), a.testPodCommand(), a.nodeCopyCommand(), a.nodeHookCommand())
	return root
}
