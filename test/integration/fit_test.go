package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestAClusterThatIsTooOldIsRefusedByItsVersion(t *testing.T) {
	c := newCluster(t)
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/version" {
			fmt.Fprint(w, `{"gitVersion":"v1.30.14+k3s1"}`)
			return
		}
		next.ServeHTTP(w, r)
	})
	c.writesNothing(func() { c.install("--image", image).Want(2, "runs Kubernetes v1.30.14+k3s1", "needs 1.31 or later") })
	c.run("uninstall", "--purge", "--yes").Want(0)
}

func TestWhatOutlivesItsNamespaceIsUninstalled(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "agent", "--image", image).Want(0)
	// Delete the namespace's contents, as deleting the namespace would. The cluster-scoped objects remain.
	c.kubectl("delete", "configmaps,deployments,daemonsets,services,serviceaccounts,roles,rolebindings,resourcequotas", "--all").Want(0)
	c.install("--namespace=other", "--image", image).Want(2, "already installed in namespace mono-system")
	c.run("uninstall", "--purge", "--yes").Want(0, "clusterrolebinding/monok8s-agent deleted")
	c.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name").Want(0, "!monok8s")
	Eventually(t, func() error { return c.install("--namespace=other", "--image", image).Is(0) })
}

// withLogin returns a shell whose kubeconfig runs script as its credential plugin, and a function that returns how often script has run.
func (c *cluster) withLogin(script string) (Shell, func() int) {
	config, runs := Must(clientcmd.LoadFromFile(c.proxy.Kubeconfig))(c.t), File(c.t, "")
	config.AuthInfos["test"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "sh", Args: []string{"-c", `printf x >>"$0"; ` + script, runs},
	}}
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	Check(c.t, clientcmd.WriteToFile(*config, path))
	return c.shell.With("KUBECONFIG=" + path), func() int { return len(Must(os.ReadFile(runs))(c.t)) }
}

func TestACredentialPluginRunsOnceAndMayTakeItsTime(t *testing.T) {
	c := newCluster(t)
	failing, runs := c.withLogin("echo your session has expired >&2; exit 1")
	failing.Run(Plugin(t, version), "diff").Want(2, "your session has expired", "cannot log in", "!cannot reach")
	Equal(t, "runs", runs(), 1)

	slow, runs := c.withLogin(`sleep 35; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t"}}'`)
	slow.Run(Plugin(t, version), "install", "--wait=false", "--image", image).Want(0)
	Equal(t, "runs", runs(), 1)
}

func TestALinkOf2000BytesASecondIsEnough(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	server := strings.TrimSuffix(strings.TrimPrefix(c.Config.Host, "https://"), "/")
	link := NewLink(t, server, 0, 2000)
	far := c.shell.With("KUBECONFIG=" + File(t, strings.Replace(string(Must(os.ReadFile(c.Kubeconfig))(t)), server, link.Address, 1)))
	far.Run(Plugin(t, version), "diff").Want(0)
	Equal(t, "connections", link.Connections.Load(), 1)
}

func TestALinkOnWhichNothingMovesIsGivenUp(t *testing.T) {
	c := newCluster(t)
	c.proxy.Meddle(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	c.run("diff").Want(2, "cannot reach the API server", "nothing has arrived for 25s")
}

func TestAnEditThatNoApplyCanUndoIsDrift(t *testing.T) {
	for name, edit := range map[string][]string{
		"defaults of another strategy": {"deployment/monok8s-sshd", "-p", `{"spec":{"strategy":{"type":"RollingUpdate"}}}`},
		"another kind of probe": {deployment, "-p",
			`{"spec":{"template":{"spec":{"containers":[{"name":"controller","livenessProbe":{"httpGet":null,"tcpSocket":{"port":8080}}}]}}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.install("--image", image, "--authorized-keys", keysFile(t, "one")).Want(0)
			c.kubectl(append([]string{"patch"}, edit...)...).Want(0)
			c.writesNothing(func() {
				c.run("diff").Want(1, "--force-conflicts", "kubectl-patch", "!yourself")
				c.install().Want(2, "--force-conflicts")
			})
			c.install("--force-conflicts").Want(0, edit[0]+" updated")
			c.inSync()
			c.kubectl("get", edit[0], "--show-managed-fields", "-o", "yaml").Want(0, "!-replace", "!tcpSocket")
			c.writesNothing(func() { c.install().Want(0) })
		})
	}
}

// As on GKE, this test's API server admits system-node-critical pods only in a namespace that has a ResourceQuota for them.
func TestCriticalPodsAreAllowedWhereTheyNeedAQuota(t *testing.T) {
	t.Parallel()
	c := Must(Start("admission-control-config-file", File(t, `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [
		{"name": "ResourceQuota", "configuration": {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration", "limitedResources": [
			{"resource": "pods", "matchScopes": [{"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}]}]}}]}`)))(t)
	t.Cleanup(func() { Check(t, c.Stop()) })
	Install(t, c.Client, component.Controller, component.Agent)
	ctx := t.Context()
	template := Must(c.Typed.AppsV1().DaemonSets(namespace).Get(ctx, "monok8s-agent", metav1.GetOptions{}))(t).Spec.Template
	create := func(namespace string) error {
		return c.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "agent"}, Spec: template.Spec})
	}
	Eventually(t, func() error { return Holds(fmt.Sprint(create("default")), "insufficient quota") })
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "monok8s-agent"}}
	// Fill in the quota's status, as the ResourceQuota controller of a real cluster would.
	Check(t, EditStatus(ctx, c.Client, quota, func() {
		quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{corev1.ResourcePods: {}}}
	}))
	Eventually(t, func() error { return create(namespace) })
}
