package text

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML parses YAML or JSON text that Read has decoded, and returns the root node of each document that is not empty or null. It rejects
// content that exceeds maxValues (with aliases expanded), maxKeys or maxDepth, so that the nodes are always quick to decode.
func YAML(content string) ([]*yaml.Node, error) {
	documents, err := YAMLDocuments(content)
	for i, document := range documents {
		documents[i] = document.Content[0]
	}
	return documents, err
}

// YAMLDocuments is like YAML, but returns the document nodes, which also hold the comments around each root node.
func YAMLDocuments(content string) (documents []*yaml.Node, err error) {
	next := documentReader(content)
	values := 0
	for {
		document, err := next()
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("the content is not YAML or JSON: %w%s", err, hint(content))
		}
		size := measure(document, map[*yaml.Node]treeSize{})
		values += size.values
		if values > maxValues {
			return nil, fmt.Errorf("the YAML aliases expand to more than %d values, or a mapping has more than %d keys", maxValues, maxKeys)
		} else if size.depth > maxDepth {
			return nil, fmt.Errorf("the values are nested more than %d levels deep", maxDepth)
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			documents = append(documents, document)
		}
	}
}

// layoutSpaces matches the spaces that give a line of YAML its structure, such as its indentation. In text that was pasted from a web page,
// these may be no-break spaces. YAML does not treat a no-break space as white space, so documentReader replaces the matched ones with
// ordinary spaces.
var layoutSpaces = regexp.MustCompile(`(?m)(^|[:,{\[-])[ \x{a0}-]+|\x{a0}+[#}\]]`)

// documentReader returns a function that parses and returns the next document of content on each call, and io.EOF after the last one.
func documentReader(content string) func() (*yaml.Node, error) {
	if json.Valid([]byte(content)) {
		done := false
		return func() (*yaml.Node, error) {
			if done {
				return nil, io.EOF
			}
			done = true
			root, err := parseJSON(content)
			return &yaml.Node{Kind: yaml.DocumentNode, Line: 1, Content: []*yaml.Node{root}}, err
		}
	}
	content = layoutSpaces.ReplaceAllStringFunc(content, func(layout string) string { return strings.ReplaceAll(layout, "\u00a0", " ") })
	decoder := yaml.NewDecoder(strings.NewReader(content))
	return func() (*yaml.Node, error) {
		var document yaml.Node
		err := decoder.Decode(&document)
		return &document, err
	}
}

// YAMLMapping is like YAML, for a file that must hold exactly one mapping.
func YAMLMapping(content string) (*yaml.Node, error) {
	switch documents, err := YAML(content); {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, errors.New("the file is empty")
	case len(documents) > 1:
		return nil, fmt.Errorf("a second document starts on line %d, but only one YAML document is allowed", documents[1].Line)
	case documents[0].Kind != yaml.MappingNode:
		return nil, errors.New("the content is not a mapping of keys to values")
	default:
		return documents[0], nil
	}
}

const (
	// maxValues limits the number of values after aliases are expanded. A file of 1 MiB cannot reach this limit without aliases.
	maxValues = 2 << 20
	// maxKeys limits the keys of one mapping, because the decoder compares every key with every other key to find duplicates.
	maxKeys = 256
	// maxDepth limits nesting, because the size of a tree's indented text grows with the square of its depth.
	maxDepth = 64
)

type treeSize struct{ values, depth int }

// measure returns the depth of a tree and its number of values, with aliases expanded. The map `sizes` caches the result for each node.
//
// To make the caller reject a tree, measure reports the number of values as maxValues+1. It does so in three cases:
//
//   - The tree has more than maxValues values.
//   - A mapping has more than maxKeys keys.
//   - An alias refers to a node that contains the alias, so the expansion would never end.
func measure(n *yaml.Node, sizes map[*yaml.Node]treeSize) treeSize {
	n = cmp.Or(n.Alias, n)
	if size, ok := sizes[n]; ok {
		return size
	}
	sizes[n] = treeSize{values: maxValues + 1}
	if n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys {
		return sizes[n]
	}
	size := treeSize{values: 1}
	for _, child := range n.Content {
		below := measure(child, sizes)
		size = treeSize{values: min(size.values+below.values, maxValues+1), depth: max(size.depth, below.depth+1)}
	}
	sizes[n] = size
	return size
}

// hint returns advice to append to a syntax error, for common mistakes that the parser's message does not explain. It returns "" for other
// mistakes.
func hint(content string) string {
	switch {
	case strings.Contains(content, "```"):
		return "; remove the ``` lines around the content"
	case strings.Contains(content, "\n\t") && !strings.HasPrefix(strings.TrimSpace(content), "{"):
		return "; indent with spaces, not tabs"
	}
	return ""
}
