package plugin

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/filecopy"
)

// nodeCopyCommand returns the hidden command that cp runs in the sshd pod.
func (a *app) nodeCopyCommand() *cobra.Command {
	return &cobra.Command{
		Use:                component.CopyCommand + " PROTOCOL VERB PATH ARGUMENT",
		Short:              "Run the node's side of cp",
		Hidden:             true,
		DisableFlagParsing: true, // a file's name may start with a dash
		Args:               cobra.ExactArgs(4),
		RunE: func(_ *cobra.Command, args []string) error {
			if args[0] != filecopy.Protocol {
				return fmt.Errorf("%q on the node supports protocol %s, but the plugin uses protocol %s", component.CopyCommand, filecopy.Protocol, args[0])
			}
			if err := filecopy.EnterNode(); err != nil {
				return err
			}
			return filecopy.Serve(args[1], args[2], args[3], a.In, a.Out, a.ErrOut)
		},
	}
}
