package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Add returns a catalog, which may be empty, with one more entry, and with that as its stable version if asked.
// An entry of the same version and architecture is replaced, and keeps the keys that are not ours. Comments stay, and JSON stays JSON.
// oldChecksum is that of the file which the entry's file will overwrite, or "".
func Add(catalog string, e Entry, stable bool, oldChecksum string) (edited string, replaced bool, err error) {
	if e.Version, err = e.version(); err != nil {
		return "", false, fmt.Errorf("%w; any other name needs --kubernetes", err)
	}
	e.Arch = e.architecture()
	if err := e.addTo(&rollout.Release{Images: map[string]v1alpha1.Image{}}, e.Version); err != nil {
		return "", false, fmt.Errorf("the new entry: %w", err)
	}
	document, err := editable(catalog)
	if err != nil {
		return "", false, err
	}
	root := document.Content[0]
	if stable && anchored(value(root, "stable")) {
		return "", false, errors.New("its stable has an anchor, so entries would change with it: edit it by hand")
	} else if stable {
		set(root, "stable", e.Version)
	}
	images := value(root, "images")
	if images.Kind != yaml.SequenceNode && images.Tag != "!!null" {
		return "", false, fmt.Errorf("its images, on line %d, are not a list", images.Line)
	} else if len(images.Content) == 0 {
		images.Kind, images.Tag, images.Value, images.Style = yaml.SequenceNode, "", "", 0
	}
	for _, item := range images.Content {
		if err := e.checkOwnFile(item, oldChecksum); err != nil {
			return "", false, err
		}
	}
	i := slices.IndexFunc(images.Content, e.sameAs)
	if replaced = i >= 0; !replaced {
		i, images.Content = len(images.Content), append(images.Content, &yaml.Node{Kind: yaml.MappingNode})
	}
	if replaced && anchored(images.Content[i]) {
		return "", false, fmt.Errorf("the entry on line %d has an anchor, so others would change with it: edit it by hand", images.Content[i].Line)
	}
	for _, field := range [][2]string{{"version", e.Version}, {"kubernetes", e.Kubernetes}, {"arch", e.Arch}, {"url", e.URL}, {"checksum", e.Checksum}, {"index", e.Index}} {
		set(images.Content[i], field[0], field[1])
	}

	if edited, err = encode(document, json.Valid([]byte(catalog))); err == nil {
		_, err = Resolve(edited, e.Version)
	}
	return edited, replaced, err
}

func editable(catalog string) (*yaml.Node, error) {
	if text.Garbled(catalog) {
		return nil, errors.New("it has a character that is not UTF-8, and that would be lost: save it as UTF-8")
	}
	documents, err := text.YAMLDocuments(catalog)
	if err == nil && len(documents) == 0 { // it may have comments
		return &yaml.Node{Kind: yaml.DocumentNode, HeadComment: comments(catalog), Content: []*yaml.Node{{Kind: yaml.MappingNode}}}, nil
	}
	root, err := text.YAMLMapping(catalog)
	if err != nil {
		return nil, err
	} else if len(root.Content) > 0 && find(root, "images") < 0 && find(root, "stable") < 0 {
		return nil, errors.New("it has no list of images, so it is not a catalog")
	}
	return documents[0], nil
}

func comments(catalog string) string {
	return strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(catalog, "\n"), func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "#") }), "\n"))
}

func (e Entry) sameAs(item *yaml.Node) bool {
	var other Entry
	_ = item.Decode(&other) // a field of the wrong type stays empty
	version, _ := other.version()
	return item.Kind == yaml.MappingNode && rollout.SameVersion(version, e.Version) && other.architecture() == e.Arch
}

// checkOwnFile fails if the entry's file would take the place of the file that another entry names.
func (e Entry) checkOwnFile(item *yaml.Node, oldChecksum string) error {
	var other Entry
	_ = item.Decode(&other) // a field of the wrong type stays empty
	name := strings.TrimSpace(other.Version + " " + other.Arch)
	switch {
	case e.sameAs(item):
	case strings.TrimSpace(other.URL) == strings.TrimSpace(e.URL):
		return fmt.Errorf("entry %s on line %d has the same url: give each image a --url of its own", name, item.Line)
	case oldChecksum != "" && strings.EqualFold(strings.TrimSpace(other.Checksum), oldChecksum):
		return fmt.Errorf("--output would overwrite the file of entry %s on line %d: name another file", name, item.Line)
	}
	return nil
}

func anchored(n *yaml.Node) bool { return n.Anchor != "" || slices.ContainsFunc(n.Content, anchored) }

// find returns where a mapping has a key, or -1.
func find(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// value returns a key's, which it adds as null if need be.
func value(mapping *yaml.Node, key string) *yaml.Node {
	if find(mapping, key) < 0 {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
	}
	return mapping.Content[find(mapping, key)+1]
}

// set removes a key whose value is "".
func set(mapping *yaml.Node, key, to string) {
	if i := find(mapping, key); to == "" && i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	} else if to != "" {
		node := value(mapping, key)
		node.Alias, node.Content = nil, nil
		node.SetString(to)
	}
}

func encode(document *yaml.Node, asJSON bool) (string, error) {
	if asJSON {
		return text.AsJSON(document.Content[0])
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(document), encoder.Close())
	return out.String(), err
}
