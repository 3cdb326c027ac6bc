package apply

import (
	"slices"
	"strconv"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// IgnoreDefaults is for a change from Compare whose object is known to have been applied just as it is wanted now.
//
// The API server fills defaults into values that an apply replaces whole, such as an env entry's fieldRef, and Compare cannot.
// If the live object only has more than the result, and nobody has edited what is wanted, that is all that has happened.
func (a Applier) IgnoreDefaults(c *Change) {
	if c.Action == Update && covers(Clean(c.Live), Clean(c.Result)) && !a.wasEdited(*c) {
		c.Action, c.Result = Unchanged, c.Live
	}
}

// wasEdited reports whether a differing field belongs to anyone but the tool that applied the whole object.
func (a Applier) wasEdited(c Change) bool {
	var appliers []string
	for _, entry := range c.Live.GetManagedFields() {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), component.PartOfLabel) {
			appliers = append(appliers, strconv.Quote(entry.Manager))
		}
	}
	_, err := a.applyLocally(c.Desired, c.Live, false)
	return slices.ContainsFunc(conflictsIn(err), func(conflict Conflict) bool { return !slices.Contains(appliers, conflict.Manager) })
}

// covers reports whether live has all that wanted has. Its mappings may have more keys, at any depth.
func covers(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range wanted {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, covers)
	}
	return live == wanted
}
