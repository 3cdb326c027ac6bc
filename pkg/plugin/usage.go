package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

const connectionNote = "kubectl's connection flags, such as --context, all work, and so does -v. The\n" +
	"namespace is " + component.DefaultNamespace + " unless -n is given.\n"

// usage prints a command's usage without kubectl's many connection flags, which would make our own flags hard to find. It does not use a
// cobra template, because using text/template stops the linker from dropping unused methods, which makes the binary larger.
func usage(cmd *cobra.Command) error {
	var b strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&b, "%s:\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}
	line := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		line = cmd.CommandPath() + " COMMAND"
	}
	for _, alias := range cmd.Aliases {
		line += "\n  (alias: " + alias + ")"
	}
	section("Usage", "  "+line)
	section("Examples", cmd.Example)
	ungroupedTitle := "Other"
	if cmd.HasParent() {
		ungroupedTitle = "Commands"
	}
	for _, group := range append(slices.Clone(cmd.Groups()), &cobra.Group{}) {
		var list string
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				list += fmt.Sprintf("  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
		section(cmp.Or(group.Title, ungroupedTitle), list)
	}
	if !cmd.HasAvailableSubCommands() {
		for _, group := range groupFlags(cmd) {
			section(group.title, group.flags.FlagUsagesWrapped(80))
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), b.String(), connectionNote)
	return err
}

// rolloutFlagGroups defines the sections of the help for the commands that start rollouts, in the order in which they are shown. Each
// section has a title and a space-separated list of flags.
var rolloutFlagGroups = []struct{ title, flags string }{
	{"Common flags", "catalog catalog-key delay reboots suspend reset if-required selector canary window dry-run yes"},
	{"Which nodes take part, and how many at once", "skip-node max-unavailable paused allow-downgrade allow-skew reinstall"},
	{"The download", "ca-file limit-rate no-peers"},
	{"The drain", "drain-timeout skip-drain drain-force delete-emptydir-data drain-pod-selector before-node"},
	{"The trial", "soak gate-timeout node-timeout on-gate-failure skip-gate after-node drill"},
}

type flagGroup struct {
	title string
	flags *pflag.FlagSet
}

// groupFlags returns a command's own flags, grouped under headings. A command that starts rollouts is recognized by its flag --soak, and
// uses rolloutFlagGroups. Any other command has a single group.
func groupFlags(cmd *cobra.Command) (groups []flagGroup) {
	all, grouped, restTitle := cmd.LocalFlags(), map[string]bool{}, "Flags"
	newGroup := func(title string) *pflag.FlagSet {
		flags := &pflag.FlagSet{}
		groups = append(groups, flagGroup{title, flags})
		return flags
	}
	if all.Lookup("soak") != nil {
		restTitle = "Other flags"
		for _, group := range rolloutFlagGroups {
			flags := newGroup(group.title)
			for name := range strings.FieldsSeq(group.flags) {
				if flag := all.Lookup(name); flag != nil {
					flags.AddFlag(flag)
					grouped[name] = true
				}
			}
		}
	}
	rest := newGroup(restTitle)
	all.SortFlags = false
	all.VisitAll(func(flag *pflag.Flag) {
		if !grouped[flag.Name] {
			rest.AddFlag(flag)
		}
	})
	return groups
}
