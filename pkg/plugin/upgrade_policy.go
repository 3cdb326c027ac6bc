package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// followFlags holds the flags from which an OSUpgradePolicy is built.
type followFlags struct {
	*specFlags

	reboots, suspend, reset bool
	interval, delay         time.Duration
}

func (f *followFlags) policyName() string {
	if f.reboots {
		return cmp.Or(f.name, "reboots")
	}
	return cmp.Or(f.name, "default")
}

// validate checks the flags by themselves, and returns the options that they give.
func (f *followFlags) validate(version string) (*v1alpha1.OSUpgradeSpec, error) {
	for _, value := range []*string{&f.selector, &f.podSelector, &f.caFile, &f.spec.BeforeNode, &f.spec.AfterNode} {
		if *value == "-" {
			*value = ""
		}
	}
	for _, list := range []*[]string{&f.windows, &f.spec.SkipNodes, &f.catalogKeys} {
		if slices.Equal(*list, []string{"-"}) {
			*list = nil
		}
	}
	switch {
	case f.spec.AllowDowngrade || f.spec.Reinstall:
		return nil, errors.New("a policy never downgrades or reinstalls: use kubectl monok8s upgrade start for that")
	case f.delay < 0:
		return nil, fmt.Errorf("--delay %s is negative", f.delay)
	case f.reboots:
		if err := f.refuseCatalog(version); err != nil {
			return nil, err
		}
	}
	return f.options()
}

func (f *followFlags) refuseCatalog(version string) error {
	switch {
	case version != "" || f.catalog != "" || f.delay != 0:
		return errors.New("--reboots cannot be combined with a version, a catalog or a delay: to automate both upgrades and reboots, run follow once for each")
	case len(f.catalogKeys) > 0 || f.caFile != "":
		return errors.New("--reboots reads no catalog, so it takes neither --catalog-key nor --ca-file")
	}
	return nil
}

// policy returns the policy that results from the flags. The argument old is the existing policy, or nil.
func (f *followFlags) policy(ctx context.Context, old *v1alpha1.OSUpgradePolicy, given *v1alpha1.OSUpgradeSpec, version string) (*v1alpha1.OSUpgradePolicy, error) {
	p := &v1alpha1.OSUpgradePolicy{ObjectMeta: metav1.ObjectMeta{Name: f.policyName()}}
	p.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("OSUpgradePolicy"))
	if f.reboots {
		p.Spec.Action = v1alpha1.ActionReboot
	}
	remembers := old != nil && !f.reset
	if old != nil {
		if wasReboots := old.Spec.Action == v1alpha1.ActionReboot; (f.reboots && !wasReboots) || (wasReboots && version != "") {
			return nil, fmt.Errorf("policy %s already exists with a different action (%s): pass another --name", p.Name, old.Spec.Action.OrDefault())
		}
		// A change of Retries would make the controller retry the images that the policy has rejected.
		p.Spec.Action, p.Spec.Retries = old.Spec.Action, old.Spec.Retries
	}
	if remembers {
		p.Spec = *old.Spec.DeepCopy()
	}
	f.applyTo(&p.Spec, given, func(flag string) bool { return !remembers || f.flags.Changed(flag) })
	if p.Spec.Action == v1alpha1.ActionReboot {
		return p, f.refuseCatalog(version)
	}
	if remembers && version == "" && !slices.ContainsFunc([]string{"catalog", "catalog-key", "ca-file"}, f.flags.Changed) {
		// A broken catalog must not keep anyone from suspending the policy, or changing its window.
		return p, nil
	}
	return p, f.resolveFor(ctx, &p.Spec, cmp.Or(version, p.Spec.Version), old != nil)
}

func (f *followFlags) applyTo(spec *v1alpha1.OSUpgradePolicySpec, given *v1alpha1.OSUpgradeSpec, chosen func(flag string) bool) {
	copyOptions(&spec.Template, given.RolloutOptions, chosen)
	if chosen("selector") {
		spec.NodeSelector = given.NodeSelector
	}
	if chosen("interval") {
		spec.Interval = &metav1.Duration{Duration: f.interval}
	}
	if chosen("suspend") {
		spec.Suspend = f.suspend
	}
	if chosen("delay") {
		if spec.Delay = nil; f.delay > 0 {
			spec.Delay = &metav1.Duration{Duration: f.delay}
		}
	}
}

// resolveFor sets a policy's version and catalog, and checks them.
func (f *followFlags) resolveFor(ctx context.Context, spec *v1alpha1.OSUpgradePolicySpec, version string, exists bool) error {
	hasCatalog := spec.Catalog.URL != "" || spec.Catalog.Inline != "" || spec.Catalog.ConfigMapRef != nil
	address, isSigned := cmp.Or(f.catalog, spec.Catalog.URL), len(f.catalogKeys) > 0 || (spec.Catalog.PublicKey != "" && !f.flags.Changed("catalog-key"))
	switch {
	case version == "":
		return fmt.Errorf("name a channel (such as stable) or a version, or pass --reboots, because there are no settings of a policy %s to start from", f.policyName())
	case f.catalog == "" && !hasCatalog:
		return errNoCatalog
	case strings.HasPrefix(strings.ToLower(address), "http://") && !isSigned:
		return errors.New("a catalog at a plain http address could be tampered with in transit: sign it and pass --catalog-key, or use https")
	}
	resolved := v1alpha1.OSUpgradeSpec{Catalog: spec.Catalog, RolloutOptions: spec.Template}
	err := f.resolve(ctx, &resolved, version)
	spec.Version, spec.Catalog, spec.Template.CABundle = f.wanted, resolved.Catalog, resolved.CABundle
	// A leaked key must be replaceable before the catalog has been signed again.
	if isNewKey := exists && f.flags.Changed("catalog-key"); isNewKey && errors.Is(err, catalog.ErrSignature) && spec.Catalog.URL == address {
		f.app.warn(err.Error() + "; the policy will change no node until the catalog is signed with the new key")
		return nil
	}
	return err
}
