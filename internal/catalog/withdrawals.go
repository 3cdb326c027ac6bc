package catalog

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// checkWithdrawals refuses a catalog with a "withdrawn" or "recalled" key that would have no effect. Other mistakes spoil only their own
// entry, but this one would let through the very release that its publisher meant to stop.
func checkWithdrawals(root *yaml.Node) error {
	var entries []*yaml.Node
	for i := 0; i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value == "images" {
			entries = root.Content[i+1].Content
		}
	}
	return checkWithdrawalsIn(root, entries)
}

func checkWithdrawalsIn(node *yaml.Node, entries []*yaml.Node) error {
	for i, child := range node.Content {
		name := strings.ToLower(child.Value)
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && slices.Contains([]string{"withdrawn", "withdraw", "recalled", "recall"}, name) {
			var entry struct{ Version string }
			var flag bool
			switch value := node.Content[i+1]; {
			case !slices.Contains(entries, node) || node.Decode(&entry) != nil || entry.Version == "":
				return fmt.Errorf("the key %q on line %d belongs to no entry: indent it like the entry's key \"version\"", child.Value, child.Line)
			case child.Value != "withdrawn" && child.Value != "recalled":
				return fmt.Errorf("the key %q on line %d is misspelled: write \"withdrawn\" or \"recalled\"", child.Value, child.Line)
			case value.Tag == "!!null" || value.Decode(&flag) != nil:
				return fmt.Errorf("the value of %q on line %d must be true or false, with no quotes", child.Value, child.Line)
			}
		}
		if err := checkWithdrawalsIn(child, entries); err != nil {
			return err
		}
	}
	return nil
}
