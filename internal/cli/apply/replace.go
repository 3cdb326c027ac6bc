package apply

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// previewReplace handles an object whose apply the API server rejected as invalid. This can happen if someone has switched between mutually
// exclusive options, such as a Deployment's strategies. An apply keeps the fields of the option that this person chose, and those fields
// are invalid in combination with the desired fields.
//
// If another field manager owns a part of the spec, previewReplace sends a dry-run that replaces the whole spec. If that dry-run succeeds,
// previewReplace sets c.replace and returns true. In that case, if c.Conflicts is empty, it also adds one conflict for each other field
// manager that owns a part of the spec.
func (a Applier) previewReplace(ctx context.Context, c *Change) bool {
	if c.Live == nil || c.Desired.Object["spec"] == nil {
		return false
	}
	var editors []Conflict
	for _, entry := range c.Live.GetManagedFields() {
		if entry.Manager != a.Manager && entry.Subresource != "status" && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:spec"`) {
			editors = append(editors, Conflict{"a part of .spec", strconv.Quote(entry.Manager)})
		}
	}
	if len(editors) == 0 {
		return false
	}
	result, err := a.replaceSpec(ctx, *c, client.DryRunAll)
	if err != nil {
		return false
	}
	c.Result, c.replace = result, true
	if len(c.Conflicts) == 0 {
		c.Conflicts = editors
	}
	return true
}

func (a Applier) replaceSpec(ctx context.Context, c Change, options ...client.PatchOption) (Object, error) {
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": c.Live.GetUID()},
		{"op": "replace", "path": "/spec", "value": c.Desired.Object["spec"]},
	})
	if err != nil {
		return nil, err
	}
	result := c.Object()
	return result, a.Client.Patch(ctx, result, client.RawPatch(types.JSONPatchType, patch), append(options, client.FieldOwner(replacer))...)
}
