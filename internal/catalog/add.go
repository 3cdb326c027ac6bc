package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Add adds the entry e to a catalog's text, and returns the edited text. An empty text starts a new catalog. If stable is set, e's version
// becomes the stable version. An existing entry of the same version and architecture is replaced, but keeps any keys that this package does
// not set.
//
// If the caller will write the new image over an existing file, oldChecksum is that file's checksum; otherwise it is "". Add fails if an
// entry for another version or architecture has that checksum, because the caller would then overwrite that entry's image file.
func Add(catalog string, e Entry, stable bool, oldChecksum string) (edited string, replaced bool, err error) {
	if e.Version, err = e.version(); err != nil {
		return "", false, fmt.Errorf("%w; a custom version name also needs --kubernetes, set to the image's Kubernetes version", err)
	}
	e.Arch = e.Architecture()
	if err := e.addTo(&releases.Release{Images: map[string]v1alpha1.Image{}}, e.Version); err != nil {
		return "", false, fmt.Errorf("cannot add the entry: %w", err)
	}
	edited, err = edit(catalog, func(root *yaml.Node) (err error) {
		if stable {
			err = setChannel(root, Stable, e.Version)
		}
		if err == nil {
			replaced, err = e.addEntry(root, oldChecksum)
		}
		return err
	})
	if err != nil {
		return "", false, err
	}
	if _, err := Resolve(edited, e.Version); err != nil && (stable || !errors.Is(err, ErrWithdrawn)) {
		return "", false, err
	}
	return edited, replaced, nil
}

func (e Entry) addEntry(root *yaml.Node, oldChecksum string) (replaced bool, err error) {
	images := value(root, "images")
	if images.Kind != yaml.SequenceNode && images.Tag != "!!null" {
		return false, fmt.Errorf(`the value of "images" on line %d is not a list`, images.Line)
	} else if len(images.Content) == 0 {
		images.Kind, images.Tag, images.Value, images.Style = yaml.SequenceNode, "", "", 0
	}
	for _, item := range images.Content {
		if err := e.checkOwnFile(item, oldChecksum); err != nil {
			return false, err
		}
	}
	i := slices.IndexFunc(images.Content, e.sameAs)
	replaced = i >= 0
	if !replaced {
		i = len(images.Content)
		images.Content = append(images.Content, &yaml.Node{Kind: yaml.MappingNode})
	}
	if replaced && anchored(images.Content[i]) {
		return false, fmt.Errorf("the entry on line %d has a YAML anchor, so replacing that entry could change other entries too: edit the catalog by hand", images.Content[i].Line)
	}
	for _, field := range [][2]string{{"version", e.Version}, {"kubernetes", e.Kubernetes}, {"arch", e.Arch}, {"url", e.URL}, {"checksum", e.Checksum}, {"index", e.Index}} {
		set(images.Content[i], field[0], field[1])
	}
	if set(images.Content[i], "pull", ""); len(e.Pull) > 0 {
		if err := value(images.Content[i], "pull").Encode(e.Pull); err != nil {
			return false, err
		}
	}
	return replaced, setPatches(images.Content[i], e.Patches)
}

func (e Entry) sameAs(item *yaml.Node) bool {
	var other Entry
	// The error is ignored, because a field of the wrong type just stays empty, and the other fields are still decoded.
	_ = item.Decode(&other)
	version, _ := other.version()
	return item.Kind == yaml.MappingNode && releases.SameVersion(version, e.Version) && other.Architecture() == e.Arch
}

// checkOwnFile returns an error if the image of e would overwrite the image file of the existing entry `item`. That happens in two cases:
//   - The two entries have the same URL.
//   - The checksum of `item` equals oldChecksum, which is the checksum of the file that will be overwritten, or "" if there is no such file.
//
// There is no error if `item` is the entry that e replaces.
func (e Entry) checkOwnFile(item *yaml.Node, oldChecksum string) error {
	var other Entry
	// The error is ignored, because a field of the wrong type just stays empty, and the other fields are still decoded.
	_ = item.Decode(&other)
	name := strings.TrimSpace(other.Version + " " + other.Arch)
	switch {
	case e.sameAs(item):
	case strings.TrimSpace(other.URL) == strings.TrimSpace(e.URL):
		return fmt.Errorf("entry %s on line %d has the same url as the new image: give each image a different --url", name, item.Line)
	case oldChecksum != "" && strings.EqualFold(strings.TrimSpace(other.Checksum), oldChecksum):
		return fmt.Errorf("--output would overwrite the file of entry %s on line %d: choose another file name", name, item.Line)
	}
	return nil
}
