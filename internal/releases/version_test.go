package releases

import (
	"fmt"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestWhatAStepBetweenTwoVersionsIs(t *testing.T) {
	hook := func(version string) Installed { return Installed{Version: version} }
	kubelet := func(version string) Installed {
		return Installed{Version: version, Kubelet: version, FromKubelet: true}
	}
	for _, test := range []struct {
		from     Installed
		to, want string
	}{
		{hook("1.34.4"), "v1.34.4", "none"},
		{hook("v1.34.4+sec1"), "v1.34.4", "downgrade"},
		{hook("v1.34.4"), "v1.34.4+sec1", "upgrade"},
		{hook("v1.34.4+k3s2"), "v1.34.4+k3s1", "downgrade"},
		{hook("v1.34.4+k3s9"), "v1.34.4+k3s10", "upgrade"},
		{hook("v1.34.4+k3s10"), "v1.34.4+k3s9", "downgrade"},
		{hook("v1.34.4+k3s9"), "v1.34.5+k3s1", "upgrade"},
		{hook("v1.34.4+k0s.1"), "v1.34.4+k0s.0", "downgrade"},
		{hook("v1.34.4+20261226000000000000001"), "v1.34.4+20261226000000000000000", "downgrade"},
		{hook("v1.34.4+f3c9a1e"), "v1.34.4+0b77de2", "upgrade"},
		{hook("v1.34.4"), "v1.34.4-rc.1", "downgrade"},
		{hook("v1.34.4-rc9+k3s1"), "v1.34.4-rc10+k3s1", "upgrade"},
		{hook("v1.34.4-rc10+k3s1"), "v1.34.4-rc9+k3s1", "downgrade"},
		{hook("v1.34.3+k3s1"), "v1.34.3-rc1+k3s2", "upgrade"},
		{hook("v1.34.3-rc1+k3s2"), "v1.34.3+k3s1", "downgrade"},
		{hook("v1.34.3-rc1+k3s2"), "v1.34.3+k3s2", "upgrade"},
		{hook("v1.34.3+rke2r2"), "v1.34.3-rc3+rke2r2", "downgrade"},
		{hook("v1.34.4"), "v1.36.0", "skips a minor"},
		{hook("bookworm"), "v1.34.4", "upgrade"},
		{kubelet("v1.34.4+k3s1"), "v1.34.4", "upgrade"},
		{kubelet("v1.34.4+k3s1"), "v1.34.4+k3s2", "upgrade"},
		{kubelet("v1.34.4+k3s2"), "v1.34.4+k3s1", "downgrade"},
		{Installed{Version: "v1.34.4", FromKubelet: true}, "v1.34.4", "upgrade"},
	} {
		got := "upgrade"
		if err := CheckStep(v1alpha1.OSUpgradeSpec{}, "n", test.from, Release{Version: test.to}); err != nil {
			got = fmt.Sprint(err)
		} else if !test.from.Unknown() && SameVersion(test.from.Version, test.to) {
			got = "none"
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("from %+v to %s: got %s, want %s", test.from, test.to, got, test.want)
		}
	}
}

func TestNamesOfOnePatternAreOrderedByTheirNumbers(t *testing.T) {
	for _, test := range []struct {
		from, to  string
		downgrade bool
	}{
		{"2026.12.1", "2026.06.1", true},
		{"2026.06.1", "2026.12.1", false},
		{"2026.12.1", "2026.12", true},
		{"edge-r10", "edge-r9", true},
		{"1.4.0", "1.3.9", true},
		{"1.4.0", "1.10.0", false},
		{"v1.34.3", "1.0.0", false},
		{"bookworm", "2026.06.1", false},
	} {
		err := CheckStep(v1alpha1.OSUpgradeSpec{}, "n", Installed{Version: test.from, Kubelet: "v1.34.3"}, Release{Version: test.to, Kubernetes: "v1.34.3"})
		if (err != nil) != test.downgrade {
			t.Errorf("from %s to %s: got %v, want a refusal: %t", test.from, test.to, err, test.downgrade)
		}
	}
}

func TestARollbackDoesNotTakeANameForAVersionOfKubernetes(t *testing.T) {
	for _, test := range [][3]string{{"1.4.0", "1.3.0", ""}, {"v1.34.3", "v1.33.9", "v1.33.9"}} {
		if got := (Installed{Version: test[0], Kubelet: "v1.34.3"}).KubernetesIn(test[1]); got != test[2] {
			t.Errorf("back from %s to %s: got Kubernetes %q, want %q", test[0], test[1], got, test[2])
		}
	}
}
