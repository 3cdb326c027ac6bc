package agent

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// fallbackReason explains why the node fell back. If the board's health check has failed, the result describes that failure. If the node
// fell back from a trial for any other reason, the result says how far the new image got, such as whether it started the kubelet or the
// agent. In all other cases, the result is "".
func (r *reconciliation) fallbackReason(ctx context.Context) string {
	j, outcome := r.journal, r.host.machine(ctx).Outcome()
	switch {
	case j.Unhealthy != "":
		return "the board's health check failed: " + j.Unhealthy
	case j.FellBack && outcome.CopyFailed:
		return "the new version was not started, because a power cut or a full disk kept the datastore from being copied"
	case j.FellBack && neverServed(ctx, r):
		return j.Version + " had not started its API server on the cluster's data by the board's deadline"
	// The journal records how far the new image got only if the attempt has a trial. Trial.Timeout is 0 if there is no trial.
	case !j.FellBack || j.Trial.Timeout == 0:
		return ""
	case j.Panicked:
		return "the new image's kernel panicked"
	case j.Trial.Ready:
		return cmp.Or(j.Trial.Abandoned, "the node rebooted during its trial, because of a power cut, a crash or the board's deadline")
	case j.Trial.BootID != "":
		return strings.TrimSuffix("the new image started the agent, but one of these then happened: the node was not Ready, the API server was unreachable, or the boot hook failed; "+j.Trial.Abandoned, "; ")
	}
	switch strings.TrimSpace(r.host.evidence()[deadlineNote]) {
	case kubeletAbsent:
		return "the new image booted, but its kubelet was not running at the board's deadline"
	case "kubelet running":
		return "the new image booted and ran its kubelet, but had not started the agent by the board's deadline"
	}
	return "the new image never started the agent and left no logs; likely causes are a kernel panic, an early boot hang or a power cut"
}

// weighEvidence records what the failed boot has shown. It is called on the old image, once the node is Ready.
func weighEvidence(ctx context.Context, r *reconciliation) {
	j := &r.journal
	outcome := r.host.machine(ctx).Outcome()
	j.Panicked, j.Datastore.NewerData = keepPstore(ctx, r), outcome.NewerData
	didNotStart := strings.TrimSpace(r.host.evidence()[deadlineNote]) == kubeletAbsent || neverServed(ctx, r)
	switch {
	case j.Unhealthy != "":
		j.Evidence = v1alpha1.EvidenceFault
		if _, err := r.host.hook(ctx, "healthy"); err != nil && hasHealthCheck(ctx, r) {
			j.Evidence = v1alpha1.EvidenceFaultRemains
		}
	// If the versions have taken turns, the old one has failed to start too, as it does while the other servers are off.
	case j.Panicked, didNotStart && cameUpInTime() && !outcome.Returned:
		j.Evidence = v1alpha1.EvidenceFault
	case j.Trial.SentBack && !j.Trial.WasCutOff:
		j.Evidence = v1alpha1.EvidenceConnected
	}
}

// neverServed reports whether a server's trial ran to the board's deadline with no API server.
func neverServed(ctx context.Context, r *reconciliation) bool {
	return r.host.machine(ctx).Outcome().NeverServed && r.host.evidence()[deadlineNote] != ""
}

// cameUpInTime reports whether the old image has done what the new one could not do by the board's deadline. If it has taken as long, as
// it does while the network is down, the new image's failure shows nothing.
func cameUpInTime() bool {
	const boardDeadline = 15 * 60
	seconds, err := uptime()
	return err == nil && seconds < boardDeadline
}

func hasHealthCheck(ctx context.Context, r *reconciliation) bool {
	has, _ := r.host.features(ctx) // a hook that cannot say has no check that could clear the image
	return has.healthy
}

// lastKnown says what the agent can tell about a trial that has had no verdict.
func lastKnown(ctx context.Context, r *reconciliation) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var node corev1.Node
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.NodeName}, &node); err != nil {
		return "the API server did not answer: " + text.Clip(text.HideSecrets(err.Error()), 200)
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return "the API server answered, but the node was not Ready: " + text.Clip(c.Message, 200)
		}
	}
	return "the API server answered and the node was Ready, but no controller renewed the trial, as happens if the image starts no ordinary pods"
}
