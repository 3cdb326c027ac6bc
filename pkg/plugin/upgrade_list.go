package plugin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
)

func (a *app) upgradeListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the rollouts, the oldest first",
		Long: `Lists every upgrade, rollback and reboot that has not been deleted.

Exit codes: 0 the rollouts were listed; 2 the rollouts could not be read.`,
		Example: `  kubectl monok8s upgrade list
  kubectl monok8s upgrade list -o json`,
		Args: cobra.NoArgs,
	}
	output, printTable := addFormat(cmd, formatName), addNoHeaders(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		all, err := upgrades.List(cmd.Context())
		switch {
		case err != nil:
			return err
		case output.isData():
			return a.encode(output, map[string]any{"upgrades": all})
		case len(all) == 0:
			a.err.Say("No upgrade was found.")
			return nil
		case output.value == formatName:
			for _, u := range all {
				a.out.Say("osupgrade/%s", u.Name)
			}
			return nil
		}
		rows := [][]string{{"NAME", "ACTION", "VERSION", "PHASE", "SUCCEEDED", "AGE"}}
		for _, u := range all {
			rows = append(rows, []string{
				u.Name, string(u.Action), cmp.Or(u.Version, "-"), view.Phase(u.Phase, u.Started),
				fmt.Sprintf("%d of %d", u.Succeeded, u.Total), duration.HumanDuration(time.Since(u.CreatedAt)),
			})
		}
		printTable(a, screen.Table(rows))
		return nil
	}
	return cmd
}
