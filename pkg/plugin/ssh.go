package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ssh"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/record"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// shellFlags holds the flags of ssh and cp that say how to reach a node.
type shellFlags struct {
	image, identity string
	ttl             time.Duration
	temporary       bool
}

func addShellFlags(cmd *cobra.Command, ttl time.Duration) *shellFlags {
	o := &shellFlags{}
	cmd.Flags().StringVar(&o.image, "image", "", "use the image `REF` if a temporary pod is needed")
	cmd.Flags().Var(positiveDuration(&o.ttl, ttl), "ttl", "how long a temporary pod may live")
	cmd.Flags().BoolVar(&o.temporary, "temporary", false, "use a temporary pod even if sshd is installed on the node")
	cmd.Flags().StringVarP(&o.identity, "identity", "i", "", "log in to the installed sshd with the private key in `FILE`")
	return o
}

func (a *app) sshCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                   "ssh (NODE | -l SELECTOR) [flags] [-- COMMAND...]",
		DisableFlagsInUseLine: true,
		Short:                 "Open a root shell on a node, or run a command on several nodes",
		Long: `Runs your local ssh client through the API server, with the host key pinned. The
session runs in the node's own Linux namespaces. If the sshd component runs on
the node, you log in to it with your keys. Otherwise a temporary pod is created,
which the cluster removes afterwards.

If COMMAND is a single argument, the node's shell interprets it. Several
arguments are run as a program and its arguments, without a shell.

With -l, each line of output starts with its node's name, and there is no stdin.

Exit codes: the exit code of COMMAND, or 255 if COMMAND could not be run. With
-l, 1 if COMMAND failed or could not be run on at least one node.`,
		Example: `  kubectl monok8s ssh node-1
  kubectl monok8s ssh node-1 -- journalctl -u kubelet -n 20
  kubectl monok8s ssh -l zone=a -- df -h /data
  scp -o ProxyCommand='kubectl monok8s ssh --stdio %h' \
    root@node-1:/host/etc/os-release .`,
		ValidArgsFunction: firstArgument(a.completeObjects("Node")),
	}
	o := addShellFlags(cmd, time.Hour)
	stdio := cmd.Flags().Bool("stdio", false, "connect stdin and stdout to the installed sshd, for use as a ProxyCommand")
	selector := cmd.Flags().StringP("selector", "l", "", "run COMMAND on every node that matches `SELECTOR`")
	parallel := cmd.Flags().Int("parallel", 8, "with --selector, run COMMAND on `N` nodes at once")
	cmd.MarkFlagsMutuallyExclusive("stdio", "temporary")
	cmd.MarkFlagsMutuallyExclusive("stdio", "selector")

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch dash, many := cmd.ArgsLenAtDash(), cmd.Flags().Changed("selector"); {
		case many && (dash != 0 || len(args) == 0):
			return errors.New("with -l, give a command but no node name: kubectl monok8s ssh -l SELECTOR -- COMMAND")
		case *parallel < 1 || *parallel > maxParallel:
			return fmt.Errorf("--parallel %d is out of range: give a number from 1 to %d", *parallel, maxParallel)
		case many:
		case len(args) == 0 || dash == 0:
			return errors.New("name a node: kubectl monok8s ssh NODE")
		case len(args) > 1 && dash != 1:
			return errors.New("put -- before the command: kubectl monok8s ssh NODE -- COMMAND")
		case len(args) > 1 && *stdio:
			return errors.New("--stdio takes no command")
		case len(validation.IsDNS1123Subdomain(nodeKind.ReplaceAllString(args[0], ""))) > 0:
			return fmt.Errorf("%q is not a valid node name: see kubectl get nodes", args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if *stdio {
			return a.proxy(ctx, args[0])
		}
		shell, err := a.shell(ctx, o)
		if err != nil {
			return err
		} else if *selector != "" {
			return a.runOnMany(ctx, shell, *selector, *parallel, args)
		}
		code, err := shell.Run(ctx, args[0], ssh.Session{Command: args[1:], Terminal: len(args) == 1 && screen.IsTerminal(a.In), In: a.In, Out: a.Out, Err: a.ErrOut})
		if code != 0 {
			return exitError{code: code}
		}
		return err
	}
	return cmd
}

func (a *app) shell(ctx context.Context, o *shellFlags) (ssh.Runner, error) {
	program, err := exec.LookPath("ssh")
	if bad := (render.Settings{Image: o.image}).Validate(); bad != nil {
		return ssh.Runner{}, bad
	} else if o.ttl < time.Second {
		return ssh.Runner{}, fmt.Errorf("--ttl %s is less than a second", o.ttl)
	} else if err != nil {
		return ssh.Runner{}, errors.New("there is no ssh program on the PATH: install OpenSSH's client")
	}
	// Fail if the identity file is missing. ssh itself would only print a warning, and then try other keys.
	if _, err := os.Stat(expandHome(o.identity)); o.identity != "" && err != nil {
		return ssh.Runner{}, flagError("identity", o.identity, errors.Unwrap(err))
	}
	installer, err := a.installer()
	if err != nil {
		return ssh.Runner{}, err
	}
	settings := sync.OnceValues(func() (render.Settings, error) { return shellSettings(ctx, installer, o.image) })
	go settings() //nolint:errcheck // this prefetch saves a round trip, and a later call returns the same error
	return ssh.Runner{
		Client: installer.Client, Namespace: a.namespace(), Program: program, Identity: o.identity, Temporary: o.temporary, TTL: o.ttl, Settings: settings,
		Starting: func(progress string) {
			if progress == "" {
				a.err.Erase()
			} else if a.err.Terminal {
				a.err.Redraw([]string{"temporary pod: " + progress})
			}
		},
	}, nil
}

// shellSettings returns the image, the pull secret and the patches for a temporary pod, taken from the installed sshd and controller. The
// image and the pull secret of sshd take precedence over the controller's, and a non-empty image argument overrides both images.
func shellSettings(ctx context.Context, installer install.Installer, image string) (render.Settings, error) {
	installed, err := installer.Settings(ctx)
	if _, forbidden := errors.AsType[*kube.MissingPermissionsError](err); forbidden || errors.Is(err, record.ErrNewer) {
		// installer.Settings returns a partial result with either of these errors, and that is good enough for a temporary pod.
		err = nil
	}
	sshd, controller := installed[component.SSHD], installed[component.Controller]
	return render.Settings{
		Image:           cmp.Or(image, sshd.Image, controller.Image),
		ImagePullSecret: cmp.Or(sshd.ImagePullSecret, controller.ImagePullSecret),
		Patches:         slices.Concat(controller.Patches, sshd.Patches),
	}, err
}

func (a *app) proxy(ctx context.Context, node string) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	target, err := ssh.Find(ctx, client, a.namespace(), node)
	if err != nil {
		return err
	}
	if !target.UsesInstalledSSHD() {
		return fmt.Errorf("--stdio needs a ready sshd on %s: run kubectl monok8s install sshd --sshd-node %[1]s. That command replaces the list of sshd nodes, so also pass --sshd-node for each node that already runs sshd", node)
	}
	conn, err := target.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return conn.Pipe(a.In, a.Out)
}
