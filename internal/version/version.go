// Package version reports which build of the program is running.
package version

import (
	"runtime/debug"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

// unknown is the version of a build that got no version from the linker flags or from Go's build information.
const unknown = "v0.0.0-dev"

// stamp is the version that the linker sets in release builds.
var stamp string

// String returns the program's semantic version, which starts with "v".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return unknown
}

// Tag returns the version as a container image tag. A tag cannot hold a "+", so each "+" is replaced with "-".
func Tag() string {
	return strings.ReplaceAll(String(), "+", "-")
}

// Older reports whether version a is older than version b. It returns false if either is not a semantic version, or is "v0.0.0-dev", which
// marks a build of unknown version.
func Older(a, b string) bool {
	if a == unknown || b == unknown {
		return false
	}
	va, errA := utilversion.ParseSemantic(a)
	vb, errB := utilversion.ParseSemantic(b)
	return errA == nil && errB == nil && va.LessThan(vb)
}
