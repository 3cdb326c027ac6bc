package integration

import (
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

func TestDryRunTakesKubectlsValues(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	file := "--catalog=" + File(t, catalog)
	for _, command := range []string{"install --wait=false --replicas=2", "uninstall", "upgrade start stable " + file, "upgrade follow stable " + file} {
		r.writesNothing(func() {
			for flag, suffix := range map[string]string{"": "(dry run)", "=true": "(dry run)", "=client": "(dry run)", "=server": "(server dry run)"} {
				r.run(strings.Fields(command+" --dry-run"+flag)...).Want(0, suffix)
			}
			r.run(strings.Fields(command+" --dry-run=maybe")...).Want(2, `"none", "server", or "client"`)
		})
	}
	offline := []string{"upgrade", "start", "stable", file, "--dry-run=client", "--name=u", "--limit-rate=2M", "-o"}
	Equal(t, "a large number", r.run(append(offline, "jsonpath={.spec.limitRate}")...).Want(0), "2000000")
	Equal(t, "the name", r.run(append(offline, "name")...).Want(0), "osupgrade/u\n")
	unknownNode := []string{"upgrade", "start", "stable", file, "--skip-node=z", "-o", "yaml"}
	r.run(append(unknownNode, "--dry-run=client")...).Want(0, "kind: OSUpgrade")
	r.run(append(unknownNode, "--dry-run=server")...).Want(2, "there is no such node")
	r.run("upgrade", "follow", "stable", file, "--dry-run=none", "--yes").Want(0, "osupgradepolicy/default applied\n")
	r.run("upgrade", "unfollow", "osupgradepolicy/default", "--yes").Want(0, "deleted")
}

func TestOutputAndNamesAreAsInKubectl(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.start("u", "paused: true")
	r.run("--version").Want(0, version)
	r.run("nodes", "-o", "yaml").Want(0, "nodes:\n- ", "  name: a\n")
	r.run("nodes", "-o", "wide").Want(0, "KUBELET", "AGENT", "DRILL")
	r.run("nodes", "node/b", "--no-headers").Want(0, "b  ", "!NODE", "!a  ")
	r.run("nodes", "c").Want(2, `there is no node "c"`)
	r.run("nodes", "-o", "jsonpath={.nodes[").Want(2, "jsonpath")
	r.run("nodes", "-o", "table").Want(2, "choose wide, name, json, yaml or jsonpath=TEMPLATE")
	Equal(t, "names", r.run("nodes", "-o", "jsonpath={.nodes[*].name}").Want(0), "a b")
	Equal(t, "nodes", r.run("nodes", "-o", "name").Want(0), "node/a\nnode/b\n")
	Equal(t, "upgrades", r.run("upgrade", "list", "-o", "name").Want(0), "osupgrade/u\n")
	Equal(t, "rollout", r.run("status", "-o", "jsonpath={.rollout.name}").Want(1), "u")
	r.run("ssh", "node/c").Want(255, "!not a valid node name", "!node/c")
	r.run("upgrade", "abort", "osupgrade.monok8s.io/u", "--yes").Want(0, "osupgrade/u is being aborted")
}

func TestStatusWatchPrintsAChange(t *testing.T) {
	r := newRollout(t, "a")
	watch := r.shell.Start(Plugin(t, version), "status", "-w")
	watch.Out.Await(t, "Rollout:    none")
	r.start("u", "")
	watch.Out.Await(t, "Rollout:    u is")
}

func TestUninstallAsksOffATerminalToo(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	c.writesNothing(func() { c.run("uninstall", "--purge").Want(2, "pass --yes") })
	c.shell.Feed("y\n").Run(Plugin(t, version), "uninstall").Want(0, deployment+" deleted")
}

func TestAnotherPluginVersionIsNoDriftAndSaysWhatThePodsRun(t *testing.T) {
	r := newRollout(t, "a")
	r.controllerIsReady()
	r.shell.Start(Plugin(t, version), "serve", "--health-addr=0", "--control-addr=0").Err.Await(t, "msg=leading")
	const newerVersion = "v1.3.0"
	newer := func(args ...string) *Process { return r.shell.Run(Plugin(t, newerVersion), args...) }
	newer("status").Want(0, "!has drifted", "drift was not checked", version, newerVersion)
	for range 2 {
		newer("install", "--wait=false").Want(0, "its pods go on running version "+version)
	}
	Contains(t, newer("status", "-o", "jsonpath={.builds.controller}").Want(0), version)
	newer("status").Want(0, "controller runs version "+version)
}

func TestOneClustersLoginDoesNotHoldUpTheOthers(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	config, port := Must(clientcmd.LoadFromFile(c.proxy.Kubeconfig))(t), filepath.Join(t.TempDir(), "port")
	const needsThePort = `mkdir "$0" || exit 1; sleep 1; rmdir "$0"; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t"}}'`
	cluster := config.Contexts[config.CurrentContext].Cluster
	// The login that hangs lets go of stderr, which the test would otherwise wait for.
	for name, script := range map[string]string{"site-1": needsThePort, "site-2": needsThePort, "site-3": needsThePort, "site-4": needsThePort, "site-5": "exec sleep 60 2>&-"} {
		config.Contexts[name] = &clientcmdapi.Context{Cluster: cluster, AuthInfo: name}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "sh", Args: []string{"-c", script, port, name},
		}}
	}
	path := File(t, string(Must(clientcmd.Write(*config))(t)))
	out := c.run("status", "--kubeconfig", path, "--contexts=site-*", "--request-timeout=15s").Want(1, "site-5: cannot log in", "has not answered")
	Equal(t, "sites that answered", strings.Count(out, "  not ready  "), 4)
}

func TestTheViewerCanProbeAndReadOnlyOurLogs(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	c.kubectl("create", "clusterrolebinding", "test-colleague", "--clusterrole=monok8s-controller-viewer", "--user=colleague").Want(0)
	c.kubectl("create", "rolebinding", "colleague", "--role=monok8s-controller-viewer", "--user=colleague").Want(0)
	for _, subresource := range []string{"--subresource=log", "--subresource=proxy"} {
		Eventually(t, func() error { return c.kubectl("auth", "can-i", "get", "pods", subresource, "--as=colleague").Is(0) })
		c.kubectl("auth", "can-i", "get", "pods", subresource, "--as=colleague", "--namespace=default").Want(1, "no")
	}
}

func TestACRDIsReadOnlyWhenItMayHaveChanged(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	const crd = "customresourcedefinition/osnodes.monok8s.io"
	Contains(t, c.run("diff", "-v=8").Err.String(), "!openAPIV3Schema")
	edited := strings.Replace(c.run("render", "--image", image).Want(0), "name: Age", "name: Years", 1)
	for _, edit := range []func() *Process{
		func() *Process {
			return c.kubectl("patch", crd, "--type=json", `-p=[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`)
		},
		func() *Process {
			return c.kubectlIn(edited, "apply", "--server-side", "--field-manager=kubectl-monok8s", "-f", "-")
		},
	} {
		edit().Want(0)
		c.run("diff").Want(1, "customresourcedefinition/", "name: Age")
		c.run("status").Want(1, "has drifted (customresourcedefinition/")
		c.install("--force-conflicts").Want(0)
		c.inSync()
	}
}

func TestTheControllersOwnRebootIsNoAlarmAndItsDeadNodeIsNamed(t *testing.T) {
	r := newRollout(t, "a")
	r.controllerIsReady()
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	controller := r.serveWith(controller.Options{})
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned")
	Check(t, controller.stop())
	var pod corev1.Pod
	Check(t, r.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "controller"}, &pod))
	r.remove(&pod)
	r.pod("controller", "a", func(again *corev1.Pod) { again.Labels, again.OwnerReferences = pod.Labels, pod.OwnerReferences })
	Eventually(t, func() error {
		return r.run("upgrade", "status").Is(0, "has not started again since that node's reboot", "!"+noController)
	})

	r.kubectl("patch", "osupgradeprogress", r.progress("a").Name, "--subresource=status", "--type=merge", `-p={"status":{"phases":[{"phase":"Rebooting","at":"2020-01-01T00:00:00Z"}]}}`).Want(0)
	r.kubectl("patch", "pod/controller", "--subresource=status", `-p={"status":{"conditions":[{"type":"Ready","status":"False"}]}}`).Want(0)
	r.setReady("a", corev1.ConditionUnknown)
	r.run("upgrade", "status").Want(1, "the controller's node a is NotReady", "!--namespace")
	r.run("status").Want(1, "0 of 1 pods ready; the other pods are on these NotReady nodes: a")
}
