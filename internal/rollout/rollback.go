package rollout

import (
	"cmp"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// There is one way back to a previous image: an attempt whose Request is a Rollback. It goes through the same states as any
// other attempt. `upgrade rollback` makes that the first attempt of each node, and a failed gate makes it the next attempt of one node.

// whyNotRollBack says why a node cannot boot the image in its idle slot as the given version, or is "".
func whyNotRollBack(running Running, version string) string {
	var changed string
	if running.Previous() != version {
		changed = "its idle slot has changed since the rollout began: skip it, and start another"
	}
	return cmp.Or(running.Cannot(v1alpha1.ActionRollback), changed)
}

// goBack starts the attempt that takes a node back after a failed gate.
func goBack(n *nodeView, version, cause string) transition {
	back := Retried(n.progress)
	back.Spec.GoBack = &v1alpha1.GoBack{Version: version, Cause: text.Clip(cause, maxMessage/2)}
	return update(kindGoBack, n.progress, back)
}
