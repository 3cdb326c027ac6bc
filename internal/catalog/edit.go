package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// edit applies a change to a catalog, which may be empty, and increments the catalog's serial number.
// YAML comments are preserved, and a catalog in JSON is written back as JSON.
func edit(content string, change func(root *yaml.Node) error) (string, error) {
	document, err := editable(content)
	if err != nil {
		return "", err
	}
	root := document.Content[0]
	node := value(root, "serial")
	serial, err := serialOf(node)
	if err != nil {
		return "", err
	}
	node.Tag, node.Style, node.Value = "!!int", 0, strconv.FormatInt(serial+1, 10)
	if err := change(root); err != nil {
		return "", err
	}
	return encode(document, json.Valid([]byte(content)))
}

func editable(catalog string) (*yaml.Node, error) {
	if text.Garbled(catalog) {
		return nil, errors.New("the catalog has a character that is not UTF-8, which an edit would lose: save the catalog as UTF-8")
	}
	documents, err := text.YAMLDocuments(catalog)
	if err == nil && len(documents) == 0 {
		// The catalog is empty, apart from any comments. Start a new document that keeps those comments.
		return &yaml.Node{Kind: yaml.DocumentNode, HeadComment: comments(catalog), Content: []*yaml.Node{{Kind: yaml.MappingNode}}}, nil
	}
	root, err := text.YAMLMapping(catalog)
	if err != nil {
		return nil, err
	} else if len(root.Content) > 0 && find(root, "images") < 0 && find(root, "stable") < 0 {
		return nil, errors.New("the file has no list of images, so it is not a catalog")
	}
	return documents[0], nil
}

func comments(catalog string) string {
	isNotComment := func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "#") }
	lines := slices.DeleteFunc(strings.Split(catalog, "\n"), isNotComment)
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func anchored(n *yaml.Node) bool { return n.Anchor != "" || slices.ContainsFunc(n.Content, anchored) }

// find returns the index of a key in a mapping's Content, or -1.
func find(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// value returns the value of a key in a mapping. If the key is missing, it is first added with a null value.
func value(mapping *yaml.Node, key string) *yaml.Node {
	if find(mapping, key) < 0 {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
	}
	return mapping.Content[find(mapping, key)+1]
}

// set sets a key in a mapping to a string. If the string is "", the key is removed.
func set(mapping *yaml.Node, key, to string) {
	if to == "" {
		if i := find(mapping, key); i >= 0 {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		}
		return
	}
	node := value(mapping, key)
	node.Alias, node.Content = nil, nil
	node.SetString(to)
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
