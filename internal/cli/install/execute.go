package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

var errRaced = errors.New("another install command changed the settings at the same time, and that command's settings were kept: " +
	"see kubectl monok8s diff, and then run the command again")

// Install carries out a plan that has passed Check. It calls done after each change that succeeds, including those whose action is
// Unchanged.
func (p *Plan) Install(ctx context.Context, done func(apply.Change)) error {
	err := p.state.execute(ctx, p.Changes, done)
	if !slices.ContainsFunc(p.Changes, func(c apply.Change) bool { return c.Action != apply.Unchanged }) {
		return err
	}
	if err != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("%w\nThe install is unfinished: run the same command again to finish it", err)
	}
	if convergeErr := p.converge(ctx, done); convergeErr != nil {
		return convergeErr
	}
	return err
}

// converge makes the cluster's objects agree with the settings in the components' records, even if a concurrent install wrote those
// records. Two concurrent installs can interleave their writes, and leave some objects from each. Each install calls converge after its own
// writes, so the install that finishes last repairs the objects.
//
// converge returns errRaced if the settings in the records differ from p.Settings. It skips a repair that has blockers or conflicts.
func (p *Plan) converge(ctx context.Context, done func(apply.Change)) error {
	// The rounds are limited, because a webhook that changes an object differently each time would otherwise cause an endless loop.
	const rounds = 3
	var outcome error
	// Remember the objects that this install wrote, so that they can be deleted if the stored settings no longer need them. A component's
	// record normally lists its objects, but a concurrent install may have replaced that record.
	made := written(p.Changes)
	for range rounds {
		installed := slices.DeleteFunc(slices.Clone(p.Components), func(name string) bool { return !p.stored(ctx, name) })
		if len(installed) == 0 {
			return outcome
		}
		again, err := p.state.plan(ctx, Request{Components: installed}, made)
		if err != nil {
			return fmt.Errorf("checking the result of the install: %w", err)
		}
		if !equality.Semantic.DeepEqual(again.Settings, p.Settings) {
			outcome = errRaced
		}
		if !again.Differs() || len(again.Blockers) > 0 || again.Conflicts() != nil {
			return outcome
		}
		repairs := slices.DeleteFunc(again.Changes, func(c apply.Change) bool { return !c.Differs() })
		made = append(made, written(repairs)...)
		if err := p.state.execute(ctx, repairs, done); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return outcome
}

func written(changes []apply.Change) (refs []kube.Ref) {
	for _, c := range changes {
		if c.Action == apply.Create || c.Action == apply.Update {
			refs = append(refs, c.Ref)
		}
	}
	return refs
}

// stored reports whether a component's record existed when the plan was made, or has been created since. It also returns true if the record
// cannot be read, so that converge reports the error when it makes its next plan.
func (p *Plan) stored(ctx context.Context, name string) bool {
	if p.state.installed(name) {
		return true
	}
	live, _, err := p.state.applier().Read(ctx, []kube.Ref{p.state.recordRef(name)})
	return err != nil || len(live) > 0
}

// execute carries out the changes in order. Adjacent changes are sent concurrently if independent(change) is true for each of them.
func (in Installer) execute(ctx context.Context, changes []apply.Change, done func(apply.Change)) error {
	for rest := changes; len(rest) > 0; {
		n := 1
		for n < len(rest) && independent(rest[0]) && independent(rest[n]) {
			n++
		}
		made := make([]bool, n)
		err := kube.Each(rest[:n], func(i int, c apply.Change) error {
			err := in.applier().Execute(ctx, c)
			made[i] = err == nil
			return err
		})
		for i, c := range rest[:n] {
			if made[i] {
				done(c)
			}
		}
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func independent(c apply.Change) bool {
	return c.Action != apply.Delete && slices.Contains([]string{kube.CRD, "ServiceAccount", "ClusterRole", "Service", "PodDisruptionBudget"}, c.Kind)
}
