package apply

import (
	"bytes"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// replacer is the field manager name that replaceSpec uses. The apply that follows replaceSpec takes over this manager's fields, in the
// same way as it takes over kubectl's fields.
const replacer = "kubectl-monok8s-replace"

// fromKubectl reports whether our field manager should take over the fields of a managed-fields entry. It accepts an entry that was written
// by replaceSpec or by a client-side kubectl apply. It accepts an entry from a server-side kubectl apply only if the entry owns the
// managed-by label, which suggests that kubectl applied our whole manifest and not just a few fields. Fields that were set in another way,
// such as by kubectl scale or kubectl edit, are not taken over.
func fromKubectl(entry metav1.ManagedFieldsEntry) bool {
	if entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	fields, _ := entry.FieldsV1.MarshalJSON() // this call cannot fail: it only returns the stored bytes
	switch entry.Manager {
	case "kubectl-client-side-apply", "kubectl-last-applied":
		return bytes.Contains(fields, []byte(corev1.LastAppliedConfigAnnotation))
	case replacer:
		return true
	case "kubectl":
		return entry.Operation == metav1.ManagedFieldsOperationApply && bytes.Contains(fields, []byte("app.kubernetes.io/managed-by"))
	}
	return false
}

// takeOver returns a copy of live's managed fields, in which our field manager owns the entries that kubectl wrote (see fromKubectl). It
// returns nil if live is nil or has no such entry.
func (a Applier) takeOver(live Object) ([]metav1.ManagedFieldsEntry, error) {
	if live == nil || !slices.ContainsFunc(live.GetManagedFields(), fromKubectl) {
		return nil, nil
	}
	entries, managers := live.GetManagedFields(), sets.New[string]()
	for i, entry := range entries {
		if fromKubectl(entry) {
			// csaupgrade merges only entries with the Update operation, and selects them by manager name. So mark the entry as an Update,
			// and rename its manager so that no other entry of the same manager is selected.
			entries[i].Manager, entries[i].Operation = "former-"+entry.Manager, metav1.ManagedFieldsOperationUpdate
			managers.Insert(entries[i].Manager)
		}
	}
	o := live.DeepCopy()
	o.SetManagedFields(entries)
	err := csaupgrade.UpgradeManagedFields(o, managers, a.Manager)
	return o.GetManagedFields(), err
}

// previewTakeOver previews an apply that takes over fields from kubectl. It computes the result locally, because in a dry-run apply the
// server would still see kubectl as the owner of those fields. It then sends the result as a dry-run patch, so that the server adds
// defaults and validates the result.
func (a Applier) previewTakeOver(ctx context.Context, c *Change) error {
	owned := c.Live.DeepCopy()
	owned.SetManagedFields(c.owners)
	if err := c.try(func(force bool) (Object, error) { return a.applyLocally(c.Desired, owned, force) }); err != nil {
		return err
	}
	return a.Client.Patch(ctx, c.Result, client.MergeFrom(c.Live), client.DryRunAll, client.FieldOwner(a.Manager))
}
