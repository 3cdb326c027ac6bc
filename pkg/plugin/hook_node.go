package plugin

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/programhook"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// nodeHookCommand returns the hidden command that "hook install" and "hook remove" run in their temporary pod. The command writes its
// result as the pod's termination message.
func (a *app) nodeHookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       component.HookCommand + " VERB",
		Short:     "Run the node's side of hook install and hook remove",
		Hidden:    true,
		ValidArgs: []string{programhook.VerbInstall, programhook.VerbRemove},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	program := cmd.Flags().String("program", "", "the path of the program, if the user gave one")
	dryRun := cmd.Flags().Bool("dry-run", false, "change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Open the termination message file first. The file exists only in the container's file system, and programhook.Enter switches this
		// process to the node's file system.
		answer, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer answer.Close()
		machine, err := programhook.Enter(cmd.Context())
		if err != nil {
			return err
		}
		plan := machine.Do(args[0], *program, *dryRun)
		// The kubelet truncates a termination message at 4 KiB, so shorten the problem text to keep the JSON whole.
		plan.Problem = text.Clip(plan.Problem, 600)
		return json.NewEncoder(answer).Encode(plan)
	}
	return cmd
}
