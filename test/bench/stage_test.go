//go:build bench

package bench

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// BenchmarkStage measures how long it takes to download a whole image into an empty slot.
func BenchmarkStage(b *testing.B) {
	image, s := filepath.Join(os.Getenv("IMAGES"), "base.img"), newShelf(b, func(files http.Handler) http.Handler { return files })
	s.add(b, "chunked", image)
	checksum, url := strings.Fields(sh(b, s.dir, "zstd -q -o plain.zst "+image+"; sha256sum plain.zst"))[0], "http://"+s.address+"/plain.zst"
	c := Borrow(b)
	Install(b, c.Client, component.Controller)
	m := newMachine(b, c, "stage", "", "1G")
	empty := func(int) { sh(b, m.root, "rm -f var/lib/monok8s/agent/* b; truncate -s 1G b; sync") }

	medians := race(b, 3, empty,
		contender{"plain", func() {
			m.stage(v1alpha1.Image{Version: NewVersion, URL: url, Checksum: "sha256:" + checksum}, func() {})
		}},
		contender{"chunked", func() { m.stage(s.image(b, "chunked", &Link{Address: s.address}), func() {}) }},
		contender{"pipeline", func() {
			Contains(b, sh(b, m.root, "curl -sS "+url+" | tee >(sha256sum >sum) | zstd -d | dd of=b bs=1M conv=fsync,notrunc status=none; sha256sum b; cat sum"), checksum)
		}},
	)
	b.ReportMetric(medians["plain"]/medians["pipeline"], "plain/pipeline")
	b.ReportMetric(medians["chunked"]/medians["pipeline"], "chunked/pipeline")
	b.ReportMetric(memory(b, m.agent, "VmHWM"), "peak-MiB")
}
