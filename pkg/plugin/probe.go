package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/cli/probe"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) probeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probe [controller | agent]",
		Short: "Ask the controller's or the agent's pods for their health",
		Long: `Asks every running pod of the controller, or of the agent, for /healthz and
/readyz, and prints each check. It connects through the API server's pod proxy,
or through a port-forward if the proxy fails. With --metrics, it prints the
pods' metrics as Prometheus text instead.

Exit codes: 0 healthy; 1 unhealthy, or no pod; 2 unreachable or forbidden.`,
		Example: `  kubectl monok8s probe --wait --timeout 2m
  kubectl monok8s probe --url http://127.0.0.1:8080 -o json
  kubectl monok8s probe agent --metrics`,
		ValidArgs: []string{component.Controller, component.Agent},
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1 && !slices.Contains(cmd.ValidArgs, args[0])) {
				return fmt.Errorf("%q cannot be probed: choose controller or agent", strings.Join(args, " "))
			}
			return nil
		},
	}
	address := cmd.Flags().String("url", "", "query the health listener at `URL` directly")
	keepAsking := cmd.Flags().Bool("wait", false, "repeat the probe until the result is healthy")
	var timeout time.Duration
	cmd.Flags().Var(positiveDuration(&timeout, time.Minute), "timeout", "how long the probe may take, including --wait")
	output := addFormat(cmd)
	metrics := cmd.Flags().Bool("metrics", false, "print the pods' metrics")
	for _, other := range []string{"url", "wait", "output"} {
		cmd.MarkFlagsMutuallyExclusive("metrics", other)
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := component.Controller
		if len(args) > 0 {
			name = args[0]
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		if *metrics {
			return a.showMetrics(ctx, name)
		}
		ask, err := a.prober(name, cmd.Flags().Changed("url"), *address)
		if err != nil {
			return err
		}
		report := ask(ctx)
		if *keepAsking && !report.Final() {
			report = a.awaitHealth(ctx, ask, report)
		}
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if !output.isData() {
			a.showTargets(report.Targets)
		} else if err := a.encode(output, report); err != nil {
			return err
		}
		return exitForReport(report)
	}
	return cmd
}

func exitForReport(report probe.Report) error {
	exit := errNo
	switch report.Verdict {
	case probe.Healthy:
		return nil
	case probe.Unreachable, probe.Forbidden:
		exit.code = exitFailed
	case probe.Unhealthy, probe.NoPod:
	}
	if report.Message != "" {
		exit.cause = fmt.Errorf("%s: %s", report.Verdict, report.Message)
	}
	return exit
}

func (a *app) showMetrics(ctx context.Context, name string) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	metrics, err := probe.Metrics(ctx, client, a.namespace(), name)
	a.out.Printf("%s", text.Block(metrics))
	if none, ok := errors.AsType[probe.NoTarget](err); ok {
		return exitForReport(none.Report)
	}
	return err
}

type prober func(context.Context) probe.Report

func (a *app) prober(name string, direct bool, address string) (prober, error) {
	if direct {
		base, err := probe.ParseURL(address)
		if err != nil {
			return nil, fmt.Errorf("--url: %w", err)
		}
		return func(ctx context.Context) probe.Report { return probe.URL(ctx, base) }, nil
	}
	client, err := a.connect()
	return func(ctx context.Context) probe.Report { return probe.Pods(ctx, client, a.namespace(), name) }, err
}

// awaitHealth repeats the probe until the verdict is Healthy or Forbidden, or until ctx ends. It returns the report of the last probe that
// finished before ctx ended, or the given report if no probe did.
func (a *app) awaitHealth(ctx context.Context, ask prober, report probe.Report) probe.Report {
	defer a.err.Erase()
	shown := screen.Progress{Screen: a.err}
	_ = wait.PollUntilContextCancel(ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		shown.Update("waiting", string(report.Verdict))
		if next := ask(ctx); ctx.Err() == nil {
			report = next
		}
		return report.Final(), nil
	})
	return report
}

func (a *app) showTargets(targets []probe.Target) {
	for _, t := range targets {
		name, c := t.Name, screen.Red
		if t.Node != "" {
			name += " on " + t.Node
		}
		if t.Via == "port-forward" {
			name += ", by port-forward"
		}
		if t.Verdict == probe.Healthy {
			c = screen.Green
		}
		a.out.Printf("%s: %s\n", text.Line(name), a.out.Paint(c, string(t.Verdict)))
		if t.Message != "" {
			a.out.Printf("  %s\n", text.Block(t.Message))
		}
		var rows [][]string
		for _, check := range t.Checks {
			result := "ok"
			if !check.OK {
				result = "FAILED: " + check.Reason
			}
			rows = append(rows, []string{"", strings.TrimSpace(check.Endpoint + " " + check.Name), result})
		}
		a.out.SayAll(screen.Table(rows))
	}
}
