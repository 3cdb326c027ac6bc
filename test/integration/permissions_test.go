package integration

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func TestAReaderIsToldEveryMissingPermission(t *testing.T) {
	c := newCluster(t)
	reader := c.user("reader", everything("get", "list"))
	want := []string{"patch, create deployments.apps monok8s-controller", "patch, create namespaces", "escalate", "bind", "--server-side=false", "!unchanged", "!+++"}
	c.run("diff", reader, "--image", image).Want(2, want...)
	c.install("--image", image).Want(0)
	c.run("diff", reader).Want(2, "patch deployments.apps", "patch services", "--server-side=false", "!unchanged", "!+++")
	c.run("diff", "--as=nobody", "--server-side=false").Want(2, "get deployments.apps", "get configmaps", "!+++")
}

func TestHoldingEveryGrantedPermissionStandsInForBind(t *testing.T) {
	c := newCluster(t)
	rules := []rbacv1.PolicyRule{everything("get", "list", "create", "patch")}
	for _, o := range Must(render.Objects(render.Controller, namespace, render.Settings{}))(t) {
		var role rbacv1.Role
		Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &role))
		rules = append(rules, role.Rules...)
	}
	c.writesNothing(func() { c.install(c.user("short", rules[0]), "--image", image).Want(2, "escalate, bind clusterroles") })
	c.install(c.user("holder", rules...), "--image", image).Want(0, deployment+" created")
}

// The commands ssh and probe need running pods, so their permissions are checked by the end-to-end tests instead.
func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	r := newRollout(t, "a")
	r.lead()
	as := func(command string) string {
		return r.user(strings.NewReplacer(" ", "-", "=", "-").Replace(command), DocumentedPermissions(t, command)...)
	}
	installer := as("install")
	r.install(installer, "controller", "sshd", "agent", "--image", image, "--replicas=2", "--authorized-keys", keysFile(t, "one")).Want(0, "!warning")
	r.run("install", installer, "--replicas=1", "--timeout=1s").Want(1, "deleted", "not ready in time")
	r.run("diff", as("diff"), "--label=a=b").Want(1, "!warning")
	r.run("diff", as("diff --server-side=false"), "--server-side=false").Want(0, "!warning")
	r.run("settings", as("settings")).Want(0)
	r.run("status", as("status")).Want(1, "COMPONENT")

	r.readyAgentPod("a")
	// Hold the node in staging. Otherwise the rollout could end before the test runs "upgrade skip".
	r.faults.Store("a", stopsBefore(v1alpha1.AgentStaged))
	r.run("nodes", as("nodes")).Want(0, "yes")
	operator := as("upgrade")
	r.run("upgrade", "start", "stable", operator, "--catalog", File(t, catalog), "--yes", "--paused", "--timeout=1s").Want(1, "stopped waiting because --timeout has expired", "!not known", "!cannot determine which workloads", "!cannot finish checking")
	r.run("upgrade", "status", as("upgrade status")).Want(0)
	r.run("upgrade", "resume", operator).Want(0)
	r.run("upgrade", "retry", operator).Want(2, "nothing to retry")
	r.run("upgrade", "skip", operator, "--node=a").Want(0)
	r.run("upgrade", "status", operator, "--watch").Want(0, "Succeeded")
	r.run("uninstall", as("uninstall"), "--purge", "--force", "--yes").Want(0, "customresourcedefinition/osupgrades.monok8s.io deleted")
}
