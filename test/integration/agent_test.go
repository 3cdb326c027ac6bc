package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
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
	// The agent patches by hand, as kubectl would first ask for a right that the agent does not need.
	patchWith := func(bound ...string) func(path, patch string, want ...string) error {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = strings.TrimSpace(c.kubectl(append([]string{"create", "token", "monok8s-agent"}, bound...)...).Want(0))
		agent := Must(kube.New(config))(t).Typed.Discovery().RESTClient()
		return func(path, patch string, want ...string) error {
			request := agent.Patch(types.MergePatchType).AbsPath("/apis/monok8s.io/v1alpha1/osupgradeprogresses", path).Body([]byte(patch))
			return Holds(fmt.Sprint(request.Do(t.Context()).Error()), want...)
		}
	}
	const report = `{"status":{"agent":{"state":"Booted"}}}`
	patch := patchWith("--bound-object-kind=Pod", "--bound-object-name=agent")
	Eventually(t, func() error { return patch("b/status", report, "only on its own node") })
	Check(t, patch("a/status", report, "<nil>"))
	Check(t, patch("a/status", `{"status":{"phase":"Succeeded"}}`, "only status.agent"))
	Check(t, patch("a", `{"spec":{"step":"Reboot"}}`, "forbidden", "cannot patch"))
	Check(t, patchWith()("a/status", report, "only on its own node"))
}
