package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (a *app) upgradeStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show a rollout, and what each node waits for",
		Long: `Shows a rollout's phase, its progress, the estimated time left, and a row for
each node, with failed nodes first. With --watch -o json, it prints one JSON
line for each change.

Exit codes: 0 the rollout is under way or has succeeded; 1 it is halted, failed
or aborted, no controller is running, or there is no rollout; 2 the status could
not be read.`,
		Example: `  kubectl monok8s upgrade status --watch
  kubectl monok8s upgrade status -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(a.completeObjects("OSUpgrade")),
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "show progress until the rollout ends, halts, or pauses after its canary nodes")
	output, contexts := addFormat(cmd), addContextFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *watch && contexts.many() {
			return errWatchMany
		}
		return a.ask(cmd, contexts, output, func(ctx context.Context, a *app) (any, error) {
			return a.upgradeStatus(ctx, optionalArgument(args), *watch, output)
		})
	}
	return cmd
}

func (a *app) upgradeStatus(ctx context.Context, name string, watch bool, output *format) (any, error) {
	upgrades, err := a.upgradeClient()
	if err != nil {
		return nil, err
	}
	rollout, err := upgrades.View(ctx, name)
	switch {
	case errors.Is(err, upgrade.ErrNone):
		return nil, exitError{exitNo, err}
	case err != nil:
		return nil, err
	case watch && output.isData():
		return nil, a.followData(ctx, upgrades, rollout.Name, output)
	case watch:
		return nil, a.follow(ctx, upgrades, rollout.Name, a.out)
	case !output.isData():
		a.out.SayAll(view.Rollout(a.out, rollout))
	}
	return rollout, cmp.Or(rollout.Unread, exitFor(rollout))
}

func exitFor(rollout upgrade.View) error {
	if rollout.Phase == v1alpha1.UpgradeFailed || rollout.Phase == v1alpha1.UpgradeAborted || (rollout.NoController && !rollout.AtRest()) {
		return errNo
	}
	return nil
}

// follow shows progress on stderr until the rollout ends, halts or pauses after its canary nodes, or until ctx reaches its deadline. It
// then prints the rollout's state to `results`.
func (a *app) follow(ctx context.Context, upgrades upgrade.Client, name string, results *screen.Screen) error {
	shown := screen.Progress{Screen: a.err}
	rollout, err := upgrades.Follow(ctx, name, func(rollout upgrade.View) {
		if a.err.Terminal {
			a.err.Redraw(view.Rollout(a.err, rollout))
			return
		}
		for _, node := range rollout.Nodes {
			shown.Update(node.Name, strings.TrimSuffix(string(node.Phase)+": "+node.Detail(), ": "))
		}
		// The rollout's message is shown only until the rollout starts. From then on, the message only repeats a node's message, which was
		// printed above.
		state := view.Phase(rollout.Phase, rollout.Started)
		if rollout.Outage != "" {
			state = rollout.Outage
		} else if !rollout.Started {
			state += ": " + rollout.Message
		}
		shown.Update("upgrade "+name, state)
		for _, node := range rollout.Joined {
			shown.Update(node, view.JoinedLate)
		}
	})
	a.err.Erase()
	const goesOn = "the rollout continues: see kubectl monok8s upgrade status --watch"
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		results.SayAll(view.Rollout(results, rollout))
		return exitError{exitNo, errors.New("stopped waiting because --timeout has expired, but " + goesOn)}
	case ctx.Err() != nil:
		return errors.New("interrupted; " + goesOn)
	case err != nil:
		return err
	}
	results.SayAll(view.Rollout(results, rollout))
	return exitFor(rollout)
}

func (a *app) followData(ctx context.Context, upgrades upgrade.Client, name string, output *format) error {
	var last string
	rollout, err := upgrades.Follow(ctx, name, func(rollout upgrade.View) {
		timeless := rollout
		timeless.SecondsLeft = 0
		if now := fmt.Sprint(timeless); now != last {
			if err := a.encodeChange(output, rollout); err != nil {
				a.out.Failed(err)
			}
			last = now
		}
	})
	if err != nil {
		return err
	}
	return exitFor(rollout)
}
