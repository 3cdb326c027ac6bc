package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A backup tool restores objects with new UIDs, and by default without their status. A restored upgrade that has already run would look
// new, and would install its image again. To prevent that, the controller records in each upgrade's annotations that the upgrade has run.

// withHistory returns a copy of an upgrade with an annotation that records that the upgrade has run. If the upgrade has ended, a second
// annotation records its final phase.
func withHistory(u *v1alpha1.OSUpgrade) *v1alpha1.OSUpgrade {
	u = u.DeepCopy()
	metav1.SetMetaDataAnnotation(&u.ObjectMeta, v1alpha1.RanAsAnnotation, string(u.UID))
	if u.Status.Phase.Final() {
		metav1.SetMetaDataAnnotation(&u.ObjectMeta, v1alpha1.ResultAnnotation, string(u.Status.Phase))
	}
	return u
}

// lacksResult reports whether an upgrade has ended, is not being deleted, and does not yet have the annotation that records its result.
func lacksResult(u *v1alpha1.OSUpgrade) bool {
	return u.Status.Phase.Final() && u.Annotations[v1alpha1.ResultAnnotation] == "" && u.DeletionTimestamp == nil
}

// isRestored reports whether an upgrade is a copy, with a new UID, of an upgrade that has already run.
func isRestored(u *v1alpha1.OSUpgrade) bool {
	ranAs := u.Annotations[v1alpha1.RanAsAnnotation]
	return ranAs != "" && ranAs != string(u.UID)
}

// endRestored ends an upgrade that was restored from a backup. It sets the phase to the value of ResultAnnotation, or to Aborted if the
// upgrade had not ended before the backup. Any nodes that the original upgrade was still working on are cleaned up separately, by sweep().
func endRestored(w World, u *v1alpha1.OSUpgrade) transition {
	phase := v1alpha1.UpgradePhase(u.Annotations[v1alpha1.ResultAnnotation])
	if !phase.Final() {
		phase = v1alpha1.UpgradeAborted
	}
	message := "this upgrade was restored from a backup, so it was not run again; " +
		"to run a copy of an upgrade, create the copy without the annotation " + v1alpha1.RanAsAnnotation
	return updateUpgradeStatus(kindConclude, w.Now, u, v1alpha1.OSUpgradeStatus{}, phase, message)
}

// closeRestored marks a restored progress object as skipped.
// The spec is left unchanged, because an agent would treat any change to the spec as a new request.
func closeRestored(p *v1alpha1.OSUpgradeProgress) transition {
	closed := p.DeepCopy()
	closed.Status = v1alpha1.OSUpgradeProgressStatus{Phase: v1alpha1.NodeSkipped, Attempt: p.Spec.Attempt, Message: "restored from a backup"}
	return transition{kind: kindConclude, write: Write{Old: p, New: closed, Status: true}}
}
