package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonParser parses valid JSON into the same kind of yaml.Node tree that the YAML parser builds. It is needed because the YAML parser rejects
// some valid JSON, such as escaped surrogate pairs.
type jsonParser struct {
	decoder *json.Decoder
	content string
	// offset is the position in content up to which lines have been counted, and line is the line number at that position.
	line, offset int
}

func parseJSON(content string) (*yaml.Node, error) {
	p := &jsonParser{decoder: json.NewDecoder(strings.NewReader(content)), content: content, line: 1}
	p.decoder.UseNumber() // numbers keep their spelling, so that a version such as 2026.10 does not become 2026.1
	return p.value()
}

func (p *jsonParser) value() (*yaml.Node, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(p.decoder.InputOffset())
	p.line += strings.Count(p.content[p.offset:end], "\n")
	p.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		return node, p.collection(node, token)
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case nil:
		node.Tag, node.Value = "!!null", "null"
	default:
		node.Value = fmt.Sprint(token)
		node.Tag = node.ShortTag()
	}
	return node, nil
}

func (p *jsonParser) collection(node *yaml.Node, opening json.Delim) error {
	node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
	if opening == '{' {
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
	}
	for p.decoder.More() {
		child, err := p.value()
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := p.decoder.Token() // the closing bracket
	return err
}

// AsJSON converts a tree that was parsed from JSON back to indented JSON. Keys keep their order, and numbers keep their original
// text, so 1.0 stays 1.0.
func AsJSON(node *yaml.Node) (string, error) {
	var compact, indented bytes.Buffer
	writeJSON(&compact, node)
	err := json.Indent(&indented, compact.Bytes(), "", "  ")
	return indented.String() + "\n", err
}

func writeJSON(out *bytes.Buffer, node *yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		if node.ShortTag() != "!!str" {
			out.WriteString(node.Value)
			return
		}
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(node.Value) // encoding a string cannot fail
		return
	}
	isMapping, brackets := node.Kind == yaml.MappingNode, "[]"
	if isMapping {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, child := range node.Content {
		if isMapping && i%2 == 1 {
			out.WriteByte(':')
		} else if i > 0 {
			out.WriteByte(',')
		}
		writeJSON(out, child)
	}
	out.WriteByte(brackets[1])
}
