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
	// agentWith returns a REST client with a token for the agent's service account. `bound` holds any flags that bind the token to a pod.
	// The test cannot send its writes with kubectl, because kubectl would first make a request for which the agent has no permission.
	agentWith := func(bound ...string) rest.Interface {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = strings.TrimSpace(c.kubectl(append([]string{"create", "token", "monok8s-agent"}, bound...)...).Want(0))
		return Must(kube.New(config))(t).Typed.Discovery().RESTClient()
	}
	send := func(request *rest.Request, path, body string, want ...string) error {
		return Holds(fmt.Sprint(request.AbsPath("/apis/monok8s.io/v1alpha1", path).Body([]byte(body)).Do(t.Context()).Error()), want...)
	}
	agent, unbound := agentWith("--bound-object-kind=Pod", "--bound-object-name=agent"), agentWith()
	patch := func(path, patch string, want ...string) error {
		return send(agent.Patch(types.MergePatchType), "osupgradeprogresses/"+path, patch, want...)
	}
	const report = `{"status":{"agent":{"state":"Booted"}}}`
	Eventually(t, func() error { return patch("b/status", report, "only on its own node") })
	Check(t, patch("a/status", report, "<nil>"))
	Check(t, patch("a/status", `{"status":{"phase":"Succeeded"}}`, "only status.agent"))
	Check(t, patch("a/status", `{"status":{"reason":"Soaking"}}`, "only status.agent"))
	Check(t, patch("a", `{"spec":{"step":"Reboot"}}`, "forbidden", "cannot patch"))
	Check(t, send(unbound.Patch(types.MergePatchType), "osupgradeprogresses/a/status", report, "only on its own node"))

	osNode := func(name, resourceVersion string) string {
		return fmt.Sprintf(`{"apiVersion":"monok8s.io/v1alpha1","kind":"OSNode","metadata":{"name":%q,"resourceVersion":%q},"status":{"version":"v1"}}`, name, resourceVersion)
	}
	Check(t, send(agent.Post(), "osnodes", osNode("b", ""), "only on its own node"))
	Check(t, send(unbound.Post(), "osnodes", osNode("a", ""), "only on its own node"))
	Check(t, send(agent.Post(), "osnodes", osNode("a", ""), "<nil>"))
	c.kubectlIn(osNode("b", ""), "create", "-f", "-").Want(0)
	for name, want := range map[string]string{"a": "<nil>", "b": "only on its own node"} {
		current := c.kubectl("get", "osnode", name, "-o", "jsonpath={.metadata.resourceVersion}").Want(0)
		Check(t, send(agent.Put(), "osnodes/"+name, osNode(name, current), want))
	}
	Check(t, send(agent.Delete(), "osnodes/a", "", "cannot delete"))
}
