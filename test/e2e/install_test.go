//go:build e2e

// Package e2e runs the plugin through kubectl, against real kubelets. See hack/e2e.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const controllerPods = "-l=app.kubernetes.io/component=controller"

// asUser creates a user who has only the documented permissions of the given commands, and returns the --as flag for that user.
func asUser(l Live, name string, commands ...string) string {
	l.T.Helper()
	var rules []any
	for _, command := range commands {
		for _, rule := range DocumentedPermissions(l.T, command) {
			rules = append(rules, rule)
		}
	}
	l.Run("kubectl", "apply", "-f", File(l.T, fmt.Sprintf(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":%q},"rules":%s}`,
		name, Must(json.Marshal(rules))(l.T)))).Want(0)
	l.Kubectl("create", "clusterrolebinding", name, "--clusterrole", name, "--user", name).Want(0)
	Eventually(l.T, func() error { return l.Kubectl("get", "pods", "--as", name).Is(0) })
	return "--as=" + name
}

// retag adds the name `to` to the container image `from`, on node-1 and node-2. It returns the new name.
func retag(l Live, from, to string) string {
	for _, node := range []string{"node-1", "node-2"} {
		l.On(node, "ctr -n k8s.io images tag --force "+from+" "+to)
	}
	return to
}

func TestInstallDiffProbeChangeAndUninstall(t *testing.T) {
	l := NewLive(t)
	l.Plugin("install", "--image", l.Image).Want(0, "controller is ready")
	Equal(t, "diff", l.Plugin("diff").Want(0), "")
	l.Plugin("probe", asUser(l, "prober", "probe")).Want(0, "healthy", "healthz stuck-reconcile", "readyz caches", "!port-forward")
	l.Plugin("probe", asUser(l, "forwarder", "ssh")).Want(0, "by port-forward: healthy")
	l.Plugin("probe", asUser(l, "lister", "nodes")).Want(2, "forbidden", "pods/proxy")
	Eventually(t, func() error { return l.Plugin("status").Is(0, "1 of 1 ready", "Leader:     monok8s-controller-") })

	other := retag(l, l.Image, "localhost/other:2")
	l.Plugin("diff", "--image", other).Want(1, "-        image: "+l.Image, "+        image: "+other)
	l.Plugin("install", "--image", other).Want(0, "deployment/monok8s-controller updated")
	Equal(t, "diff", l.Plugin("diff").Want(0), "")

	l.Plugin("install", "--reset").Want(2, "no node matches")
	l.Kubectl("label", "node", "node-1", "monok8s.io/node-control=true").Want(0)
	t.Cleanup(func() { l.Kubectl("label", "node", "node-1", "monok8s.io/node-control-").Want(0) })
	// --reset also drops the remembered --image, so this install uses the default image.
	l.Plugin("install", "--reset").Want(0, "controller is ready")

	l.Plugin("uninstall", "--purge", "--yes").Want(0, "namespace/mono-system deleted")
	l.Kubectl("wait", "--for=delete", "--timeout=2m", "namespace/mono-system").Want(0)
	l.Plugin("probe").Want(1, "no pod")
}

func TestInstallNamesWhyPodsAreNotReady(t *testing.T) {
	l := NewLive(t)
	// names runs an install whose pods cannot become ready, which must give the cause once.
	names := func(cause []string, args ...string) *Process {
		t.Helper()
		run := l.Plugin(append([]string{"install", "--reset"}, args...)...)
		run.Want(1, append(cause, "!is ready")...)
		Equal(t, "times that the cause is given", strings.Count(run.Err.String(), cause[0]), 1)
		return run
	}
	interrupted := l.Start("kubectl", "monok8s", "install", "--image=localhost/missing:0")
	interrupted.Err.Await(t, "0 of 1 pods ready")
	Check(t, interrupted.Process.Signal(os.Interrupt))
	interrupted.Want(2, "interrupted", "!is ready")

	// The container cannot start, because the busybox image has no program called "controller".
	names([]string{"crashed"}, "--image=localhost/busybox:test").Want(1, "exit code 128", "its log ends", "executable file not found")
	names([]string{"cannot pull image localhost/missing:1"}, "--image=localhost/missing:1")
	names([]string{"/no/such/folder is not a directory"}, "sshd", "--image", l.Image, "--sshd-node=node-1",
		"--authorized-keys", l.KeyPair("")+".pub", "--host-var=/no/such/folder")
	l.Plugin("uninstall", "sshd", "--yes").Want(0)

	l.Kubectl("taint", "nodes", "--all", "busy=yes:NoSchedule").Want(0)
	names([]string{"no node can take", "untolerated taint"}, "--image", l.Image)
	l.Kubectl("taint", "nodes", "--all", "busy-", "CriticalAddonsOnly=true:NoExecute", "node-role.kubernetes.io/master:NoSchedule").Want(0)
	names([]string{"pass --toleration CriticalAddonsOnly=true:NoExecute"}, "--image", l.Image)
	l.Plugin("install", "--toleration", "CriticalAddonsOnly=true:NoExecute").Want(0, "controller is ready")
	l.Kubectl("taint", "nodes", "--all", "CriticalAddonsOnly-", "node-role.kubernetes.io/master-").Want(0)

	// This patch gives the pods a wrong port for the API server. The plugin can still reach the API server.
	lost := File(t, `{kind: Deployment, metadata: {name: monok8s-controller}, spec: {template: {spec: {containers: [{name: controller, env: [{name: KUBERNETES_SERVICE_PORT, value: "444"}]}]}}}}`)
	names([]string{"fails its check api: cannot reach the API server"}, "--image", l.Image, "--patch", lost)
	l.Plugin("status").Want(1, "fails its check api: cannot reach the API server")

	l.Kubectl("create", "quota", "none", "--hard=pods=0").Want(0)
	t.Cleanup(func() { l.Kubectl("delete", "quota", "none").Want(0) })
	names([]string{"refuses to create the pod", "quota"}, "--image", l.Image, "--label=new=pods")
}

func TestInstallUpdatesTheLiveAgentsAndNamesTheDeadNode(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.PowerOff("node-1")
	Eventually(t, func() error { return Holds(b.Get("{.spec.taints}", "node", "node-1"), "unreachable") })
	b.Plugin("install", "agent", "--label=new=yes", "--timeout=2m").Want(1, "1 of 2 pods ready", "NotReady nodes are back: node-1")
	Equal(t, "the new agents", b.Get("{.items[*].spec.nodeName}", "pods", "-l=new=yes", "--field-selector=status.phase=Running"), "node-2")
}

func TestProxyOrImageThatIsMistypedLeavesTheWorkingPods(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	pods := func() string {
		return b.Get("{.items[*].metadata.uid}", "pods", "-l=app.kubernetes.io/component in (agent,controller)")
	}
	before := pods()
	refused := b.Plugin("install", "--image=localhost/mistyped:1")
	refused.Want(2, "cannot pull image localhost/mistyped:1", "the old pods keep running")
	Equal(t, "errors", strings.Count(refused.Err.String(), "cannot pull"), 1)
	b.Plugin("install", "--proxy=http://proxy.example", "--proxy-secret=mistyped").Want(2, `secret "mistyped" not found`)
	Equal(t, "the pods", pods(), before)
	b.Plugin("ssh", "node-1", "--", "hostname").Want(0, "node-1")
}
