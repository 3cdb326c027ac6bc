package releases

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// SameVersion reports whether two versions are equal, ignoring a leading "v".
func SameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

// Installed is the OS and the kubelet that a node runs.
type Installed struct {
	Version, Kubelet string
	// FromKubelet is set if no agent has reported the OS version in this boot. Version then holds the kubelet's version instead.
	FromKubelet bool
}

// Unknown reports whether the OS version is unknown, because no agent has reported it in this boot. Version then holds the kubelet's
// version, which does not prove which OS image runs.
func (r Installed) Unknown() bool { return r.FromKubelet }

// comparedWith returns the node's version in the form that should be compared with target. If the version came from the kubelet, its build
// suffix (the +k3s1 in v1.35.3+k3s1) is dropped, unless target has a suffix too.
func (r Installed) comparedWith(target string) string {
	if r.FromKubelet && !strings.Contains(target, "+") {
		version, _, _ := strings.Cut(r.Version, "+")
		return version
	}
	return r.Version
}

// KubernetesIn returns the version of Kubernetes in another version of the node's OS, or "" if that is not known.
func (r Installed) KubernetesIn(osVersion string) string {
	if !r.namedAfterKubernetes(Release{}) || !IsKubernetes(osVersion) {
		return ""
	}
	return osVersion
}

// KubernetesFor returns the node's Kubernetes version, for use in the checks for version skew and downgrades. The result is the OS version if
// the OS is named after its Kubernetes version, and otherwise the kubelet's version. The kubelet's build suffix, such as +k3s1, is dropped
// unless the target has a suffix too.
func (r Installed) KubernetesFor(target Release) string {
	if !r.namedAfterKubernetes(target) {
		r.Version, r.FromKubelet = r.Kubelet, true
	}
	return r.comparedWith(target.KubernetesVersion())
}

// namedAfterKubernetes reports whether the node's OS uses its Kubernetes version as its own version, rather than an independent name such
// as 2026.12.1 or 1.4.0. The first rule that applies decides:
//
//   - If target.Kubernetes is set, the result is false, because only a release with an independent name sets that field.
//   - If the OS version does not have the form 1.x, the result is false.
//   - If the kubelet's version cannot be parsed, the result is true.
//   - If the target is empty, as in a rollback, the result is true if the OS and the kubelet have the same minor version.
//   - In any other case, the result is true if the minor versions of the OS and the kubelet differ by at most maxSkew.
func (r Installed) namedAfterKubernetes(target Release) bool {
	// Kubernetes allows a kubelet to be at most this many minor versions behind its control plane.
	const maxSkew = 3
	os, osErr := version.ParseGeneric(r.Version)
	kubelet, kubeletErr := version.ParseGeneric(r.Kubelet)
	switch {
	case target.Kubernetes != "" || osErr != nil || os.Major() != 1:
		return false
	case kubeletErr != nil:
		return true
	case target.Version == "":
		return os.Minor() == kubelet.Minor()
	}
	return max(os.Minor(), kubelet.Minor())-min(os.Minor(), kubelet.Minor()) <= maxSkew
}

// KubernetesVersion returns the version of Kubernetes in the release.
func (r Release) KubernetesVersion() string { return cmp.Or(r.Kubernetes, r.Version) }

var distributionSuffix = regexp.MustCompile(`\+(k3s|k0s|rke2)`)

// IsDistribution reports whether the release's version says that it is, or holds, k3s, k0s or RKE2.
func (r Release) IsDistribution() bool { return distributionSuffix.MatchString(r.KubernetesVersion()) }

// IsKubernetes reports whether a version looks like a Kubernetes version, which starts with "1." or "v1.".
func IsKubernetes(v string) bool { return strings.HasPrefix(strings.TrimPrefix(v, "v"), "1.") }

// IsDowngrade reports whether a release is known to be older than what a node runs, judging by the Kubernetes version or by the release's
// name.
func IsDowngrade(running Installed, target Release) bool {
	from, fromErr := version.ParseSemantic(running.KubernetesFor(target))
	to, toErr := version.ParseSemantic(target.KubernetesVersion())
	return (fromErr == nil && toErr == nil && older(to, from)) || olderName(running, target)
}

// SkipsMinor reports whether a release is known to be more than one minor version of Kubernetes ahead of or behind what a node runs.
func SkipsMinor(running Installed, target Release) bool {
	from, fromErr := version.ParseSemantic(running.KubernetesFor(target))
	to, toErr := version.ParseSemantic(target.KubernetesVersion())
	return fromErr == nil && toErr == nil && (to.Major() != from.Major() || to.Minor() > from.Minor()+1 || to.Minor()+1 < from.Minor())
}

// Before reports whether a release is known to be older than another.
func (r Release) Before(other Release) bool {
	return IsDowngrade(Installed{Version: other.Version, Kubelet: other.KubernetesVersion()}, r)
}

// IsNextMinor reports whether a release is exactly one minor version of Kubernetes ahead of what a node runs, and is not a pre-release.
func IsNextMinor(running Installed, release Release) bool {
	v, err := version.ParseSemantic(release.KubernetesVersion())
	return err == nil && v.PreRelease() == "" && MinorBehind(running.KubernetesFor(release), release.KubernetesVersion()) && !SkipsMinor(running, release)
}

// olderName reports whether the target's OS version is older than the OS version that a node runs. Two versions can be compared if they
// differ only in their numbers (build-9 and build-10), or if both are dotted numbers of any length (2026.12 and 2026.12.1). For any other
// pair, the result is false.
func olderName(running Installed, target Release) bool {
	// Compare the OS versions only if neither is named after a Kubernetes version (see namedAfterKubernetes). While a cluster switches from one
	// naming scheme to the other, one OS version may be 2026.12.1 and the other v1.35.3, and such a pair has no order.
	if target.Kubernetes == "" || running.Unknown() || running.namedAfterKubernetes(Release{}) {
		return false
	}
	a, b := strings.TrimPrefix(target.Version, "v"), strings.TrimPrefix(running.Version, "v")
	return (samePattern(a, b) || (dottedNumbers.MatchString(a) && dottedNumbers.MatchString(b))) && compareNumbers(a, b) < 0
}

var (
	number        = regexp.MustCompile(`[0-9]+`)
	dottedNumbers = regexp.MustCompile(`^[0-9]+(\.[0-9]+)+$`)
)

// older reports whether a is older than b. It departs from semantic versioning, as the makers of k3s, k0s and RKE2 do:
//   - Two suffixes of the same pattern are ordered by their numbers, so +k3s9 is older than +k3s10, and -rc9 than -rc10.
//   - The build suffix counts before the pre-release, because -rc1+k3s2 is a candidate for +k3s2, and follows +k3s1.
//   - A version without a build suffix is older than the same version with one. Other suffixes, such as commit hashes, have no order.
func older(a, b *version.Version) bool {
	x, y := a.BuildMetadata(), b.BuildMetadata()
	switch order := slices.Compare(a.Components(), b.Components()); {
	case order != 0:
		return order < 0
	case distributionSuffix.MatchString("+"+x) && samePattern(x, y) && compareNumbers(x, y) != 0:
		return compareNumbers(x, y) < 0
	case a.PreRelease() != b.PreRelease() && samePattern(a.PreRelease(), b.PreRelease()):
		return compareNumbers(a.PreRelease(), b.PreRelease()) < 0
	case !a.EqualTo(b):
		return a.LessThan(b)
	case !samePattern(x, y):
		return x == ""
	}
	return compareNumbers(x, y) < 0
}

// samePattern reports whether two strings differ only in their numbers.
func samePattern(a, b string) bool {
	return number.ReplaceAllString(a, "0") == number.ReplaceAllString(b, "0")
}

// compareNumbers compares the numbers in a with the numbers in b, from left to right, and returns -1, 0 or +1 as cmp.Compare does. The
// numbers may have any number of digits.
func compareNumbers(a, b string) int {
	return slices.CompareFunc(number.FindAllString(a, -1), number.FindAllString(b, -1), func(m, n string) int {
		m, n = strings.TrimLeft(m, "0"), strings.TrimLeft(n, "0")
		return cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
	})
}

// MinorBehind reports whether both arguments are Kubernetes versions, and the first has a lower minor version than target.
func MinorBehind(at, target string) bool {
	a, aErr := version.ParseGeneric(at)
	b, bErr := version.ParseGeneric(target)
	return aErr == nil && bErr == nil && IsKubernetes(at) && IsKubernetes(target) && a.Minor() < b.Minor()
}

// OtherMinor reports whether a and b are both Kubernetes versions, and their minor versions differ.
func OtherMinor(a, b string) bool { return MinorBehind(a, b) || MinorBehind(b, a) }

// ChangesMinor reports whether installing a release is known to change a node's minor version of Kubernetes.
func ChangesMinor(running Installed, target Release) bool {
	return OtherMinor(running.KubernetesFor(target), target.KubernetesVersion())
}

// CheckStep returns an error if moving the node to the target is a downgrade or skips a minor version, unless the spec allows that.
func CheckStep(spec v1alpha1.OSUpgradeSpec, node string, running Installed, target Release) error {
	step := fmt.Sprintf("node %s runs %s, so moving to %s", node, running.Version, target.Version)
	if target.Kubernetes != "" && !olderName(running, target) {
		step = fmt.Sprintf("node %s runs Kubernetes %s, so moving to %s (Kubernetes %s)", node, running.Kubelet, target.Version, target.Kubernetes)
	}
	switch {
	case IsDowngrade(running, target) && !spec.AllowDowngrade:
		return errors.New(step + " is a downgrade: set allowDowngrade (--allow-downgrade) to allow the downgrade")
	case SkipsMinor(running, target) && !spec.AllowSkew:
		return errors.New(step + " skips a minor version: change one minor version at a time, or set allowSkew (--allow-skew)")
	}
	return nil
}
