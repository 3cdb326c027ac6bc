package integration

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestUninstallSparesStrangers(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	c.kubectl("create", "configmap", "lookalike").Want(0)
	c.kubectl("label", "configmap", "lookalike", "app.kubernetes.io/part-of=monok8s", "app.kubernetes.io/managed-by=kubectl-monok8s",
		"app.kubernetes.io/name=monok8s-controller", "app.kubernetes.io/component=controller").Want(0)
	c.kubectl("create", "configmap", "monok8s-sshd").Want(0)
	c.install("sshd", "--authorized-keys", keysFile(t, "one")).Want(2, "configmap/monok8s-sshd exists without this plugin's labels")

	c.writesNothing(func() { c.run("uninstall", "--dry-run").Want(0, deployment+" deleted (dry run)") })
	c.run("uninstall", "--yes").Want(0, deployment+" deleted", "!customresourcedefinition", "!namespace/")
	c.run("uninstall", "--purge", "--yes").Want(0, "customresourcedefinition/osupgrades.monok8s.io deleted", "is kept, since it also holds configmap/lookalike")
	c.kubectl("delete", "configmap", "lookalike", "monok8s-sshd").Want(0)
	c.run("uninstall", "--purge", "--yes").Want(0, "namespace/mono-system deleted")
}

func TestPurgeSparesWhatIsNotOurs(t *testing.T) {
	c := newCluster(t)
	c.kubectl("create", "namespace", namespace).Want(0)
	c.kubectlIn(foreignCRD, "create", "-f", "-").Want(0)
	c.install("--image", image, "--skip-crds").Want(0, "!namespace/")
	c.run("uninstall", "--purge", "--yes").Want(0, "osupgrades.monok8s.io does not have this plugin's labels", "!namespace/")
	c.kubectl("get", "crd", "osupgrades.monok8s.io").Want(0)
	c.kubectl("get", "namespace", namespace, "-o", "yaml").Want(0, "Active", "!pod-security")
}

func TestUninstallOfOneComponentLeavesTheOthers(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "sshd", "agent", "--image", image, "--authorized-keys", keysFile(t, "one")).Want(0)
	c.run("uninstall", "controller", "--purge").Want(2, "the CRDs that the agent needs")
	c.run("uninstall", "sshd", "agent", "--yes").Want(0, "deployment/monok8s-sshd deleted", "validatingadmissionpolicy/monok8s-agent deleted", "!controller")
	c.inSync()
}

func TestALostRecordHidesNothing(t *testing.T) {
	c := newCluster(t)
	c.install("sshd", "--authorized-keys", keysFile(t, "laptop")).Want(0)
	c.kubectl("delete", "configmap", "monok8s-sshd-settings").Want(0)
	c.run("status").Want(1, "its settings record", "laptop")
	c.run("uninstall").Want(2, "deployment/monok8s-sshd exists", "install sshd again")
}

func TestForcingTheAgentOutAbortsTheRollout(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.install("agent").Want(0)
	r.pod("web", "a", nil)
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged")
	r.run("uninstall", "agent").Want(2, "under way")
	r.run("uninstall", "agent", "--force", "--yes").Want(0, "aborts rollout u")
	r.await("u", "Aborted a=Skipped b=Skipped")
}

func TestUninstallWithoutEveryRightRemovesNothing(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	limited := c.user("limited", everything("get", "list"),
		rbacv1.PolicyRule{Verbs: []string{"delete"}, APIGroups: []string{"", "apps"}, Resources: []string{"*"}},
		rbacv1.PolicyRule{Verbs: []string{"delete"}, APIGroups: []string{rbacv1.GroupName}, Resources: []string{"roles", "rolebindings", "clusterrolebindings"}})
	c.writesNothing(func() {
		c.run("uninstall", limited).Want(2, "delete clusterroles.rbac.authorization.k8s.io monok8s-controller\n", "monok8s-controller-reader", "Nothing was removed")
	})
	c.run("uninstall", "--yes").Want(0, "clusterrole/monok8s-controller deleted")
	c.run("uninstall", "--yes").Want(0, "Nothing to remove")
}
