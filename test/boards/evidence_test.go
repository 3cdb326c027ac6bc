//go:build boards

package boards

import (
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// fussyDaemon is a DaemonSet whose pod crashes if the node's OS image has the file /etc/nasty.
const fussyDaemon = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: fussy}
spec:
  selector: {matchLabels: {app: fussy}}
  template:
    metadata: {labels: {app: fussy}}
    spec:
      nodeSelector: {kubernetes.io/hostname: board}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      volumes: [{name: etc, hostPath: {path: /etc}}]
      containers:
        - name: app
          image: localhost/busybox:test
          volumeMounts: [{name: etc, mountPath: /node}]
          command: [sh, -c, '[ ! -e /node/nasty ] || { echo "$0 cannot work here"; exit 7; }; exec sleep 9999', the-daemon]
`

func TestEachFallbackHasItsOwnCauseAndEvidence(t *testing.T) {
	n := newNode(t, "grub")
	// fails upgrades the node to an image with the given fault, and waits for the fallback. It returns what the report command then collects.
	fails := func(fault string, cause ...string) string {
		t.Helper()
		outcome := n.start(n.catalog(NewVersion, n.image(fault, NewVersion, fault)), "--gate-timeout=90s")
		outcome.Want(1, append(cause, "RolledBack", "kubectl monok8s report --node board")...)
		t.Log(&outcome.Out)
		n.runsForGood(OldVersion)
		n.Plugin("report", "--node", "board", "--workload-logs", "--output", n.path("report.tar.gz")).Want(0, "!could not collect")
		n.Plugin("upgrade", "abort").Want(0)
		return ReadReport(t, n.path("report.tar.gz"))
	}

	Contains(t, fails("kubelet", "its kubelet was not running"), "evidence/board/kubelet.log", "unknown flag: --no-such-flag", "monok8s.slot=b", "slot b was not confirmed in time")
	Contains(t, fails("panic", "never started the agent"), "!evidence/board/")
	n.Kubectl("create", "-f", File(t, fussyDaemon)).Want(0)
	n.Kubectl("rollout", "status", "--timeout="+WaitTimeout.String(), "daemonset/fussy").Want(0)
	Contains(t, fails("nasty", "pod mono-system/fussy-", "exit code 7, Error"), "evidence/board/pod.log", "the-daemon cannot work here", "monok8s.slot=b", "evidence/board/kubelet.log")
}
