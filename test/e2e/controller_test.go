//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const deployment = "deployment/monok8s-controller"

// patchController patches the pod spec of the controller's Deployment, and waits for the new pod.
func patchController(l Live, podSpec string) {
	l.T.Helper()
	l.Kubectl("patch", deployment, "-p", `{"spec":{"template":{"spec":`+podSpec+`}}}`).Want(0)
	l.Kubectl("rollout", "status", deployment, "--timeout=2m").Want(0)
}

func TestControllerUsesItsPodsCredentialsWhateverTheFlags(t *testing.T) {
	l := NewLive(t)
	l.Plugin("install", "--image", l.Image).Want(0)
	patchController(l, `{"containers":[{"name":"controller","args":["serve","--request-timeout","5s"]}]}`)
	l.Plugin("probe").Want(0)
}

func TestControllerThatIsWedgedIsRestarted(t *testing.T) {
	l := NewLive(t)
	l.Plugin("install", "--image", l.Image).Want(0)
	l.Run("cp", filepath.Join(Root(), "bin", "wedged"), l.Dir).Want(0)
	// The patch also shortens the period of the liveness probe, which would otherwise take three minutes to restart the container.
	patchController(l, fmt.Sprintf(`{"terminationGracePeriodSeconds":1,"volumes":[{"name":"w","hostPath":{"path":"%s/wedged"}}],
		"containers":[{"name":"controller","command":["/wedged"],"volumeMounts":[{"name":"w","mountPath":"/wedged"}],"livenessProbe":{"periodSeconds":3}}]}`, l.Dir))
	l.Kubectl("create", "-f", File(t, `{"apiVersion":"monok8s.io/v1alpha1","kind":"OSUpgrade","metadata":{"name":"wedge"},"spec":{"version":"stable","catalog":{"inline":"x"}}}`)).Want(0)
	Eventually(t, func() error {
		return l.Plugin("probe").Is(1, "unhealthy", "the reconcile of osupgrade/wedge has made no progress for")
	})
	Eventually(t, func() error { return Holds(l.Get("{..restartCount}", "pods", controllerPods), "1") })
	l.Kubectl("get", "events").Want(0, "failed liveness probe")
}

// A leader that shuts down cleanly releases the lease, so that no standby has to wait for the lease to expire. A leader that loses power
// cannot release the lease, and a standby must take over anyway.
func TestControllerHandsOver(t *testing.T) {
	l := NewLive(t)
	l.Plugin("install", "--image", l.Image, "--replicas=2").Want(0)
	leader := func(not string) (pod string) {
		Eventually(t, func() error {
			identity := l.Kubectl("get", "lease", "monok8s-controller", "-o", "jsonpath={.spec.holderIdentity}").Out.String()
			pod, _, _ = strings.Cut(identity, "_")
			running := l.Get("{.items[*].metadata.name}", "pods", "--field-selector=metadata.name="+pod)
			return Holds(identity+running, "!"+not+"_", "_", identity+pod)
		})
		return pod
	}
	// handOver removes the leader, and waits for the next one. It returns the lease's successive holders, starting with the old leader, each
	// in brackets. Empty brackets mean that the lease was released.
	handOver := func(remove func(pod string)) string {
		l.Plugin("install").Want(0)
		old := leader("nobody")
		holders := l.Start("kubectl", "--namespace=mono-system", "get", "lease", "monok8s-controller", "--watch", "-o", `jsonpath={"["}{.spec.holderIdentity}{"]"}`)
		Eventually(t, func() error { return Holds(holders.Out.String(), "["+old) })
		remove(old)
		next := leader(old)
		Eventually(t, func() error { return Holds(holders.Out.String(), "["+next) })
		return holders.Out.String()
	}
	const released = "[]"
	Contains(t, handOver(func(pod string) { l.Kubectl("delete", "pod", pod, "--wait=false").Want(0) }), released)
	Contains(t, handOver(func(pod string) { l.PowerOff(l.Get("{.spec.nodeName}", "pod", pod)) }), "!"+released)
}
