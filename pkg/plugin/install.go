package plugin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) installCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "install [COMPONENT...]",
		Aliases: []string{"apply"},
		Short:   "Apply the components, and wait until they are ready",
		Long: `Runs all checks, applies the changes that diff shows, and waits for the pods.
The cluster remembers the settings from earlier installs. A setting keeps its
value unless you change it with a flag, with -f or with --reset.

The components are controller, sshd and agent. If you name none, install covers
the controller, every installed component, and sshd if --authorized-keys is
given. With -f, it covers the components in the file.

Exit codes: 0 ready; 1 applied, but not ready; 2 refused or failed.`,
		Example: `  kubectl monok8s install --image registry.example/monok8s:v1
  kubectl monok8s install sshd --authorized-keys ~/.ssh/id_ed25519.pub
  kubectl monok8s install -f monok8s.yaml`,
	}
	settings := a.addSettings(cmd).addRemembered()
	addDryRun(cmd)
	force := cmd.Flags().Bool("force-conflicts", false, "overwrite fields that other field managers have changed")
	wait := cmd.Flags().Bool("wait", true, "test a changed image in a pod first, and wait until the new pods are ready")
	var timeout time.Duration
	cmd.Flags().Var(positiveDuration(&timeout, 5*time.Minute), "timeout", "how long to wait for the pods to be ready")

	cmd.RunE = func(cmd *cobra.Command, components []string) error {
		ctx := cmd.Context()
		dry, err := readDryRun(cmd)
		if err != nil {
			return err
		}
		request, err := settings.request(components)
		if err != nil {
			return err
		}
		request.ReadOnly = dry.client
		plan, err := a.plan(ctx, request)
		if err != nil {
			return err
		}
		if err := plan.Check(ctx, *wait, *force); err != nil {
			return err
		}
		if !*wait {
			a.warnOf(plan.Obstacles...)
		}
		if dry.on {
			a.reportDryRun(plan, dry)
			return a.reportAccess(plan, "would have")
		}
		if *wait {
			if err := plan.CheckImages(ctx, func(image, node string) { a.err.Say("testing image %s on node %s before installing it", image, node) }); err != nil {
				return err
			}
		}
		if err := plan.Install(ctx, func(c apply.Change) { a.reportChange(c, "") }); err != nil {
			return err
		}
		if err := a.reportAccess(plan, "has"); err != nil || !*wait {
			return err
		}
		return a.awaitReady(ctx, plan, timeout)
	}
	return cmd
}

// plan computes the changes that the diff command shows and the install command applies. It also prints the plan's warnings.
func (a *app) plan(ctx context.Context, request install.Request) (*install.Plan, error) {
	installer, err := a.installer()
	if err != nil {
		return nil, err
	}
	plan, err := installer.Plan(ctx, request)
	if _, forbidden := errors.AsType[*kube.MissingPermissionsError](err); forbidden && !request.ReadOnly {
		return nil, errors.Join(err, errors.New("If you have only read permission, use diff --server-side=false to see the differences")) //nolint:staticcheck // a line of its own
	} else if err != nil {
		return nil, err
	}
	a.warn(plan.Warnings...)
	return plan, nil
}

func (a *app) warnOf(errs ...error) {
	for _, err := range errs {
		if err != nil {
			a.warn(err.Error())
		}
	}
}

func (a *app) reportDryRun(plan *install.Plan, dry dryRun) {
	for _, c := range plan.Changes {
		a.reportChange(c, dry.suffix())
	}
}

func (a *app) reportChange(c apply.Change, suffix string) {
	outcome := map[apply.Action]string{
		apply.Unchanged: "unchanged", apply.Create: "created", apply.Update: "updated",
		apply.Delete: "deleted", apply.TakeOver: "taken over from kubectl",
	}[c.Action]
	a.out.Say("%s %s%s", c.Ref, outcome, suffix)
}

// reportAccess prints sshd's authorized keys, under a heading that counts the unexpired keys. It prints nothing unless the plan includes
// sshd. The heading starts with "Who <verb> root access", where verb is "has" for an install and "would have" for a dry run.
func (a *app) reportAccess(plan *install.Plan, verb string) error {
	if !slices.Contains(plan.Components, component.SSHD) {
		return nil
	}
	keys, err := sshkeys.Parse(plan.Settings[component.SSHD].AuthorizedKeys)
	if err != nil {
		return err
	}
	var live int
	for i := range keys {
		keys[i] = keys[i].At(time.Now())
		if !keys[i].Expired {
			live++
		}
	}
	a.out.Say("Who %s root access through sshd (%s):", verb, text.Count(live, "key"))
	for _, key := range keys {
		a.out.Say("  %s", key)
	}
	return nil
}

func (a *app) awaitReady(ctx context.Context, plan *install.Plan, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	shown := screen.Progress{Screen: a.err}
	err := plan.Wait(ctx, func(name string, state ready.State) {
		// A cause that lasts becomes the command's error, so it is shown here only where it can be erased.
		if a.err.Terminal {
			shown.Update(name, strings.TrimSuffix(state.Progress+"; "+state.Cause.Message, "; "))
		} else if !state.Done {
			shown.Update(name, state.Progress)
		}
	})
	a.err.Erase()
	if err != nil {
		return err
	}
	for _, name := range plan.Components {
		a.out.Say("%s is ready", name)
	}
	return nil
}
