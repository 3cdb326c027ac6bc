package integration

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const memoryPatch = `apiVersion: apps/v1
kind: Deployment
metadata: {name: monok8s-controller}
spec:
  template:
    spec:
      containers: [{name: controller, resources: {limits: {memory: 0.5Gi}}}]
`

const agentPatch = "{kind: DaemonSet, metadata: {name: monok8s-agent, annotations: {owner: edge}}}\n"

func (c *cluster) format(component string) string {
	return c.kubectl("get", "configmap", "monok8s-"+component+"-settings", "-o", "jsonpath={.data.format}").Want(0)
}

func TestSettingsGoIntoAFileAndComeBack(t *testing.T) {
	c := newCluster(t)
	c.run("settings").Want(1, "nothing is installed")
	c.install("controller", "sshd", "agent", "--image", image, "--label=version=1.10", "--replicas=2", "--authorized-keys", keysFile(t, "one", "two")).Want(0)
	c.install("--toleration=dedicated=edge:NoSchedule", "--proxy=http://user:$(pass)@proxy:3128", "--no-proxy=.lan", "--patch", File(t, memoryPatch+"---\n"+agentPatch)).Want(0)
	Equal(t, "the format", c.format("controller"), "2")
	c.kubectl("get", "deployments,daemonsets", "-o", "yaml").Want(0, "memory: 512Mi", "owner: edge", "key: dedicated", "http://proxy:3128", "!(pass)", "!HTTP_PROXY")
	c.inSync()

	file := File(t, c.run("settings").Want(0, "agent:", "controller:", "sshd:", `version: "1.10"`))
	Equal(t, "diff -f", c.run("diff", "-f", file).Want(0), "")
	Equal(t, "diff -o json", c.run("diff", "-f", file, "-o", "json").Want(0), "{\n  \"changes\": []\n}\n")
	c.kubectlIn(c.run("render", "-f", file).Want(0), "diff", "--server-side", "--field-manager=kubectl-monok8s", "-f", "-").Want(0)

	// A settings file replaces the remembered settings of only the components that it lists. A flag overrides the file.
	c.install("-f", File(t, "controller: {replicas: 3, image: other:1}"), "--replicas=1").Want(0, "poddisruptionbudget/monok8s-controller deleted", "!monok8s-agent", "agent is installed but is not in the settings file")
	Equal(t, "settings", c.run("settings", "controller").Want(0), "controller:\n  image: other:1\n  replicas: 1\n")
	c.install("agent", "--toleration=dedicated-", "--proxy=", "--no-proxy=", "--patch", File(t, "{kind: DaemonSet, metadata: {name: monok8s-agent}}")).Want(0)
	c.run("settings", "agent").Want(0, "!toleration", "!roxy", "!patches")
	c.kubectl("get", "daemonsets", "-o", "yaml").Want(0, "!owner: edge")
}

func TestDiffGivesJSON(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	changes := decode[map[string][]map[string]string](t, c.run("diff", "--replicas=2", "-o", "json").Want(1))["changes"]
	var got []string
	for _, change := range changes {
		got = append(got, fmt.Sprintf("%s %s %s/%s", change["action"], change["kind"], change["namespace"], change["name"]))
	}
	Equal(t, "changes", strings.Join(got, ", "), "update ConfigMap mono-system/monok8s-controller-settings, "+
		"create PodDisruptionBudget mono-system/monok8s-controller, update Deployment mono-system/monok8s-controller")
	Contains(t, changes[2]["diff"], "-  replicas: 1\n+  replicas: 2\n")
	c.run("diff", "-v=6").Want(0, "GET", "/deployments/monok8s-controller", "200 OK")
	c.run("diff").Want(0, "!GET")
}

func TestAPatchThatFluxAppliedIsInSync(t *testing.T) {
	c := newCluster(t)
	rendered := c.run("render", "--image", image, "--patch", File(t, memoryPatch)).Want(0)
	c.kubectlIn(rendered, "apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-").Want(0)
	c.inSync()
	c.run("status", "-o", "json").Want(1, `"drift": []`)
}

func TestARecordOfANewerPluginIsShownAndNotChanged(t *testing.T) {
	for _, format := range []string{"2", "3"} {
		t.Run("format "+format, func(t *testing.T) {
			c := newCluster(t)
			c.install("--image", image).Want(0)
			c.kubectl("patch", "configmap", "monok8s-controller-settings", "-p", `{"data":{"format":"`+format+`","settings":"image: `+image+`\nfromTheFuture: true\n"}}`).Want(0)
			c.writesNothing(func() {
				for _, command := range []string{"diff", "install", "settings"} {
					c.run(command).Want(2, "a newer plugin is needed", "!--reset")
				}
				c.run("status").Want(1, "0 of 1 ready  unknown  "+image, "a newer plugin is needed", "!error")
			})
			Check(t, c.Create(t.Context(), Node("a")))
			c.kubectl("create", "serviceaccount", "default").Want(0)
			c.shell.Start(Plugin(t, version), "ssh", "a", "--", "true")
			Eventually(t, func() error { return c.kubectl("get", "jobs", "-o", "wide").Is(0, image) })
		})
	}
}

func TestAFormat2RecordOpensWhole(t *testing.T) {
	c := newCluster(t)
	Install(t, c.Client, "controller")
	c.kubectl("apply", "--server-side", "--field-manager=kubectl-monok8s", "-f", "testdata/format-2.yaml").Want(0)
	settings := func() string {
		return c.kubectl("get", "configmap", "monok8s-controller-settings", "-o", "jsonpath={.data.settings}").Want(0)
	}
	before := settings()
	c.install().Want(0)
	Equal(t, "settings", settings(), before)
	c.kubectl("get", deployment, "-o", "yaml").Want(0, "memory: 512Mi", "key: dedicated", "proxy.example", ".lan")
}
