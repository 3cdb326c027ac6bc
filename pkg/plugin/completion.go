package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// completerName is the name of the executable that kubectl runs to get shell completions for this plugin.
const completerName = "kubectl_complete-monok8s"

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a completion script for kubectl-monok8s",
		Long: `Prints a shell completion script for the program's own name, kubectl-monok8s.

To get completion for "kubectl monok8s" too, put a link to this program on the
PATH, and name the link ` + completerName + `.`,
		Example:   `  source <(kubectl monok8s completion bash)`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(a.Out, true)
			case "zsh":
				return root.GenZshCompletion(a.Out)
			case "fish":
				return root.GenFishCompletion(a.Out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(a.Out)
			}
		},
	}
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func (a *app) completeConnection(root *cobra.Command) {
	completeFlag(root, "namespace", a.completeObjects("Namespace"))
	completeFlag(root, "context", func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		raw, _ := a.connection.ToRawKubeConfigLoader().RawConfig() // an unreadable kubeconfig yields no completions
		return offer(slices.Sorted(maps.Keys(raw.Contexts)), prefix)
	})
}

func completeComponents(_ *cobra.Command, named []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(slices.DeleteFunc(component.All(), func(name string) bool { return slices.Contains(named, name) }), prefix)
}

func (a *app) completeObjects(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second) // the timeout is short, because the user's shell blocks until completion ends
		defer cancel()
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kube.Ref{Kind: kind}.GroupVersionKind())
		var names []string
		if client, err := a.connect(); err == nil && client.List(ctx, list) == nil {
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return offer(names, prefix)
	}
}

func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return offer(nil, "")
		}
		return complete(cmd, args, prefix)
	}
}

func offer(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}
