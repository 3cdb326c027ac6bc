package releases

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Resolved returns the release that the controller has resolved an upgrade's version to. The second result is false if it has not done so
// yet, or if spec.release was copied from another upgrade.
func Resolved(u *v1alpha1.OSUpgrade) (_ Release, found bool) {
	stored := u.Spec.Release
	if stored == nil || stored.UpgradeUID != u.UID {
		return Release{}, false
	}
	r := Release{Version: stored.Version, Kubernetes: stored.Kubernetes, Images: make(map[string]v1alpha1.Image, len(stored.Images))}
	for _, image := range stored.Images {
		r.Images[image.Architecture] = image.Image
	}
	return r, true
}

// Stored returns the release in the form of an upgrade's spec.release. It returns nil for the zero Release.
func (r Release) Stored(upgrade types.UID) *v1alpha1.ResolvedRelease {
	if r.Version == "" {
		return nil
	}
	stored := &v1alpha1.ResolvedRelease{UpgradeUID: upgrade, Version: r.Version, Kubernetes: r.Kubernetes}
	for _, arch := range slices.Sorted(maps.Keys(r.Images)) {
		stored.Images = append(stored.Images, v1alpha1.ResolvedImage{Architecture: arch, Image: r.Images[arch]})
	}
	return stored
}

// Describe writes the release's version and checksums into a status. It leaves out the URLs, which may hold passwords.
func (r Release) Describe(status *v1alpha1.OSUpgradeStatus) {
	status.Version, status.Kubernetes, status.Checksum, status.Checksums, status.Indexes = r.Version, r.Kubernetes, "", nil, nil
	for arch, image := range r.Images {
		if arch == AnyArchitecture {
			status.Checksum = image.Checksum
		} else {
			status.Checksums = with(status.Checksums, arch, image.Checksum)
		}
		if image.Index != "" {
			status.Indexes = with(status.Indexes, image.Checksum, image.Index)
		}
	}
}

// IsDescribedBy reports whether a status describes the same bytes as the release. The indexes count too, because a packed image is verified
// by its index alone.
func (r Release) IsDescribedBy(status v1alpha1.OSUpgradeStatus) bool {
	var own v1alpha1.OSUpgradeStatus
	r.Describe(&own)
	return maps.Equal(ChecksumsIn(own), ChecksumsIn(status)) && maps.Equal(own.Indexes, status.Indexes)
}

// with sets a key in m and returns the map. It creates the map if m is nil, so a status field that has no entries can stay nil. This
// matters when statuses are compared, because an empty map is read back from the API server as nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// Checksums maps each architecture to the checksum of its image.
type Checksums map[string]string

// Checksums returns the checksums of the release's images.
func (r Release) Checksums() Checksums {
	sums := Checksums{}
	for arch, image := range r.Images {
		sums[arch] = image.Checksum
	}
	return sums
}

// ChecksumsIn returns the checksums that Describe has written into a status.
func ChecksumsIn(status v1alpha1.OSUpgradeStatus) Checksums {
	sums := Checksums{}
	maps.Copy(sums, status.Checksums)
	if status.Checksum != "" {
		sums[AnyArchitecture] = status.Checksum
	}
	return sums
}

// ID returns a hash that tells a rebuilt release from the original. It is "" if there are no checksums.
func (c Checksums) ID() string {
	if len(c) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, arch := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintln(hash, arch, c[arch])
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
