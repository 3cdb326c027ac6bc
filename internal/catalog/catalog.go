// Package catalog fetches, verifies, parses and edits catalogs, which are lists of OS images. It also finds the images for a version or a
// channel.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// MaxBytes is the maximum size of a catalog.
const MaxBytes = 1 << 20

// Stable is the name of the channel that the catalog's top-level key "stable" defines.
const Stable = "stable"

// These limits must match those in the CRDs' schema.
const (
	maxURLBytes     = 4096
	maxVersionBytes = 64
)

// document is the top level of a catalog. Images holds raw YAML nodes, which are decoded one by one, so that an invalid entry does not make
// the catalog's other versions unusable.
type document struct {
	Stable   string
	Channels map[string]string
	Serial   yaml.Node
	Images   []yaml.Node
}

// Entry is one item in a catalog's list of images.
type Entry struct {
	Version, Kubernetes, Arch, URL, Checksum, Index string
	Withdrawn, Recalled                             bool
	Patches                                         []v1alpha1.Patch
	Pull                                            []string
}

// ErrWithdrawn is the error for a version that the catalog has withdrawn.
var ErrWithdrawn = errors.New("the catalog marks this version as withdrawn")

// Parsed is a catalog that Parse has decoded.
type Parsed struct {
	// Serial is the catalog's serial number, which every edit increments. It is 0 if the catalog has none.
	Serial int64

	doc     document
	entries []listedEntry
	// resolved maps each version that has been resolved to its release, because a policy asks in every decision.
	resolved sync.Map
}

// listedEntry is an entry together with its YAML node and any error from decoding it. If a YAML value has the wrong type, its field in Entry
// stays empty, and the other fields are still set.
type listedEntry struct {
	Entry

	node *yaml.Node
	err  error
	// spelled is the entry's version in canonical form (see Spell), or "" if the version is not valid.
	spelled string
}

var (
	namePattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._+-]{0,63}$`)
	archPattern = regexp.MustCompile(`^[a-z0-9]{0,32}$`)
	// archNames maps the architecture names of uname to those of Kubernetes.
	archNames = map[string]string{"aarch64": "arm64", "x86_64": "amd64"}
)

// Parse reads a catalog's text.
func Parse(content string) (*Parsed, error) {
	content, err := text.Read(strings.NewReader(content), MaxBytes)
	if err != nil {
		return nil, err
	}
	c := &Parsed{}
	if c.doc, err = parse(content); err != nil {
		return nil, err
	}
	for i := range c.doc.Images {
		e := listedEntry{node: &c.doc.Images[i]}
		e.err = e.node.Decode(&e.Entry)
		e.spelled, _ = e.version()
		c.entries = append(c.entries, e)
	}
	c.Serial, err = serialOf(&c.doc.Serial)
	return c, err
}

func serialOf(node *yaml.Node) (int64, error) {
	if node.IsZero() || node.Tag == "!!null" {
		return 0, nil
	}
	serial, err := strconv.ParseUint(node.Value, 10, 62)
	if err != nil {
		return 0, fmt.Errorf(`the value of "serial" on line %d is not a whole number`, node.Line)
	}
	return int64(serial), nil
}

// Resolve parses a catalog, and returns its images for a version or a channel.
func Resolve(content, want string) (releases.Release, error) {
	c, err := Parse(content)
	if err != nil {
		return releases.Release{}, err
	}
	return c.Resolve(want)
}

// IsChannel reports whether the name refers to a channel rather than a version.
func (c *Parsed) IsChannel(name string) bool { return name == Stable || c.doc.Channels[name] != "" }

// IsRecalled reports whether the catalog asks for nodes to be taken off a version.
func (c *Parsed) IsRecalled(version string) bool {
	return slices.ContainsFunc(c.entries, func(e listedEntry) bool { return e.Recalled && releases.SameVersion(e.spelled, version) })
}

// Releases returns the release of every version whose entries are valid and not withdrawn.
func (c *Parsed) Releases() (all []releases.Release) {
	entries := map[string][]listedEntry{}
	for _, e := range c.entries {
		entries[e.spelled] = append(entries[e.spelled], e)
	}
	for _, version := range slices.Sorted(maps.Keys(entries)) {
		if release, err := resolveAmong(entries[version], version); err == nil {
			all = append(all, release)
		}
	}
	return all
}

// Resolve returns the images for a version or a channel. The images are returned even if the error is ErrWithdrawn.
func (c *Parsed) Resolve(want string) (releases.Release, error) {
	if want == Stable {
		want = strings.TrimSpace(cmp.Or(c.doc.Stable, c.doc.Channels[Stable]))
		if want == "" {
			return releases.Release{}, errors.New(`the catalog has no "stable" channel: specify a version instead`)
		}
	} else if c.IsChannel(want) {
		want = c.doc.Channels[want]
	}
	if known, found := c.resolved.Load(want); found {
		return known.(releases.Release), nil
	}
	release, err := resolveAmong(c.entries, want)
	if err == nil {
		c.resolved.Store(want, release)
	}
	return release, err
}

func resolveAmong(entries []listedEntry, want string) (release releases.Release, err error) {
	if want, err = Spell(want); err != nil {
		return release, err
	}

	release.Images = map[string]v1alpha1.Image{}
	lines := map[string]int{}
	var listed []string
	var unread error
	var withdrawn bool
	for _, e := range entries {
		switch v, item, err := e.spelled, e.node, e.err; {
		case v != "" && releases.SameVersion(v, want):
			arch := e.Architecture()
			if lines[arch] != 0 {
				return release, fmt.Errorf("version %s is listed twice, on lines %d and %d: remove one entry, or give each entry a different arch",
					v, lines[arch], item.Line)
			}
			if err := cmp.Or(e.addTo(&release, v), err); err != nil {
				return release, fmt.Errorf("entry %s on line %d: %w", v, item.Line, err)
			}
			lines[arch], withdrawn = item.Line, withdrawn || e.Withdrawn || e.Recalled
		case v != "":
			listed = append(listed, v)
		case strings.TrimSpace(e.Version) == want:
			return release, fmt.Errorf("entry %s on line %d: the version is not a Kubernetes version such as v1.35.3, "+
				`so the entry needs a "kubernetes" field with the image's Kubernetes version`, want, item.Line)
		case item.Kind == yaml.MappingNode:
			// This entry has no valid version, but may be the wanted entry with a mistake in it. Keep its decoding error, unless an earlier
			// error is already kept. The error is reported below if no entry has the wanted version. This case excludes entries that are not
			// YAML mappings, because their errors quote the entry's text, which could be a URL with a password.
			unread = cmp.Or(unread, err)
		}
	}
	if len(lines) == 0 {
		if _, err := normalize(want); err != nil && releases.IsKubernetes(want) {
			return release, err
		}
		return release, errors.Join(fmt.Errorf("the catalog has no image for %s; it lists the versions [%s]", want, text.List(slices.Compact(listed))), unread)
	}
	if withdrawn {
		return release, fmt.Errorf("version %s: %w", release.Version, ErrWithdrawn)
	}
	return release, nil
}

func (e Entry) version() (string, error) {
	if e.Kubernetes == "" {
		return normalize(e.Version)
	} else if name := strings.TrimSpace(e.Version); namePattern.MatchString(name) {
		return name, nil
	}
	return Spell(e.Version)
}

// Architecture returns the entry's architecture as Kubernetes spells it.
func (e Entry) Architecture() string {
	arch := strings.ToLower(strings.TrimSpace(e.Arch))
	return cmp.Or(archNames[arch], arch)
}

func (e Entry) addTo(release *releases.Release, version string) (err error) {
	var kubernetes string
	if e.Kubernetes != "" {
		if kubernetes, err = normalize(e.Kubernetes); err != nil {
			return fmt.Errorf("the kubernetes field is invalid: %w", err)
		}
	}
	switch {
	case !archPattern.MatchString(e.Architecture()):
		return fmt.Errorf("the arch %q is not an architecture such as arm64 or amd64", text.Clip(e.Arch, 40))
	case len(release.Images) > 0 && kubernetes != release.Kubernetes:
		return errors.New("the kubernetes field differs from that of another entry with the same version")
	}
	release.Version, release.Kubernetes = version, kubernetes
	release.Images[e.Architecture()], err = e.image(version)
	return err
}

func parse(catalog string) (doc document, err error) {
	root, err := text.YAMLMapping(catalog)
	if err != nil {
		return doc, err
	}
	if err := checkWithdrawals(root); err != nil {
		return doc, err
	}
	err = root.Decode(&doc)
	if doc.Images == nil {
		return doc, errors.Join(errors.New(`the catalog has no list of images under the key "images"`), err)
	}
	return doc, nil
}

var checksumPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// image validates the entry, and returns its image. The errors never quote the URL, which may hold a password.
func (e Entry) image(version string) (v1alpha1.Image, error) {
	image := v1alpha1.Image{Version: version, URL: strings.TrimSpace(e.URL), Checksum: strings.ToLower(strings.TrimSpace(e.Checksum))}
	image.Index = strings.ToLower(strings.TrimSpace(e.Index))
	u, err := url.Parse(image.URL)
	switch {
	case len(image.URL) > maxURLBytes:
		return image, fmt.Errorf("the url is longer than %d bytes", maxURLBytes)
	case text.Garbled(image.URL):
		return image, errors.New("the url has a character that is not UTF-8: save the catalog as UTF-8")
	case err != nil || !usable(u):
		return image, errors.New("the url is not an http://, https:// or file:/// address")
	case !checksumPattern.MatchString(image.Checksum):
		return image, fmt.Errorf(`the checksum %q must be "sha256:" followed by 64 hex digits`, text.Clip(image.Checksum, 80))
	case image.Index != "" && !checksumPattern.MatchString(image.Index):
		return image, fmt.Errorf(`the index field is %q, but must be "sha256:" followed by 64 hex digits`, text.Clip(image.Index, 80))
	}
	// Convert the scheme to lower case, as url.Parse has done in u.Scheme, and leave the rest of the URL unchanged.
	image.URL = u.Scheme + image.URL[len(u.Scheme):]
	if image.Pull, err = e.pull(); err != nil {
		return image, err
	}
	image.Patches, err = e.patches()
	return image, err
}

func usable(u *url.URL) bool {
	if u.Scheme == "file" {
		return strings.HasPrefix(u.String(), "file:///") && u.Path != "/"
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// Spell returns the canonical form of a version. A Kubernetes version gets a leading "v", and any other valid name is only trimmed of
// spaces.
func Spell(v string) (string, error) {
	normal, err := normalize(v)
	v = strings.TrimSpace(v)
	if !releases.IsKubernetes(normal) && namePattern.MatchString(v) {
		return v, nil
	}
	return normal, err
}

func normalize(v string) (string, error) {
	normal := "v" + strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(v), "v"), "V")
	if len(normal) <= maxVersionBytes {
		if parsed, err := version.ParseSemantic(normal); err == nil {
			return "v" + parsed.String(), nil
		}
	}
	return "", fmt.Errorf("%q is not a version such as v1.35.3", text.Clip(v, maxVersionBytes))
}
