package plugin

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func want(t *testing.T, code int, args ...string) string {
	t.Helper()
	got, output := run(t, "kubectl-monok8s", args...)
	Equal(t, "the exit code after "+output, got, code)
	return output
}

func TestCatalogAddWritesBothFilesOrNeither(t *testing.T) {
	dir, image := t.TempDir(), Noise(1, 600)
	catalog, output := filepath.Join(dir, "catalog.yaml"), filepath.Join(dir, "os.zst")
	add := func(code int, image string, flags ...string) string {
		return want(t, code, append([]string{"catalog", "add", catalog, image, "--version=1.35.3", "--url=https://os.example/os.zst", "--output", output}, flags...)...)
	}
	files := func() string {
		var all string
		for _, entry := range Must(os.ReadDir(dir))(t) {
			all += fmt.Sprintln(entry.Name(), Checksum(Must(os.ReadFile(filepath.Join(dir, entry.Name())))(t)))
		}
		return all
	}
	raw := File(t, string(image))
	Contains(t, add(0, raw, "--stable"), "os.zst written", "listed in")
	Contains(t, string(Must(os.ReadFile(catalog))(t)), "stable: v1.35.3", Checksum(Must(os.ReadFile(output))(t)), "index: sha256:")
	Contains(t, want(t, 0, "upgrade", "start", "stable", "--catalog", catalog, "--dry-run", "-o", "yaml",
		"--limit-rate=1.5M", "--no-peers", "--skip-gate", "--on-gate-failure=halt", "--drain-pod-selector=app=web"),
		"limitRate: 1500000", "noPeers: true", "skip: true", "onFailure: Halt", "app: web")

	packed := Checksum(Must(os.ReadFile(output))(t))
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	Must(writer.Write(image))(t)
	Check(t, writer.Close())
	Contains(t, add(0, File(t, zipped.String())), "replaced in")
	before := files()
	Contains(t, before, packed)
	for reason, args := range map[string][]string{
		"is corrupt": {File(t, zipped.String()[:zipped.Len()/2])}, "a qcow2 disk": {File(t, "QFI\xfb...")}, "is empty": {File(t, "")},
		"no such file": {raw + "x"}, "is a directory": {dir}, "would replace": {raw, "--output", catalog}, "needs --kubernetes": {raw, "--version=winter"},
		"the url is not": {raw, "--url=ftp://x"}, "cannot write": {raw, "--output", output + "/x/y"}, "--url is empty": {raw, "--url="},
		"has the same url": {raw, "--arch=arm64"}, "would overwrite the file of entry v1.35.3": {raw, "--arch=arm64", "--url=https://os.example/other"},
	} {
		Contains(t, add(2, args[0], args[1:]...), reason)
	}
	Equal(t, "the files", files(), before)
}

func TestARateIsAQuantity(t *testing.T) {
	for rate, bytes := range map[string]int64{"500k": 500_000, "500K": 500_000, "1Mi": 1 << 20, "1000": 1000, "0": 0} {
		Equal(t, rate, Must(parseRate(rate))(t), bytes)
	}
	for _, rate := range []string{"", "500", "2m", "-1k", "1kbit", "1e999999999", strings.Repeat("9", 99)} {
		_, err := parseRate(rate)
		Contains(t, fmt.Sprint(err), "such as 500k")
	}
}

func TestPromoteAndWithdrawRaiseTheSerial(t *testing.T) {
	path := File(t, "# ours\r\n"+Catalog("file:///image", nil))
	start := func(code int, version string) string {
		return want(t, code, "upgrade", "start", version, "--catalog", path, "--dry-run", "-o", "yaml")
	}
	want(t, 0, "catalog", "promote", path, NewVersion, "--channel=beta")
	Contains(t, start(0, "beta"), "version: "+NewVersion)
	Contains(t, want(t, 2, "catalog", "promote", path, "v1.99.0"), "no image for v1.99.0")
	Contains(t, want(t, 0, "catalog", "withdraw", path, NewVersion), "stable still points at", "beta still points at")
	Contains(t, start(2, "stable"), "marks this version as withdrawn")
	Contains(t, want(t, 2, "catalog", "promote", path, NewVersion), "marks this version as withdrawn")
	Contains(t, want(t, 2, "catalog", "withdraw", path+".missing", NewVersion), "no such file")
	Contains(t, string(Must(os.ReadFile(path))(t)), "# ours", "serial: 2")
}

func TestCatalogAddWritesAPatchFromEachOldImage(t *testing.T) {
	dir, old := t.TempDir(), Noise(1, 600)
	catalog := filepath.Join(dir, "catalog.yaml")
	add := func(code int, version string, image []byte, flags ...string) string {
		return want(t, code, append([]string{"catalog", "add", catalog, File(t, string(image)), "--version", version, "--url=https://os.example/" + version, "--output", filepath.Join(dir, version)}, flags...)...)
	}
	patches := func() int { return len(Must(filepath.Glob(filepath.Join(dir, "v1.35.3.*.patch")))(t)) }
	add(0, "v1.35.2", old)
	packed, raw, unlisted := filepath.Join(dir, "v1.35.2"), File(t, string(old)), File(t, string(Noise(2, 100)))
	for reason, from := range map[string][]string{"no such file": {raw + "x"}, "not a regular file": {dir}, "given twice": {raw, raw}, "a qcow2 disk": {raw, File(t, "QFI\xfb...")}} {
		Contains(t, add(2, "v1.35.3", Relinked(old), "--from="+from[0], "--from="+from[len(from)-1]), reason)
	}
	Equal(t, "files after the refusals", len(Must(os.ReadDir(dir))(t)), 2)

	output := add(0, "v1.35.3", Relinked(old), "--from", packed, "--from", raw, "--from", unlisted)
	Equal(t, "patches that are known to be from v1.35.2", strings.Count(output, "from v1.35.2\n"), 2)
	Contains(t, output, "the catalog does not list "+unlisted)
	Equal(t, "patches", patches(), 3)
	Contains(t, want(t, 0, "upgrade", "start", "v1.35.3", "--catalog", catalog, "--dry-run", "-o", "yaml"), "suffix", "v1.35.2")
	add(0, "v1.35.3", Noise(3, 100))
	Contains(t, string(Must(os.ReadFile(catalog))(t)), "!patches")
}

func TestCatalogAddTakesAProgram(t *testing.T) {
	dir := t.TempDir()
	catalog, output := filepath.Join(dir, "catalog.yaml"), "--output="+filepath.Join(dir, "k3s.zst")
	program := func(machine byte, content []byte) string {
		return File(t, "\x7fELF\x02\x01\x01"+string(make([]byte, 11))+string([]byte{machine, 0})+string(content))
	}
	add := func(code int, file, version string, flags ...string) string {
		return want(t, code, append([]string{"catalog", "add", catalog, file, "--version", version, "--url=https://k3s.example/" + version}, flags...)...)
	}
	const amd64, arm64, unknown = 62, 183, 2
	old, next := program(arm64, Noise(1, 600)), program(arm64, Relinked(Noise(1, 600)))
	Contains(t, add(0, old, "v1.35.2+k3s1"), "v1.35.2+k3s1 for arm64 listed", "!written")
	before := string(Must(os.ReadFile(catalog))(t))
	Contains(t, before, "serial: 1", "arch: arm64", Checksum(Must(os.ReadFile(old))(t)), "!index")

	for reason, args := range map[string][]string{
		"is for arm64, but --arch says amd64": {next, "--arch=x86_64"}, "pass --arch": {program(unknown, nil)}, "--from needs --output": {next, "--from", old},
		"always packed": {File(t, string(Noise(1, 8)))}, "the old program is for amd64": {next, output, "--from", program(amd64, nil)},
		"lists no container image": {next, "--pull", File(t, "# none\n")}, "is not a container image": {next, "--pull", File(t, "<html>Not Found</html>")},
		"the limit is 128": {next, "--pull", File(t, strings.Repeat("quay.io/a/b:1\n", 129))},
	} {
		Contains(t, add(2, args[0], "v1.35.3+k3s1", args[1:]...), reason)
	}
	Equal(t, "the catalog after the refusals", string(Must(os.ReadFile(catalog))(t)), before)

	images := File(t, "\ufeffdocker.io/rancher/klipper-lb:v0.4.13\r\n\r\n quay.io/a/b:1 # ours\r\n")
	Contains(t, add(0, next, "v1.35.3+k3s1", output, "--from", old, "--pull", images), "a patch from v1.35.2+k3s1")
	Contains(t, want(t, 0, "upgrade", "start", "v1.35.3+k3s1", "--catalog", catalog, "--dry-run", "-o", "json"), `- docker.io/rancher/klipper-lb:v0.4.13\n      - quay.io/a/b:1\n`)
}
