package catalog

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var (
	hex   = strings.Repeat("ab", 32)
	item  = `{version: v1.35.3, url: "https://host/a.zst", checksum: "sha256:` + hex + `"}`
	clean = "stable: v1.35.3\nimages:\n  - " + item + "\n"
)

func TestEverySpellingGivesTheSameImage(t *testing.T) {
	want := v1alpha1.Image{Version: "v1.35.3", URL: "https://host/a.zst", Checksum: "sha256:" + hex}
	for name, catalog := range map[string]string{
		"clean":             clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"UTF-16":            "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"no-break spaces":   strings.ReplaceAll(clean, ": ", ":\u00a0"),
		"no v":              strings.ReplaceAll(clean, "v1.", "1."),
		"upper case":        strings.NewReplacer(hex, strings.ToUpper(hex), "sha256", "SHA256", "https", "HTTPS").Replace(clean),
		"JSON":              "{\n\t\"stable\": \"v1.35.3\", \"images\": [{\"version\": \"v1.35.3\", \"url\": \"https:\\/\\/host\\/a.zst\", \"checksum\": \"sha256:" + hex + "\"}]}",
		"unknown keys":      "notes: [a]\n" + strings.Replace(clean, "{", "{size: 3, ", 1),
		"other bad entries": clean + "  - {version: v1.2.3, url: [3]}\n  - nonsense\n  - {version: 1.2}\n",
		"merged":            "base: &b " + item + "\nstable: 1.35.3\nimages: [{<<: *b}]",
		"document markers":  "---\n" + clean + "---\n",
	} {
		for _, version := range []string{Stable, "1.35.3"} {
			if got, err := Resolve(catalog, version); err != nil || len(got.Images) != 1 || !reflect.DeepEqual(got.For(nil), want) {
				t.Errorf("%s, %s: got %v, %v", name, version, got, err)
			}
		}
	}
}

func TestAVersionMayBeANameWithAnImageForEachArchitecture(t *testing.T) {
	entry := func(arch, url string) string {
		return fmt.Sprintf("- {version: 2026.10, kubernetes: 1.34.3, arch: %s, url: 'file:///%s', checksum: 'sha256:%s'}\n", arch, url, hex)
	}
	got, err := Resolve("stable: 2026.10\nimages:\n"+entry("AArch64", "a")+entry("x86_64", "x")+entry("riscv64", "r"), Stable)
	if summary := fmt.Sprint(got.Version, " ", got.Kubernetes, got.Images["arm64"].URL, got.Images["amd64"].URL, len(got.Images), err); summary != "2026.10 v1.34.3file:///afile:///x3 <nil>" {
		t.Error(summary)
	}
}

func TestABadCatalogIsRefusedByName(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for want, catalog := range map[string]string{
		"empty":                                    " \n",
		"not YAML":                                 "images: [",
		"not tabs":                                 strings.Replace(clean, "  ", "\t", 1),
		"remove the ```":                           "```yaml\n" + clean + "```",
		"not a mapping":                            "<html>",
		"no list of images":                        "stable: v1.35.3",
		`has no "stable" channel`:                  "images: []",
		"it lists the versions [v1.35.3]":          strings.Replace(clean, "v1.35.3", "v1.36.0", 1),
		"listed twice, on lines 3 and 4":           clean + "  - " + strings.Replace(item, "v1", "1", 1),
		"entry v1.35.3 on line 3: the checks":      strings.Replace(clean, hex, "abc", 1),
		"entry v1.35.3 on line 3: the url":         strings.Replace(clean, "https://", "ftp://user:secret@", 1),
		`line 4: mapping key "stable" already`:     clean + "stable: v1.0.0",
		`mapping key "url" already`:                strings.Replace(clean, "{", "{url: x, ", 1),
		"more than 256 keys":                       clean + strings.Repeat("key: 1\n", 100_000),
		"not UTF-8":                                strings.Replace(clean, "a.zst", "\xe9.zst", 1),
		"second document":                          clean + "---\n" + clean,
		"aliases expand":                           bomb + clean,
		"expand to more":                           "a: &a {<<: *a}\nimages: [*a]",
		"give each entry a different arch":         strings.Replace(clean, "{", "{arch: arm64, ", 1) + "  - " + strings.Replace(item, "{", "{arch: aarch64, ", 1),
		"the arch \"arm 64\"":                      strings.Replace(clean, "{", "{arch: arm 64, ", 1),
		"the kubernetes field is invalid: \"new\"": strings.Replace(clean, "{", "{kubernetes: new, ", 1),
		"the kubernetes field differs":             clean + "  - " + strings.Replace(item, "{", "{arch: amd64, kubernetes: 1.35.3, ", 1),
		`the entry needs a "kubernetes" field`:     strings.ReplaceAll(clean, "v1.35.3", "spring"),
		"limit of 1 MiB":                           clean + strings.Repeat("#", MaxBytes),
	} {
		if _, err := Resolve(catalog, Stable); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	f.Add(clean)
	f.Add("# a comment alone")
	f.Add("a: &a " + item + "\nstable: &s 1.35.3\nimages: [{<<: [*a], version: *s}]")
	f.Fuzz(func(t *testing.T, catalog string) {
		release, err := Resolve(catalog, Stable)
		for _, image := range release.Images {
			if err == nil && (!checksumPattern.MatchString(image.Checksum) || !namePattern.MatchString(image.Version) || !regexp.MustCompile(`^(https?|file)://.+`).MatchString(image.URL)) {
				t.Errorf("the API server would refuse %+v", image)
			}
		}
	})
}
