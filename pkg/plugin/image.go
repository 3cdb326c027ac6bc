package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/cli/image"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// loadsAtOnce is how many nodes receive the image concurrently. The number is small, because the nodes probably share one network link.
const loadsAtOnce = 3

func (a *app) imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Make the components' container image available to the nodes",
		Long: `Each release of this plugin includes the container image that the components
run, for amd64 and arm64. Use "image push" if the cluster has a registry, and
"image load" otherwise.`,
		Example: `  kubectl monok8s image load
  kubectl monok8s image push registry.example/monok8s:v1`,
		Args: cobra.NoArgs, // cobra rejects a mistyped subcommand only if both Args and RunE are set
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.imageLoadCommand(), a.imagePushCommand())
	return cmd
}

// addArchives adds the flag --archive to cmd. It returns a function that opens the archives named by that flag, or the archives that came
// with the plugin if the flag was not given.
func addArchives(cmd *cobra.Command) func() ([]*image.Archive, error) {
	given := cmd.Flags().StringArray("archive", nil, "use the image in `FILE` instead of the image that came with the plugin; give the flag once for each architecture")
	return func() (_ []*image.Archive, err error) {
		paths := *given
		if len(paths) == 0 {
			if paths, err = image.Bundled(); err != nil {
				return nil, err
			}
		}
		for i := range paths {
			paths[i] = expandHome(paths[i])
		}
		return image.Open(paths)
	}
}

func (a *app) imageLoadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load [NODE...]",
		Short: "Load the components' image into the nodes' container runtimes",
		Long: `Streams the components' container image through the API server to every node, or
to the named nodes. It also labels the nodes as managed, which lets the agent
run on them. It needs no registry, and works before any component is installed.
Nothing is sent to a node that already has the image, so you can finish an
interrupted load by running the command again.

On each node, a temporary privileged pod, called the loading pod, receives the
image. That pod runs an image that the node already has: by default, the pause
image of the node's container runtime.

Exit codes: 0 every selected node has the image; 2 at least one does not.`,
		Example: `  kubectl monok8s image load
  kubectl monok8s image load node-1 --archive dist/image.tar --yes`,
		ValidArgsFunction: a.completeObjects("Node"),
	}
	open := addArchives(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "load the image only on the nodes that match `SELECTOR`")
	borrow := cmd.Flags().String("borrow", "", "run the loading pod from the image `REF`, instead of the node's pause image")
	yes := addYes(cmd)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx := cmd.Context()
		matching, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector %q: %w", *selector, err)
		} else if (render.Settings{Image: *borrow}).Validate() != nil {
			return fmt.Errorf("--borrow %q is not an image reference such as registry.k8s.io/pause:3.10", *borrow)
		}
		archives, err := open()
		if err != nil {
			return err
		}
		client, err := a.connect()
		if err != nil {
			return err
		}
		loader := image.Loader{Client: client, Namespace: a.namespace()}
		targets, err := loader.Targets(ctx, names, matching, archives, *borrow)
		if err != nil {
			return err
		}
		if loadable := slices.DeleteFunc(slices.Clone(targets), func(t image.Target) bool { return t.Problem != nil }); !*yes && len(loadable) > 0 {
			var rows [][]string
			for _, t := range loadable {
				rows = append(rows, []string{"", t.Node, t.Archive.Architecture, text.Bytes(t.Archive.Size), "through a privileged pod that runs " + t.Borrowed})
			}
			a.err.Say("Nodes in %s:", a.cluster())
			a.err.SayAll(screen.Table(rows))
			if err := a.confirm(ctx, "Load the image on the nodes that lack it, and label all these nodes as managed, so that the agent can run on them?"); err != nil {
				return err
			}
		}
		return a.load(ctx, loader, targets)
	}
	return cmd
}

// load loads the image on each target, and prints the results. A failure on one node does not stop the others.
func (a *app) load(ctx context.Context, loader image.Loader, targets []image.Target) error {
	shown, outcomes, errs := screen.Progress{Screen: a.err}, make([]string, len(targets)), make([]error, len(targets))
	panicked := kube.EachAtMost(loadsAtOnce, targets, func(i int, t image.Target) error {
		var sent bool
		if sent, errs[i] = loader.Load(ctx, t, func(state string) { shown.Pace(t.Node, state) }); sent {
			outcomes[i] = "loaded"
		}
		if a.err.Terminal {
			shown.Update(t.Node, "finished")
		}
		return nil
	})
	a.err.Erase()
	if panicked != nil || ctx.Err() != nil {
		return cmp.Or(panicked, ctx.Err())
	}
	next := "kubectl monok8s install controller agent"
	for i, t := range targets {
		if errs[i] != nil {
			// The node's error is formatted with %s, not %w. If the new error wrapped a connection error, app.explain would replace the whole
			// message, and the node's name would be lost.
			errs[i] = fmt.Errorf("node %s: %s", t.Node, a.client.Explain(errs[i]).Error())
			continue
		}
		a.out.Say("node/%s %s %s", t.Node, cmp.Or(outcomes[i], "already has"), t.Archive.Tag)
		if t.Caveat != "" {
			a.warn("node " + t.Node + ": " + t.Caveat)
		}
		if t.Archive.Tag != component.ImageRepository+":"+version.Tag() {
			next = "kubectl monok8s install controller agent --image " + t.Archive.Tag
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	a.err.Say("Next: %s", next)
	return nil
}

func (a *app) imagePushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push REF",
		Short: "Push the components' image to a registry",
		Long: `Pushes the components' container image to a registry, as one multi-platform
image named REF. It uses the credentials that "docker login" has saved, but
needs neither Docker nor a cluster.

Exit codes: 0 pushed; 2 the push failed.`,
		Example:           `  kubectl monok8s image push registry.example/monok8s:v1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	open := addArchives(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		archives, err := open()
		if err != nil {
			return err
		}
		digest, err := image.Push(cmd.Context(), args[0], archives, func(sent int64) {
			if a.err.Terminal {
				a.err.Redraw([]string{"pushing, " + text.Bytes(sent) + " done"})
			}
		})
		a.err.Erase()
		if err != nil {
			return cmp.Or(cmd.Context().Err(), err)
		}
		a.out.Say("%s pushed as %s", args[0], digest)
		a.err.Say("Next: kubectl label node --all %s=true", component.ManagedNodeLabel)
		a.err.Say("Then: kubectl monok8s install controller agent --image %s", args[0])
		return nil
	}
	return cmd
}
