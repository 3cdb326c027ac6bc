package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// refuseEmptyValues runs before every command, and rejects blank arguments and blank values of string and list flags. A blank value usually
// comes from an unset shell variable. Treating it as "not given" could select every node, skip a signature check, or use the current
// context.
func refuseEmptyValues(cmd *cobra.Command, args []string) (err error) {
	if cmd.Name() == cobra.ShellCompRequestCmd || cmd.DisableFlagParsing {
		return nil
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		if (isList && slices.ContainsFunc(list.GetSlice(), isBlank)) || (flag.Value.Type() == "string" && isBlank(flag.Value.String())) {
			err = errors.Join(err, emptyFlagError(flag.Name))
		}
	})
	if dash := cmd.ArgsLenAtDash(); dash >= 0 && cmd.Name() == "ssh" { // the arguments after "--" are a command for the node, and may be empty
		args = args[:dash]
	}
	if slices.ContainsFunc(args, isBlank) {
		err = errors.Join(err, fmt.Errorf("an argument is empty (is a shell variable unset?); see %s --help", cmd.CommandPath()))
	}
	return err
}

func isBlank(value string) bool { return strings.TrimSpace(value) == "" }

func emptyFlagError(name string) error {
	return fmt.Errorf("--%s is empty (is a shell variable unset?): give a value, or leave the flag out", name)
}
