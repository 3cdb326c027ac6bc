package apply

import (
	"slices"
	"strconv"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// IgnoreDefaults marks a change from Compare as Unchanged if the only differences are default values that the API server filled in. Call it
// only if the desired object is known to be the same as the object that was last applied.
//
// Such differences arise in structs that an apply replaces as a whole, such as an env entry's fieldRef. The live struct includes the
// server's defaults. Compare replaces it with the desired struct, which lacks them, so the defaults appear to be removed.
//
// The differences count as defaults if c.Live contains every value in c.Result, and nobody has edited a field of c.Desired in the cluster.
func (a Applier) IgnoreDefaults(c *Change) {
	if c.Action == Update && covers(Clean(c.Live), Clean(c.Result)) && !a.wasEdited(*c) {
		c.Action, c.Result = Unchanged, c.Live
	}
}

// wasEdited reports whether someone has edited a field of c.Desired in the cluster. A field counts as edited if its live value differs from
// the desired value, unless the field is owned by a tool that applied the whole object. Our manifests set the label component.PartOfLabel,
// so a field manager that owns this label is assumed to be such a tool.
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

// covers reports whether live contains every value of wanted. The maps in live may have extra keys, at any depth. Lists must have the same
// length and order.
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
