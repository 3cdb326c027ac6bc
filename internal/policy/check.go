package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// A failed check of the catalog is retried with exponential backoff. After n consecutive failures, the wait is firstRetry * 2^n, or the
	// policy's interval if that is shorter. The first wait is therefore twice firstRetry.
	firstRetry = 5 * time.Second
	// maxJitter is the largest fraction by which the wait between two checks is randomly lengthened. The jitter keeps many clusters from
	// fetching the catalog at the same moment.
	maxJitter = 0.1
	// These constants decide when an unreachable catalog makes a policy Stalled. That happens once the time since the last successful check
	// reaches max(outageIntervals * spec.interval, minOutage).
	outageIntervals, minOutage = 3, 15 * time.Minute
)

// CatalogCheck is the result of one attempt to fetch and parse a policy's catalog.
type CatalogCheck struct {
	At time.Time
	// For is the state of the policy that the check was made for.
	For Edit
	// Jitter is a random number from 0 to 1. The wait before the next check is lengthened by the fraction Jitter * maxJitter.
	Jitter float64

	// Catalog or Problem is the last answer of the catalog's server. Both are nil if it has never answered.
	Catalog *catalog.Parsed
	Problem error
	// Outage is set if the server gave no answer this time, so that its last answer stands.
	Outage error
	// Failures is the number of consecutive checks, including this check, that had a Problem or an Outage.
	Failures int
}

// Edit identifies a state of a policy. Each new one needs a new check.
type Edit struct {
	generation int64
	request    string
}

// EditOf returns the current state of a policy.
func EditOf(p *v1alpha1.OSUpgradePolicy) Edit {
	return Edit{p.Generation, p.Annotations[v1alpha1.CheckAnnotation]}
}

// untilCheck returns the time left until the next check of the catalog. A result of zero or less means that a check is due.
func (d *decision) untilCheck() time.Duration {
	c := d.Check
	if c == nil || c.For != EditOf(d.policy) || d.Now.Before(c.At) {
		return 0
	}
	wait := d.interval()
	if c.Failures > 0 {
		wait = min(wait, firstRetry<<min(c.Failures, 12))
	} else if pending := d.status.Pending; pending != nil && d.status.LastCheckedAt.Equal(new(metav1.NewTime(c.At).Rfc3339Copy())) {
		wait = min(wait, max(d.delay()-pending.NamedFor.Duration, time.Second))
	}
	return c.At.Add(wait + time.Duration(float64(wait)*maxJitter*c.Jitter)).Sub(d.Now)
}

func (d *decision) delay() time.Duration {
	return cmp.Or(d.policy.Spec.Delay, &metav1.Duration{}).Duration
}

// imageID identifies one build of a release.
func imageID(release releases.Release) string { return release.Checksums().ID() }

// sourceID returns a hash of a catalog's URL, public key and ConfigMap name. The URL's query is left out, because the query of a presigned
// URL changes whenever the URL is renewed.
func sourceID(source v1alpha1.CatalogSource) string {
	address, _, _ := strings.Cut(source.URL, "?")
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, address, source.PublicKey, cmp.Or(source.ConfigMapRef, &v1alpha1.ConfigMapRef{}).Name)))
}

// readCatalog records a successful check in the status, and chooses status.Version, the version that the nodes should run. If the policy
// must not act on the catalog, readCatalog returns the state to report. Otherwise it returns nil.
func (d *decision) readCatalog() (problem *verdict) {
	c, s := d.Check, &d.status
	if source := sourceID(d.policy.Spec.Catalog); source != s.SerialSource {
		s.Serial, s.SerialSource = 0, source
	}
	lastGood := cmp.Or(s.LastCheckedAt, &d.policy.CreationTimestamp)
	switch bad := d.whyCatalogIsBad(); {
	case bad != nil:
		return bad
	case c.Outage != nil && d.Now.Sub(lastGood.Time) < max(outageIntervals*d.interval(), minOutage) && !d.isStalledBy("CatalogUnreachable"):
		return new(reconciling("CatalogUnreachable", "will try again to read %v", c.Outage))
	case c.Outage != nil:
		return new(stalled("CatalogUnreachable", "%v", c.Outage))
	}
	s.Serial = c.Catalog.Serial
	named, err := c.Catalog.Resolve(d.policy.Spec.Version)
	if follows := d.policy.Spec.Version; s.Follows != follows {
		if s.Follows != "" && s.Image != imageID(named) {
			s.Version, s.Image, s.Pending = "", "", nil
		}
		s.Follows = follows
	}

	// When a channel points to a new release, the policy waits for spec.delay before it rolls that release out. To measure this wait, adopt
	// adds up `elapsed`, the time between one successful check and the next. `elapsed` is capped at twice spec.interval, so that a jump of the
	// clock or a long gap between checks does not count in full.
	checkedAt := metav1.NewTime(c.At).Rfc3339Copy()
	elapsed := min(max(checkedAt.Sub(lastGood.Time), 0), 2*d.interval())
	s.LastCheckedAt = &checkedAt
	if current, err := c.Catalog.Resolve(s.Version); s.Version != "" && (err != nil || imageID(current) != s.Image) {
		s.Version, s.Image = "", "" // the chosen version has been withdrawn, removed from the catalog or rebuilt
	}
	if err != nil {
		s.Pending = nil
	} else {
		d.adopt(named, elapsed)
	}
	switch recalled := d.recalledNodes(); {
	case err != nil && len(recalled) > 0 && s.Version == "":
		return new(stalled("Withdrawn", "the catalog has recalled the version of %s, but offers this policy no other version to go to", text.List(recalled)))
	case s.Version != "":
		return nil
	case err != nil:
		return new(stalled("Withdrawn", "the catalog has withdrawn %s, and offers no other version for this policy yet", named.Version))
	}
	return new(d.describePending(reconciling))
}

// whyCatalogIsBad returns the state to report if the server's last answer must not be acted on, and otherwise nil.
func (d *decision) whyCatalogIsBad() *verdict {
	c := d.Check
	switch {
	case c.Problem != nil:
		return new(stalled("BadCatalog", "%v", c.Problem))
	case c.Catalog == nil && (d.isStalledBy("BadCatalog") || d.isStalledBy("OldCatalog")):
		// This controller has had no answer yet, and the last answer that an earlier one had was bad.
		return new(d.storedStall())
	case c.Catalog == nil:
		return nil
	case c.Catalog.Serial < d.status.Serial:
		return new(stalled("OldCatalog", "the catalog is an old copy: it has serial %d, but this policy has already seen serial %d; "+
			"publish a catalog with a higher serial", c.Catalog.Serial, d.status.Serial))
	}
	if _, err := c.Catalog.Resolve(d.policy.Spec.Version); err != nil && !errors.Is(err, catalog.ErrWithdrawn) {
		return new(stalled("BadCatalog", "cannot resolve spec.version in the catalog: %v", err))
	}
	return nil
}

// recalledNodes returns the selected nodes that run a version which the catalog has recalled.
func (d *decision) recalledNodes() []string {
	return slices.DeleteFunc(slices.Clone(d.nodes), func(name string) bool { return !d.isRecalled(name) })
}

func (d *decision) isRecalled(node string) bool {
	return !d.running[node].Unknown() && d.Check.Catalog.IsRecalled(d.running[node].Version)
}

// adopt sets status.Version to the release `named`, which spec.version resolves to. If spec.version is a channel, there are two exceptions:
//   - A new release first waits in status.Pending until the channel has pointed at it for spec.delay, unless every node already runs it,
//     or some node runs a recalled version.
//   - A release that is older than status.Version is ignored if isCommittedBeyond reports that the policy must keep status.Version.
func (d *decision) adopt(named releases.Release, elapsed time.Duration) {
	s, image := &d.status, imageID(named)
	isChannel := d.Check.Catalog.IsChannel(d.policy.Spec.Version)
	if image == s.Image && named.Version == s.Version || isChannel && d.isCommittedBeyond(named) {
		s.Pending = nil
		return
	}
	var behindFor time.Duration
	if s.Pending != nil {
		behindFor = s.Pending.BehindFor.Duration + elapsed
	}
	if s.Pending == nil || s.Pending.Version != named.Version || s.Pending.Image != image {
		s.Pending = &v1alpha1.PendingVersion{Version: named.Version, Image: image}
	} else {
		s.Pending.NamedFor.Duration += elapsed
	}
	s.Pending.BehindFor.Duration = behindFor
	runsItAlready := len(d.nodes) > 0 && !slices.ContainsFunc(d.nodes, func(name string) bool { return !d.running[name].Is(named.Version) })
	needsNoDelay := !isChannel || runsItAlready || len(d.recalledNodes()) > 0
	if needsNoDelay || s.Pending.NamedFor.Duration >= d.delay() {
		s.Version, s.Image, s.Pending = named.Version, image, nil
	}
}

// isCommittedBeyond reports whether the policy must keep status.Version although the channel has moved back to the older release `named`.
// That is the case if some node already runs status.Version, or if the active upgrade is draining, rebooting or verifying a node. A policy
// never downgrades a node, so following the channel back could leave the nodes on different versions. The result is false if status.Version
// has been rejected.
func (d *decision) isCommittedBeyond(named releases.Release) bool {
	current, err := d.Check.Catalog.Resolve(d.status.Version)
	if err != nil || !named.Before(current) || d.rejectionOf(current) != nil {
		return false
	}
	isRebooting := d.active != nil && d.active.Status.Active > 0
	return isRebooting || slices.ContainsFunc(d.nodes, func(name string) bool { return releases.SameVersion(d.running[name].Version, current.Version) })
}

// describePending returns the state of a policy that waits for spec.delay. The argument `as` is ready or reconciling.
func (d *decision) describePending(as func(reason, format string, args ...any) verdict) verdict {
	pending, channel := d.status.Pending, d.policy.Spec.Version
	if pending.BehindFor.Duration >= 2*d.delay() {
		return stalled("ChannelTooFast", "channel %s keeps changing before spec.delay has passed, so this site has taken none of its versions "+
			"for twice that time: shorten the delay, or release less often", channel)
	}
	return as("Delayed", "channel %s points to %s, which this policy will roll out when spec.delay ends, in about %s",
		channel, pending.Version, duration.HumanDuration(d.delay()-pending.NamedFor.Duration))
}
