package integration

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestAnAgentIsHeldToItsOwnReport(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "agent", "--image", image).Want(0)
	for _, node := range []string{"a", "b"} {
		Check(t, c.Create(t.Context(), Node(node)))
		Eventually(t, func() error {
			return c.kubectlIn(fmt.Sprintf(`{"apiVersion":"monok8s.io/v1alpha1","kind":"OSUpgradeProgress","metadata":{"name":%q},
				"spec":{"nodeName":%[1]q,"image":{"version":"v1","url":"file:///i","checksum":%q}}}`, node, Checksum(nil)), "create", "-f", "-").Is(0)
		})
	}
	c.kubectl("run", "agent", "--image=i", `--overrides={"spec":{"nodeName":"a","serviceAccountName":"monok8s-agent"}}`).Want(0)
	patchWith := func(bound ...string) func(object, subresource, patch string) *Process {
		token := strings.TrimSpace(c.kubectl(append([]string{"create", "token", "monok8s-agent"}, bound...)...).Want(0))
		return func(object, subresource, patch string) *Process {
			return c.kubectl("--kubeconfig=/dev/null", "--server", c.Config.Host, "--insecure-skip-tls-verify", "--token", token,
				"patch", "osupgradeprogress", object, "--subresource="+subresource, "--type=merge", "-p", patch)
		}
	}
	const report = `{"status":{"agent":{"state":"Booted"}}}`
	patch := patchWith("--bound-object-kind=Pod", "--bound-object-name=agent")
	Eventually(t, func() error { return patch("b", "status", report).Is(1, "only on its own node") })
	patch("a", "status", report).Want(0)
	patch("a", "status", `{"status":{"phase":"Succeeded"}}`).Want(1, "only status.agent")
	patch("a", "", `{"spec":{"step":"Reboot"}}`).Want(1, "forbidden")
	patchWith()("a", "status", report).Want(1, "only on its own node")
}
