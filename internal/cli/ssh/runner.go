package ssh

import (
	"context"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Runner runs ssh sessions on nodes, through the installed sshd (also called the standing sshd) or through a temporary sshd.
type Runner struct {
	Client    *kube.Client
	Namespace string
	// Program is the path of the user's ssh client. Identity is the path of a private key for logging in to the installed sshd. The
	// client tries this key in addition to its usual keys.
	Program, Identity string

	// If Temporary is set, Run starts a temporary sshd even if the installed sshd is ready. The fields below apply only to a temporary
	// sshd.
	Temporary bool
	TTL       time.Duration
	Settings  func() (render.Settings, error)
	// Starting is called with the progress of the temporary pod, and with "" when the wait for the pod has ended.
	Starting func(progress string)
}

// Run runs a session on a node, and returns ssh's exit code.
func (shell Runner) Run(ctx context.Context, node string, s Session) (int, error) {
	target, err := Find(ctx, shell.Client, shell.Namespace, node)
	if err != nil {
		return 0, err
	}
	if shell.Temporary || !target.UsesInstalledSSHD() {
		settings, err := shell.Settings()
		if err != nil {
			return 0, err
		}
		stop, err := target.Start(ctx, settings, shell.TTL, func(state ready.State) { shell.Starting(state.Progress) })
		defer stop()
		shell.Starting("")
		if err != nil {
			return 0, err
		}
	}
	return target.run(ctx, shell, s)
}
