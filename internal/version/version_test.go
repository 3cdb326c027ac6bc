package version

import (
	"testing"

	"github.com/distribution/reference"
)

func TestEveryVersionMakesAValidTag(t *testing.T) {
	defer func() { stamp = "" }()
	for _, stamp = range []string{"", "v1.2.3", "v0.0.0-20261225073052-2fdf18d655f5+dirty"} {
		if _, err := reference.Parse("image:" + Tag()); err != nil {
			t.Errorf("%q: %v", stamp, err)
		}
	}
}

func TestOlderIsFalseWhenItCannotTell(t *testing.T) {
	for versions, want := range map[[2]string]bool{
		{"v1.9.0", "v1.10.0"}: true, {"v1.0.0-rc.1", "v1.0.0"}: true,
		{"v1.0.0", "v1.0.0"}: false, {unknown, "v1.0.0"}: false, {"v1.0.0", ""}: false,
	} {
		if got := Older(versions[0], versions[1]); got != want {
			t.Errorf("Older(%q, %q): got %t, want %t", versions[0], versions[1], got, want)
		}
	}
}
