package plugin

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/monok8s/kubectl-monok8s/internal/cli/nodecopy"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) copyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp [-r] SOURCE TARGET",
		Short: "Copy a file or a folder to or from a node",
		Long: `Copies SOURCE to TARGET. One of them must be NODE:PATH, where PATH is an
absolute path on the node. cp reaches the node in the same way as this plugin's
ssh command, so the sshd component does not have to be installed.

If TARGET is a folder, the copy goes inside it. Files are received in a hidden
folder, and are moved into place only when the whole copy has arrived.

Exit codes: 0 copied; 2 the copy failed.`,
		Example: `  kubectl monok8s cp os.zst node-1:/var/tmp/
  kubectl monok8s cp -r node-1:/etc/kubernetes backup`,
		Args: cobra.ExactArgs(2),
	}
	o := addShellFlags(cmd, 24*time.Hour)
	recursive := cmd.Flags().BoolP("recursive", "r", false, "copy a folder and everything in it")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, source := splitNodePath(args[0])
		to, target := splitNodePath(args[1])
		switch {
		case (from == "") == (to == ""):
			return errors.New("one argument must be NODE:PATH, and the other a path on this machine; if a local name contains a colon, write it as ./a:b")
		case (from != "" && !strings.HasPrefix(source, "/")) || (to != "" && !strings.HasPrefix(target, "/")):
			return fmt.Errorf("give an absolute path on the node, such as %s:/var/tmp/file", from+to)
		}
		shell, err := a.shell(cmd.Context(), o)
		if err != nil {
			return err
		}
		var copied int64
		shown := screen.Progress{Screen: a.err}
		transfer := nodecopy.Copy{Shell: shell, Node: from + to, Source: source, Target: target, Recursive: *recursive}
		transfer.Warn = func(warning string) { a.warn(text.Line(warning)) }
		transfer.Progress = func(done, total int64) {
			progress := text.Bytes(done)
			if copied = done; total >= done && total > 0 {
				progress = fmt.Sprintf("%d%% of %s", 100*done/total, text.Bytes(total))
			}
			shown.Pace("copying", progress)
		}
		if from != "" {
			err = transfer.FromNode(cmd.Context())
		} else {
			err = transfer.ToNode(cmd.Context())
		}
		a.err.Erase()
		if err == nil {
			a.out.Say("%s copied to %s", text.Bytes(copied), args[1])
		}
		return err
	}
	return cmd
}

// splitNodePath splits an argument of the form NODE:PATH. An argument is a local path if it has no colon, starts with a Windows drive letter
// (on Windows), or has no valid node name before the colon. For a local path, node is "" and a leading "~/" is expanded.
func splitNodePath(argument string) (node, path string) {
	node, path, found := strings.Cut(argument, ":")
	node = nodeKind.ReplaceAllString(node, "")
	if !found || filepath.VolumeName(argument) != "" || len(validation.IsDNS1123Subdomain(node)) > 0 {
		return "", expandHome(argument)
	}
	return node, path
}
