package catalog

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"aead.dev/minisign"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestAddKeepsWhatIsThere(t *testing.T) {
	e := Entry{Version: "1.35.3", Arch: "aarch64", URL: "https://os.example/a?b&c", Checksum: Checksum(nil), Index: Checksum([]byte{1})}
	for before, parts := range map[string][]string{
		"":             {"stable: v1.35.3\nimages:\n  - version: v1.35.3\n    arch: arm64\n"},
		"# ours\n":     {"# ours\n"},
		"images:\n":    {"images:\n  - "},
		"images: []\n": {"images:\n  - "},
		`{"images": [{"version": 2026.10, "notes": "\ud83d\ude00 a\\/b` + "\u00a0" + `", "b": 1e3, "a": null}]}`: {`"version": 2026.10,`, `"notes": "😀 a\\/b` + "\u00a0", "\"b\": 1e3,\n      \"a\": null"},
		"{images: [{version: 2026.10}]} # flow style":                                                            {"version: 2026.10}", "# flow style"},
		`{"images": [{}]}`: {`"url": "https://os.example/a?b&c"`, "{}"},
		"# head\n\nstable: v1.0.0 # why\nimages:\n# old\n- {version: v1.0.0, mine: 1}\n\n# foot\n": {"# head\n", "v1.35.3 # why", "# old", "mine: 1", "# foot"},
		"images:\n- version: v1.35.3\n  arch: arm64\n  url: file:///old # here\n  notes: kept\n":   {"# here", "notes: kept", "!file:///old"},
	} {
		after, replaced, err := Add(before, e, true, "")
		Check(t, err)
		Contains(t, after, parts...)
		Equal(t, "replaced", replaced, strings.Contains(before, "notes: kept"))
		Equal(t, "the index", Must(Resolve(after, Stable))(t).Images["arm64"].Index, e.Index)
		again, _, err := Add(after, e, true, "")
		Check(t, err)
		Equal(t, "the same entry again", again, strings.NewReplacer("serial: 1", "serial: 2", `"serial": 1`, `"serial": 2`).Replace(after))
	}

	for before, want := range map[string]string{
		"stable: &v v1.0.0\nimages: [{version: *v}]": "has a YAML anchor", "kind: Pod": "not a catalog", "images: 3": "not a list", "images: [": "not YAML", "# caf\ufffd\nimages: []": "not UTF-8",
		"images: [{version: v1.35.3, arch: amd64, url: 'https://os.example/a?b&c'}]":                                      "entry v1.35.3 amd64 on line 1 has the same url",
		`{"images": ` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "}":                                       "nested more than 64 levels deep",
		"images:\n- {version: v1.35.3, arch: amd64, kubernetes: v1.34.0, url: 'file:///a', checksum: " + e.Checksum + "}": "kubernetes field differs",
	} {
		_, _, err := Add(before, e, true, "")
		Contains(t, fmt.Sprint(err), want)
	}
}

// The keys and the signature in testdata were made with the real minisign program.
func TestOnlyTheSignedBytesPass(t *testing.T) {
	file := func(name string) string { return string(Must(os.ReadFile("testdata/" + name))(t)) }
	content, signature, key := file("signed.yaml"), file("signed.yaml.minisig"), Must(ParseKey(file("minisign.pub")))(t)
	read := func(key, content, signature string) string {
		_, err := Read([]string{key}, func(suffix string) ([]byte, error) {
			return []byte(map[string]string{"": content, ".minisig": signature}[suffix]), nil
		})
		return fmt.Sprint(err)
	}
	Equal(t, "as signed", read(key, content, signature), "<nil>")
	Equal(t, "a signature saved on Windows", read(key, content, "\ufeff"+strings.ReplaceAll(signature, "\n", "\r\n")), "<nil>")
	Equal(t, "a pasted signature", read(key, content, strings.Replace(signature, "\n", "  \r", 2)), "<nil>")
	Contains(t, read(key, content+" ", signature), "does not match")
	Contains(t, read(key, content, strings.Replace(signature, "timestamp", "timestanp", 1)), "does not match")
	Contains(t, read(key, content, "<html>"), "not a minisign signature")
	Contains(t, read(Must(ParseKey(file("other.pub")))(t), content, signature), "was signed with key")
	_, err := ParseKey(signature)
	Contains(t, fmt.Sprint(err), "not a minisign public key")
}

func TestASignatureWhoseCommentIsNotUTF8Passes(t *testing.T) {
	public, private, err := minisign.GenerateKey(nil)
	Check(t, err)
	content := []byte(Catalog("file:///image", nil))
	signature := minisign.SignWithComments(private, content, "file:caf\xe9.yaml", "caf\xe9")
	_, err = Read([]string{public.String()}, func(suffix string) ([]byte, error) {
		return map[string][]byte{"": content, SignatureSuffix: signature}[suffix], nil
	})
	Check(t, err)
}

func TestACatalogThatIsServedWithGzipIsRead(t *testing.T) {
	content := Catalog("file:///image", nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		fmt.Fprint(packer, content)
		_ = packer.Close()
	}))
	defer server.Close()
	Equal(t, "the catalog", Must(Fetch(t.Context(), server.URL, "", nil))(t), content)
}

func TestAChannelMayBeNamedAfterAMinorVersionAndStableMayBeListedWithIt(t *testing.T) {
	content := strings.Replace(Catalog("file:///image", nil), "stable: "+NewVersion, "channels: {stable: "+NewVersion+"}", 1)
	Contains(t, content, "channels")
	content = Must(Promote(content, NewVersion, "v1.34"))(t)
	for _, channel := range []string{Stable, "v1.34"} {
		Equal(t, channel, Must(Resolve(content, channel))(t).Version, NewVersion)
	}
	_, err := Promote(content, NewVersion, "v1.99.0")
	Contains(t, fmt.Sprint(err), "the name of a version")
}
