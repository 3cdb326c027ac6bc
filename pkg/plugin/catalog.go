package plugin

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/cli/pack"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) catalogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "catalog",
		Short:   "Publish, promote and withdraw releases in a catalog",
		Example: "  kubectl monok8s catalog add --help",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.catalogAddCommand(), a.promoteCommand(), a.withdrawCommand())
	return cmd
}

func (a *app) catalogAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add CATALOG IMAGE|PROGRAM",
		Short: "Add an OS image, or a k3s, k0s or kubelet, to a catalog",
		Long: `Packs IMAGE into an ordinary .zst file, and adds an entry for that file to
CATALOG. The file is divided into chunks, and a node downloads only the chunks
that it does not already have. The flags --version and --url are required. No
cluster is needed.

A PROGRAM is packed in the same way, and its architecture is read from the file.
Without --output, it is listed as it is, and --url is where its makers serve it.

IMAGE may be raw, gzip, zstd, xz or bzip2. CATALOG is created if it does not
exist. An entry with the same version and architecture is replaced.

With --from OLD_IMAGE, a patch from OLD_IMAGE to IMAGE is written next to the
output file. A node that runs OLD_IMAGE uses the patch to download much less.

Exit codes: 0 all the files were written; 2 no file was written.`,
		Example: `  kubectl monok8s catalog add catalog.yaml rootfs.img --version v1.35.3 \
    --url https://os.example/v1.35.3.zst --output v1.35.3.zst --stable \
    --from v1.35.2.zst
  kubectl monok8s catalog add catalog.yaml k3s --version v1.35.3+k3s1 \
    --url https://os.example/k3s-v1.35.3.zst --output k3s-v1.35.3.zst \
    --from k3s-v1.35.2.zst --pull k3s-images.txt`,
		Args: cobra.ExactArgs(2),
	}
	var r pack.Request
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&r.Version, "version", "", "the version `V` that a node reports when it runs the image")
	f.StringVar(&r.URL, "url", "", "the `URL` at which the nodes fetch the file")
	f.StringVar(&r.Output, "output", "", "write the packed image to `FILE`")
	f.StringArrayVar(&r.From, "from", nil, "also write a patch that turns `OLD_IMAGE` into IMAGE; can be repeated")
	pull := f.String("pull", "", "have nodes pull the container images listed in `FILE` before they reboot")
	f.StringVar(&r.Arch, "arch", "", "the image's architecture `A`, such as arm64")
	f.StringVar(&r.Kubernetes, "kubernetes", "", "the version `V` of Kubernetes in the image; required if --version is not a Kubernetes version such as v1.35.3")
	f.BoolVar(&r.Stable, "stable", false, "make this version the catalog's stable version")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if r.Version == "" || r.URL == "" {
			return fmt.Errorf("--version and --url are both required; see %s --help", cmd.CommandPath())
		}
		r.Catalog, r.Image, r.Output = expandHome(args[0]), expandHome(args[1]), expandHome(r.Output)
		for i, old := range r.From {
			r.From[i] = expandHome(old)
		}
		if *pull != "" {
			list, err := a.readFile("pull", *pull, catalog.MaxBytes)
			if err != nil {
				return err
			}
			if r.Pull, err = catalog.ParsePullList(list); err != nil {
				return flagError("pull", *pull, err)
			}
		}
		shown := screen.Progress{Screen: a.err}
		r.Progress = func(step string, done, total int64) {
			shown.Pace(args[1], fmt.Sprintf("%s, %d%%", step, 100*done/max(total, done, 1)))
		}
		result, err := pack.Add(cmd.Context(), r)
		a.err.Erase()
		if err != nil {
			return err
		}
		if r.Output != "" {
			a.out.Say("%s written, %s", r.Output, text.Bytes(result.Size))
		}
		for i, patch := range result.Patches {
			a.out.Say("%s written, %s, a patch from %s", r.Output+patch.Suffix, text.Bytes(patch.Size), cmp.Or(patch.From, r.From[i]))
			if patch.From == "" {
				a.warn("the catalog does not list " + r.From[i] + ", so download estimates will ignore the patch from that image; nodes will still use the patch")
			}
		}
		outcome := "listed"
		if result.Replaced {
			outcome = "replaced"
		}
		a.out.Say("%s %s in %s", strings.TrimSuffix(r.Version+" for "+result.Architecture, " for "), outcome, r.Catalog)
		a.remindToSign(r.Catalog)
		return nil
	}
	return cmd
}

func (a *app) remindToSign(path string) {
	if _, err := os.Stat(path + catalog.SignatureSuffix); err == nil {
		a.warn("the catalog has changed, so sign it again: minisign -Sm " + text.ShellWord(path))
	}
}

func (a *app) promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote CATALOG VERSION",
		Short: "Point a channel at a version",
		Long: `Points a channel of CATALOG at a version that the catalog lists, and raises the
catalog's serial number. Every site that follows the channel then upgrades to
the version, after the delay that the site's policy sets.

Exit codes: 0 the catalog was written; 2 failed, and the catalog is unchanged.`,
		Example: `  kubectl monok8s catalog promote catalog.yaml v1.35.3 --channel beta
  kubectl monok8s catalog promote catalog.yaml v1.35.3`,
		Args: cobra.ExactArgs(2),
	}
	channel := cmd.Flags().String("channel", catalog.Stable, "the `NAME` of the channel to change")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, version := expandHome(args[0]), args[1]
		if err := pack.Edit(cmd.Context(), path, func(content string) (string, error) { return catalog.Promote(content, version, *channel) }); err != nil {
			return err
		}
		a.out.Say("channel %s now points at %s in %s", *channel, version, path)
		a.remindToSign(path)
		return nil
	}
	return cmd
}

func (a *app) withdrawCommand() *cobra.Command {
	var recall bool
	cmd := &cobra.Command{
		Use:   "withdraw CATALOG VERSION",
		Short: "Stop every site from upgrading to a version",
		Long: `Marks a version's entries as withdrawn, and raises the catalog's serial number.
No policy then gives the version to another node, and a node on trial goes back.
Nodes that already run the version keep it, unless you pass --recall.

Exit codes: 0 the catalog was written; 2 failed, and the catalog is unchanged.`,
		Example: `  kubectl monok8s catalog withdraw catalog.yaml v1.35.3`,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, version := expandHome(args[0]), args[1]
			var channels []string
			if err := pack.Edit(cmd.Context(), path, func(content string) (edited string, err error) {
				edited, channels, err = catalog.Withdraw(content, version, recall)
				return edited, err
			}); err != nil {
				return err
			}
			done := "withdrawn"
			if recall {
				done += " and recalled"
			}
			a.out.Say("%s %s in %s", version, done, path)
			for _, channel := range channels {
				a.warn(fmt.Sprintf("channel %s still points at the withdrawn version, so promote another version: kubectl monok8s catalog promote %s VERSION --channel %[1]s", channel, text.ShellWord(path)))
			}
			a.remindToSign(path)
			return nil
		},
	}
	cmd.Flags().BoolVar(&recall, "recall", false, "also take the nodes that run the version to their channel's version, even if that is older")
	return cmd
}
