package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestWhatCannotBeReadIsNeverASuccess(t *testing.T) {
	r := newRollout(t, "a")
	r.controllerIsReady()
	r.lead()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	for resource, commands := range map[string][]string{
		"osupgradepolicies": {"status"}, "osnodes": {"status", "nodes", "upgrade status"}, "osupgrades": {"status", "upgrade list"}, "leases": {"status", "nodes", "upgrade status"},
	} {
		rules := slices.Concat(DocumentedPermissions(t, "status"), DocumentedPermissions(t, "nodes"), DocumentedPermissions(t, "upgrade status"))
		as := r.user("without-"+resource, slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == resource })...)
		for _, command := range commands {
			r.run(append(strings.Fields(command), as)...).Want(2, resource, "forbidden")
		}
	}
}

// failReads answers each read of a path with this ending itself, as a gateway in front of the API server does. Access reviews still pass.
func (c *cluster) failReads(ending, message string, code int) {
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ending) {
			http.Error(w, message, code)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestWhatIsRefusedIsNotTakenForAbsent(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "sshd", "agent", "--image", image, "--authorized-keys", keysFile(t, "one")).Want(0)
	for path, commands := range map[string][]string{
		"configmaps/monok8s-agent-settings": {"status", "diff", "install --wait=false", "uninstall --yes", "uninstall controller --purge --yes"},
		"configmaps/monok8s-sshd":           {"status", "diff", "uninstall sshd --yes"},
		"daemonsets/monok8s-agent":          {"status", "diff", "install --wait=false", "uninstall --yes"},
		"namespaces/" + namespace:           {"diff", "uninstall --purge --yes"},
		"v1/nodes":                          {"uninstall --yes", "uninstall --purge --yes"},
	} {
		c.failReads(path, "the gateway says no", http.StatusForbidden)
		missing := strings.ReplaceAll(strings.TrimPrefix(path, "v1/"), "/", " ")
		for _, command := range commands {
			c.writesNothing(func() { c.run(strings.Fields(command)...).Want(2, append(strings.Fields(missing), "permission")...) })
		}
	}
}

func TestARollbackDoesNotLoseItsPolicysSettingsToAFailedRequest(t *testing.T) {
	r, publisher := newReadyRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	publisher.Publish(catalog)
	r.follow(publisher, "--skip-drain").Want(0)
	r.lead()
	r.await("default-1", "Succeeded a=Succeeded")
	r.failReads("osupgradepolicies", "the gateway says no", http.StatusBadGateway)
	for _, action := range []string{"rollback", "reboot"} {
		r.run("upgrade", action, "--yes", "--wait=false").Want(2, "the policies", "!created")
	}
}
