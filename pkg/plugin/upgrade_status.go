package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (a *app) upgradeStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show a rollout, and what each node waits for",
		Long: `Shows its phase, progress, an estimate, and a row per node with trouble first.
With --watch -o json it prints one JSON line for each change.

Exit codes: 0 going or succeeded; 1 halted, failed, aborted, no controller is
alive to move it on, or there is none; 2 it could not tell.`,
		Example: `  kubectl monok8s upgrade status --watch
  kubectl monok8s upgrade status -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(a.completeObjects("OSUpgrade")),
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "follow it until it ends, halts or has passed its canary")
	output := addFormat(cmd, formatJSON)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		u, err := upgrades.Find(ctx, append(args, "")[0])
		switch {
		case errors.Is(err, upgrade.ErrNone):
			return exitError{exitNo, err}
		case err != nil:
			return err
		case *watch && output.value == "":
			return a.follow(ctx, upgrades, u.Name, a.out)
		case *watch:
			return a.followJSON(ctx, upgrades, u.Name)
		}
		view, err := upgrades.View(ctx, u.Name)
		if err != nil {
			return err
		}
		if output.value == "" {
			a.out.sayAll(viewLines(view, a.out))
		} else if err := a.encode(output.value, view); err != nil {
			return err
		}
		return exitFor(view)
	}
	return cmd
}

// describePhase calls a rollout halted that has failed after its start, since it can be retried.
func describePhase(phase v1alpha1.UpgradePhase, started bool) string {
	if phase == v1alpha1.UpgradeFailed && started {
		return "halted (Failed)"
	}
	return string(phase)
}

func exitFor(view upgrade.View) error {
	if view.Phase == v1alpha1.UpgradeFailed || view.Phase == v1alpha1.UpgradeAborted || (view.NoController && !view.AtRest()) {
		return errNo
	}
	return nil
}

// follow shows progress on stderr until the rollout ends or halts, and then its outcome on results.
func (a *app) follow(ctx context.Context, upgrades upgrade.Client, name string, results *screen) error {
	shown := progress{screen: a.err}
	view, err := upgrades.Follow(ctx, name, func(view upgrade.View) {
		if a.err.terminal {
			a.err.redraw(viewLines(view, a.err))
			return
		}
		for _, node := range view.Nodes {
			shown.update(node.Name, strings.TrimSuffix(string(node.Phase)+": "+node.Detail(), ": "))
		}
		// Otherwise its message is a node's, which has just been shown.
		state := describePhase(view.Phase, view.Started)
		if view.Outage != "" {
			state = view.Outage
		} else if !view.Started {
			state += ": " + view.Message
		}
		shown.update("upgrade "+name, state)
		for _, node := range view.Joined {
			shown.update(node, joinedLate)
		}
	})
	a.err.erase()
	const goesOn = "the rollout goes on: see kubectl monok8s upgrade status --watch"
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		results.sayAll(viewLines(view, results))
		return exitError{exitNo, errors.New("not finished in time; " + goesOn)}
	case ctx.Err() != nil:
		return errors.New("interrupted; " + goesOn)
	case err != nil:
		return err
	}
	results.sayAll(viewLines(view, results))
	return exitFor(view)
}

func (a *app) followJSON(ctx context.Context, upgrades upgrade.Client, name string) error {
	var last string
	view, err := upgrades.Follow(ctx, name, func(view upgrade.View) {
		timeless := view
		timeless.SecondsLeft = 0
		if now := fmt.Sprint(timeless); now != last {
			_ = a.encodeJSON(view, "") // a closed stdout ends the process
			last = now
		}
	})
	if err != nil {
		return err
	}
	return exitFor(view)
}

func toVersion(version string) string {
	if version == "" {
		return ""
	}
	return " to " + version
}

const joinedLate = "joined after the start, and so takes no part"

// viewLines lays a view out, wrapped to the screen if that is a terminal.
func viewLines(v upgrade.View, s *screen) []string {
	lines := s.fit(fmt.Sprintf("%s %s%s: %s", v.Action, v.Name, toVersion(v.Version), describePhase(v.Phase, v.Started)), 2)
	for _, note := range []string{v.Message, v.Outage} {
		if note != "" {
			lines = append(lines, s.fit(text.Line(note), 2)...)
		}
	}
	if v.Started {
		const width = 20
		upgraded, done := width*v.Succeeded/max(v.Total, 1), width*(v.Succeeded+v.Skipped)/max(v.Total, 1)
		bar := fmt.Sprintf("[%s%s%s] %d of %d %s",
			strings.Repeat("#", upgraded), strings.Repeat("-", done-upgraded), strings.Repeat(".", width-done), v.Succeeded, v.Total, rollout.PastTense(v.Action))
		if v.Skipped > 0 {
			bar += fmt.Sprintf(", %d skipped", v.Skipped)
		}
		if v.SecondsLeft > 0 {
			bar += ", about " + duration.HumanDuration(time.Duration(v.SecondsLeft)*time.Second) + " left"
		}
		rows := [][]string{{"NODE", "PHASE", "VERSION", "DETAIL"}}
		for _, node := range v.Nodes {
			rows = append(rows, []string{node.Name, cmp.Or(string(node.Phase), "-"), node.Version, node.Detail()})
		}
		for _, node := range v.Joined {
			rows = append(rows, []string{node, "-", "-", joinedLate})
		}
		lines = append(append(lines, bar, ""), s.fitTable(rows)...)
	}
	switch {
	case v.CanaryPassed:
		lines = append(lines, "", "Next: look at the canary, then kubectl monok8s upgrade resume, or rollback.")
	case v.Phase == v1alpha1.UpgradeFailed && v.Started:
		lines = append(lines, "", "Next: kubectl monok8s upgrade retry, skip --node NODE, abort, or rollback.")
	case v.Phase == v1alpha1.UpgradeFailed:
		lines = append(lines, "No node was touched. Start another upgrade, or fix the cause and retry.")
	}
	return lines
}
