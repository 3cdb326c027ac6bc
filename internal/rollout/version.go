package rollout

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

// SameVersion compares two versions whole, but for a leading "v".
func SameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

// kubernetes returns the version that the rules of Kubernetes go by: the OS's own, unless that is only a name.
func (r Running) kubernetes(target Release) string {
	if target.Kubernetes != "" || !IsKubernetes(r.Version) {
		r.Version, r.FromKubelet = r.Kubelet, true
	}
	return r.comparedWith(target.kubernetes())
}

func (r Release) kubernetes() string { return cmp.Or(r.Kubernetes, r.Version) }

// IsKubernetes tells a version of Kubernetes from a name such as 2026.12.1.
func IsKubernetes(v string) bool { return strings.HasPrefix(strings.TrimPrefix(v, "v"), "1.") }

// checkStep fails unless the spec allows a node to go from what it runs to the target.
func checkStep(spec v1alpha1.OSUpgradeSpec, node string, running Running, target Release) error {
	from, fromErr := version.ParseSemantic(running.kubernetes(target))
	to, toErr := version.ParseSemantic(target.kubernetes())
	step := fmt.Sprintf("node %s runs %s, so %s", node, running.Version, target.Version)
	if target.Kubernetes != "" {
		step = fmt.Sprintf("node %s runs Kubernetes %s, so %s with %s", node, running.Kubelet, target.Version, target.Kubernetes)
	}
	switch {
	case fromErr != nil || toErr != nil:
	case older(to, from) && !spec.AllowDowngrade:
		return errors.New(step + " is a downgrade: set allowDowngrade (--allow-downgrade) if you mean it")
	case (to.Major() != from.Major() || to.Minor() > from.Minor()+1 || to.Minor()+1 < from.Minor()) && !spec.AllowSkew:
		return errors.New(step + " skips a minor version: go one at a time, or set allowSkew (--allow-skew)")
	}
	return nil
}

var number = regexp.MustCompile(`[0-9]+`)

// older also orders build suffixes, which semantic versioning does not: none comes first, and two of
// one pattern go by their numbers, as +k3s9 before +k3s10. Others, such as commit hashes, have no order.
func older(a, b *version.Version) bool {
	x, y := a.BuildMetadata(), b.BuildMetadata()
	switch {
	case !a.EqualTo(b):
		return a.LessThan(b)
	case number.ReplaceAllString(x, "0") != number.ReplaceAllString(y, "0"):
		return x == ""
	}
	return slices.CompareFunc(number.FindAllString(x, -1), number.FindAllString(y, -1), func(m, n string) int {
		m, n = strings.TrimLeft(m, "0"), strings.TrimLeft(n, "0")
		return cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n))
	}) < 0
}

// minorBehind reports whether a version is known to be at least a minor version before the target.
func minorBehind(at, target string) bool {
	a, aErr := version.ParseGeneric(at)
	b, bErr := version.ParseGeneric(target)
	return aErr == nil && bErr == nil && IsKubernetes(at) && IsKubernetes(target) && a.Minor() < b.Minor()
}

// OtherMinor reports whether two versions are known to be of different minor versions of Kubernetes.
func OtherMinor(a, b string) bool { return minorBehind(a, b) || minorBehind(b, a) }

// ChangesMinor reports whether a node would get another minor version of Kubernetes from a release.
func ChangesMinor(running Running, target Release) bool {
	return OtherMinor(running.kubernetes(target), target.kubernetes())
}
