package plugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// optionOf maps each flag of a rollout to a pointer to the option that it sets.
func optionOf(o *v1alpha1.RolloutOptions) map[string]any {
	return map[string]any{
		"ca-file": &o.CABundle, "limit-rate": &o.LimitRate, "no-peers": &o.NoPeers, "allow-skew": &o.AllowSkew, "skip-node": &o.SkipNodes,
		"max-unavailable": &o.MaxUnavailable, "paused": &o.Paused, "canary": &o.Canary, "window": &o.Windows,
		"drain-timeout": &o.Drain.Timeout, "skip-drain": &o.Drain.Skip, "drain-force": &o.Drain.Force,
		"delete-emptydir-data": &o.Drain.DeleteEmptyDirData, "drain-pod-selector": &o.Drain.PodSelector,
		"node-timeout": &o.NodeTimeout, "skip-gate": &o.Gate.Skip, "gate-timeout": &o.Gate.Timeout, "on-gate-failure": &o.Gate.OnFailure,
		"before-node": &o.BeforeNode, "after-node": &o.AfterNode, "soak": &o.Soak,
	}
}

// copyOptions copies the options whose flags the callback chooses.
func copyOptions(to *v1alpha1.RolloutOptions, from v1alpha1.RolloutOptions, chosen func(flag string) bool) {
	values := optionOf(&from)
	for flag, field := range optionOf(to) {
		if chosen(flag) {
			reflect.ValueOf(field).Elem().Set(reflect.ValueOf(values[flag]).Elem())
		}
	}
}

// takeFromPolicy gives a rollback or a reboot the drain, gate and timeout settings of the policy that covers its nodes, except where a
// flag says otherwise. The site's workloads need the same treatment whoever starts the rollout.
func (s *specFlags) takeFromPolicy(ctx context.Context, upgrades upgrade.Client, spec *v1alpha1.OSUpgradeSpec) error {
	p, err := upgrades.CoveringPolicy(ctx, *spec)
	if apierrors.IsForbidden(err) {
		s.app.warn("the policies cannot be read, so their drain and gate settings are not used: " + err.Error())
	} else if err != nil {
		return fmt.Errorf("reading the policies, for their drain and gate settings: %w", err)
	}
	if p == nil {
		return nil
	}
	taken := strings.Fields("drain-timeout skip-drain drain-force delete-emptydir-data drain-pod-selector skip-gate gate-timeout node-timeout")
	copyOptions(&spec.RolloutOptions, p.Spec.Template.WithDefaults(), func(flag string) bool { return slices.Contains(taken, flag) && !s.flags.Changed(flag) })
	s.app.err.Say("The drain, gate and timeout settings are those of policy %s, unless a flag says otherwise.", p.Name)
	return nil
}
