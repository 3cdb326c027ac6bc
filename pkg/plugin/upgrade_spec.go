package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/monok8s/kubectl-monok8s/internal/maintenance"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// specFlags holds the flags from which an OSUpgrade is built.
type specFlags struct {
	app   *app
	flags *pflag.FlagSet

	spec                                            v1alpha1.OSUpgradeSpec
	name, catalog, caFile, selector, maxUnavailable string
	podSelector, onGateFailure                      string
	windows, catalogKeys                            []string
	drainTimeout, nodeTimeout, gateTimeout, soak    time.Duration

	// wanted is the channel or the version that the user asked for, before a channel is resolved to a version.
	wanted string
	// release is the catalog's entry for the version. It has no images if the catalog could not be fetched from this machine.
	release releases.Release
}

func (a *app) addSpec(cmd *cobra.Command, action v1alpha1.Action) *specFlags {
	s := &specFlags{app: a, flags: cmd.Flags()}
	f := cmd.Flags()
	f.SortFlags = false
	switch action {
	case v1alpha1.ActionUpgrade:
		f.StringVar(&s.catalog, "catalog", "", "read the catalog of OS images from `FILE|URL`")
		f.StringVar(&s.caFile, "ca-file", "", "trust the certificates in `FILE` for the catalog and the image")
		f.StringArrayVar(&s.catalogKeys, "catalog-key", nil, "require the catalog to be signed with the minisign key in `FILE`; repeat it to accept any of several keys")
		f.Func("limit-rate", "let each node download at most `RATE` bytes a second (such as 500k) from the server that hosts the image", func(rate string) (err error) {
			s.spec.LimitRate, err = parseRate(rate)
			return err
		})
		f.BoolVar(&s.spec.NoPeers, "no-peers", false, "do not let nodes copy the image from each other")
		f.BoolVar(&s.spec.AllowDowngrade, "allow-downgrade", false, "allow a version that is older than the version a node runs")
		f.BoolVar(&s.spec.AllowSkew, "allow-skew", false, "allow skipping a minor version of Kubernetes, and allow workers to run a newer minor version than the control plane")
		f.BoolVar(&s.spec.Reinstall, "reinstall", false, "also write the image to nodes that already run the version")
	case v1alpha1.ActionRollback:
		s.spec.Action = action
		f.BoolVar(&s.spec.AllowSkew, "allow-skew", false, "allow workers to run a newer minor version than the control plane")
	case v1alpha1.ActionReboot:
		s.spec.Action = action
		f.BoolVar(&s.spec.IfRequired, "if-required", false, "reboot only the nodes that have /run/reboot-required")
	}
	pausedHelp := "do not drain or reboot any node until the rollout is resumed"
	if action == v1alpha1.ActionUpgrade {
		pausedHelp += "; the new image is still written to each node's idle slot, over the image that a rollback would boot"
	}
	f.StringVar(&s.name, "name", "", "name the rollout `NAME`")
	f.StringVarP(&s.selector, "selector", "l", "", "include only the managed nodes that match `SELECTOR`")
	f.StringArrayVar(&s.spec.SkipNodes, "skip-node", nil, "leave `NODE` as it is; can be repeated")
	f.StringVar(&s.maxUnavailable, "max-unavailable", "1", "allow at most `N` nodes (or N% of the nodes) to be out of service at once")
	f.BoolVar(&s.spec.Paused, "paused", false, pausedHelp)
	f.Int32Var(&s.spec.Canary, "canary", 0, "pause once `N` nodes have succeeded; in an upgrade, the new image is not written to any other node until then")
	f.Var(positiveDuration(&s.drainTimeout, v1alpha1.DefaultDrainTimeout), "drain-timeout", "how long the drain of a node may take")
	f.BoolVar(&s.spec.Drain.Skip, "skip-drain", false, "reboot nodes without draining them")
	f.BoolVar(&s.spec.Drain.Force, "drain-force", false, "also evict pods that no controller would replace")
	f.BoolVar(&s.spec.Drain.DeleteEmptyDirData, "delete-emptydir-data", false, "also evict pods that would lose the data in an emptyDir")
	f.StringVar(&s.podSelector, "drain-pod-selector", "", "evict only the pods that match `SELECTOR`")
	f.Var(positiveDuration(&s.nodeTimeout, v1alpha1.DefaultNodeTimeout), "node-timeout", "how long a node may take to be Ready again after it is told to reboot. The --before-node Job has the same time limit. In an upgrade, a node also fails if its attempts to download or write the image make no progress for this long")
	f.BoolVar(&s.spec.Gate.Skip, "skip-gate", false, "skip the test pod (which checks that a rebooted node can start a pod), and do not wait for a node's pods to be ready again")
	f.Var(positiveDuration(&s.gateTimeout, v1alpha1.DefaultGateTimeout), "gate-timeout", "how long pods may take to be ready again, after the drain and after the reboot")
	// Only an upgrade has --on-gate-failure. When the gate fails during a rollback or a reboot, the rollout always halts.
	if action == v1alpha1.ActionUpgrade {
		f.StringVar(&s.onGateFailure, "on-gate-failure", "", "take `ACTION` on a node whose pods are not ready within --gate-timeout: Rollback (the default) or Halt")
	}
	f.StringVar(&s.spec.BeforeNode, "before-node", "", "run a Job from the CronJob `NAME` before each node is cordoned")
	f.StringVar(&s.spec.AfterNode, "after-node", "", "run a Job from the CronJob `NAME` once each node's pods are ready again")
	f.DurationVar(&s.soak, "soak", v1alpha1.DefaultSoak, "after the reboot, a node and its pods must stay Ready for `D` before the node passes its health checks")
	f.StringArrayVar(&s.windows, "window", nil, "start to drain or reboot a node only within `WHEN`, such as 'Mon-Fri 22:00-02:00 Europe/Berlin'; can be repeated")
	completeFlag(cmd, "skip-node", a.completeObjects("Node"))
	return s
}

var (
	budgetPattern = regexp.MustCompile(`^([1-9][0-9]{0,4}|100000|(100|[1-9][0-9]?)%)$`)
	notInName     = regexp.MustCompile(`[^a-z0-9]+`)
)

// upgrade validates the flags, and builds the OSUpgrade from them. For an upgrade, the argument is a version or a channel. For a rollback,
// it is the name of the upgrade to undo. A channel is resolved to a version now if the catalog can be reached, so that the controller rolls
// out exactly what the user confirms.
func (s *specFlags) upgrade(ctx context.Context, argument string) (*v1alpha1.OSUpgrade, error) {
	if s.catalog == "" && s.spec.Action == "" {
		return nil, errNoCatalog
	}
	spec, err := s.options()
	if err != nil {
		return nil, err
	}
	switch spec.Action {
	case "":
		if err := s.resolve(ctx, spec, argument); err != nil {
			return nil, err
		}
	case v1alpha1.ActionRollback:
		spec.Undo = argument
	}

	u := &v1alpha1.OSUpgrade{Spec: *spec}
	u.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("OSUpgrade"))
	u.Name = s.name
	if u.Name == "" {
		u.Name = notInName.ReplaceAllString(strings.ToLower(text.Clip(spec.Version+string(spec.Action), 40)+"-"+rand.Text()[:5]), "-")
	}
	return u, nil
}

var errNoCatalog = errors.New("name the catalog of OS images with --catalog FILE or --catalog URL")

// options validates the flags that need no catalog, and returns a spec that holds them.
func (s *specFlags) options() (_ *v1alpha1.OSUpgradeSpec, err error) {
	spec := s.spec
	switch {
	case !budgetPattern.MatchString(s.maxUnavailable):
		return nil, fmt.Errorf("--max-unavailable %q must be a whole number from 1 to 100000, or a percentage from 1%% to 100%%", s.maxUnavailable)
	case s.soak < 0:
		return nil, fmt.Errorf("--soak %s is negative", s.soak)
	case spec.Canary < 0:
		return nil, fmt.Errorf("--canary %d is negative", spec.Canary)
	case s.name != "" && (len(s.name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(s.name)) > 0):
		return nil, fmt.Errorf("--name %q is not valid: use up to 63 lower-case letters, digits, dashes and dots, "+
			"with a letter or digit at each end and on both sides of each dot", s.name)
	}
	spec.MaxUnavailable = new(intstr.Parse(s.maxUnavailable))
	spec.Drain.Timeout, spec.NodeTimeout = &metav1.Duration{Duration: s.drainTimeout}, &metav1.Duration{Duration: s.nodeTimeout}
	if len(spec.SkipNodes) > 0 {
		spec.SkipNodes = slices.Compact(slices.Sorted(strings.SplitSeq(strings.Join(spec.SkipNodes, ","), ",")))
	}
	if i := slices.IndexFunc(spec.SkipNodes, func(node string) bool { return len(validation.IsDNS1123Subdomain(node)) > 0 }); i >= 0 {
		return nil, fmt.Errorf("--skip-node %q is not a valid node name: see kubectl monok8s nodes", spec.SkipNodes[i])
	}
	spec.Soak = &metav1.Duration{Duration: s.soak}
	spec.Gate.Timeout = &metav1.Duration{Duration: s.gateTimeout}
	switch strings.ToLower(s.onGateFailure) {
	case "":
	case "rollback":
		spec.Gate.OnFailure = v1alpha1.GateRollback
	case "halt":
		spec.Gate.OnFailure = v1alpha1.GateHalt
	default:
		return nil, fmt.Errorf("--on-gate-failure %q is neither Rollback nor Halt", s.onGateFailure)
	}
	if s.podSelector != "" {
		if spec.Drain.PodSelector, err = parseSelector(s.podSelector); err != nil {
			return nil, fmt.Errorf("--drain-pod-selector %q: %w", s.podSelector, err)
		}
	}
	if s.selector != "" {
		if spec.NodeSelector, err = parseSelector(s.selector); err != nil {
			return nil, fmt.Errorf("--selector %q: %w", s.selector, err)
		}
	}
	for _, when := range s.windows {
		window, err := maintenance.ParseWindow(when)
		if err != nil {
			return nil, fmt.Errorf("--window %q: %w", when, err)
		}
		spec.Windows = append(spec.Windows, window)
	}
	return &spec, nil
}

// parseRate parses a rate in bytes per second, written as a Kubernetes quantity such as 500k. Like curl, it also accepts a capital K. The
// rate must be from 1k to 1T, or 0 for no limit.
func parseRate(rate string) (int64, error) {
	quantity, err := resource.ParseQuantity(regexp.MustCompile(`K$`).ReplaceAllString(text.Clip(rate, 20), "k"))
	if n := quantity.AsApproximateFloat64(); err == nil && (n == 0 || (n >= 1e3 && n <= 1e12)) {
		return quantity.Value(), nil
	}
	return 0, errors.New("give a rate in bytes per second from 1k to 1T, such as 500k or 2M, or 0 for no limit")
}

// parseSelector parses a label selector. It rewrites "k!=v" as "k notin (v)", because a LabelSelector has no != operator.
func parseSelector(selector string) (*metav1.LabelSelector, error) {
	return metav1.ParseToLabelSelector(regexp.MustCompile(`!=\s*([^,\s]*)`).ReplaceAllString(selector, " notin ($1)"))
}
