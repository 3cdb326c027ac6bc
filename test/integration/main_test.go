// Package integration runs the built plugin, and the controller, against a real API server.
package integration

import (
	"encoding/json"
	"path/filepath"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const (
	namespace  = component.DefaultNamespace
	version    = "v1.2.0"
	image      = "registry.example/monok8s:v1"
	deployment = "deployment/monok8s-controller"
)

func TestMain(m *testing.M) { Main(m) }

// cluster is an empty control plane. The plugin reaches it through a proxy, with which a test can observe or alter requests.
type cluster struct {
	*ControlPlane

	t     *testing.T
	proxy *Proxy
	shell Shell
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	c := &cluster{ControlPlane: Borrow(t), t: t}
	c.proxy = NewProxy(t, c.Client)
	c.shell = Shell{T: t}.With("KUBECONFIG="+c.proxy.Kubeconfig, "HOME="+t.TempDir(), "KUBECTL_EXTERNAL_DIFF=")
	return c
}

func (c *cluster) run(args ...string) *Process {
	c.t.Helper()
	return c.shell.Run(Plugin(c.t, version), args...)
}

// install runs the install command with --wait=false, because there is no kubelet to run the pods.
func (c *cluster) install(args ...string) *Process {
	c.t.Helper()
	return c.run(append([]string{"install", "--wait=false"}, args...)...)
}

func (c *cluster) kubectlIn(stdin string, args ...string) *Process {
	c.t.Helper()
	return c.shell.Feed(stdin).Run(filepath.Join(c.Programs, "kubectl"), append([]string{"--kubeconfig", c.Kubeconfig, "-n", namespace}, args...)...)
}

func (c *cluster) kubectl(args ...string) *Process {
	c.t.Helper()
	return c.kubectlIn("", args...)
}

// writesNothing fails the test if any write request passes through the proxy while f runs. Dry runs do not count.
func (c *cluster) writesNothing(f func()) {
	c.t.Helper()
	c.proxy.Writes()
	f()
	if writes := c.proxy.Writes(); len(writes) > 0 {
		c.t.Fatalf("unexpected writes: %q", writes)
	}
}

// inSync fails the test unless both diff and diff --server-side=false find no differences.
func (c *cluster) inSync() {
	c.t.Helper()
	Equal(c.t, "diff", c.run("diff").Want(0), "")
	Equal(c.t, "read-only diff", c.run("diff", "--server-side=false").Want(0), "")
}

// user creates a user who has only the given permissions, and returns the --as flag for that user.
func (c *cluster) user(name string, rules ...rbacv1.PolicyRule) string {
	c.t.Helper()
	meta := metav1.ObjectMeta{Name: "test-" + name}
	Check(c.t, c.Create(c.t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}))
	Check(c.t, c.Create(c.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: name}},
	}))
	config := *c.Config
	config.Impersonate.UserName = name
	as, rule := Must(kube.New(&config))(c.t), rules[0]
	// Wait for the permissions to take effect. The API server's authorizer learns of new RBAC objects through a watch, with a delay.
	Eventually(c.t, func() error {
		permission := kube.Permission{Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
		if lacking, err := as.Lacks(c.t.Context(), []kube.Permission{permission}); err != nil || len(lacking) > 0 {
			return &kube.MissingPermissionsError{Permissions: lacking}
		}
		return nil
	})
	return "--as=" + name
}

func everything(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{"*"}, Resources: []string{"*"}}
}

func keysFile(t *testing.T, comments ...string) string {
	t.Helper()
	var content string
	for _, comment := range comments {
		line, _ := PublicKey(comment)
		content += line
	}
	return File(t, content)
}

func decode[T any](t *testing.T, data string) (value T) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(data), &value))
	return value
}
