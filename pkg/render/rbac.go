package render

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// allow returns a rule that grants the space-separated verbs on a resource. If names are given, the rule covers only those objects.
func allow(verbs, group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         strings.Fields(verbs),
		APIGroups:     []string{group},
		Resources:     []string{resource},
		ResourceNames: names,
	}
}

func (b builder) serviceAccount() *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: b.meta(), AutomountServiceAccountToken: new(true)}
}

func (b builder) clusterRoleBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: b.clusterMeta(), RoleRef: b.roleRef("ClusterRole"), Subjects: b.subjects()}
}

func (b builder) roleRef(kind string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: b.name()}
}

func (b builder) subjects() []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: b.name(), Namespace: b.namespace}}
}

// viewer returns a read-only role for drift checks and dashboards. The role is enough for the commands "diff --server-side=false",
// "status", "nodes" and "upgrade status". It is not aggregated into the built-in view role, because an upgrade's spec may hold a signed
// URL, which is a credential that not every viewer should see.
func (b builder) viewer() *rbacv1.ClusterRole {
	configMaps := []string{component.Name(SSHD), component.Outbox}
	for _, name := range component.All() {
		configMaps = append(configMaps, component.RecordName(name))
	}
	onEach := func(verbs, group, resources string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
	}
	role := &rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{
		allow("get", "", "configmaps", configMaps...),
		onEach("get", "", "namespaces serviceaccounts services resourcequotas"),
		onEach("get list watch", "", "nodes"),
		onEach("list", "", "pods events"),
		onEach("get list", "apps", "deployments daemonsets replicasets"),
		onEach("get", "policy", "poddisruptionbudgets"),
		onEach("get", rbacv1.GroupName, "roles rolebindings clusterroles clusterrolebindings"),
		onEach("get", "apiextensions.k8s.io", "customresourcedefinitions"),
		onEach("get", "admissionregistration.k8s.io", "validatingadmissionpolicies validatingadmissionpolicybindings"),
		onEach("get", "coordination.k8s.io", "leases"),
		onEach("get list watch", v1alpha1.Group, strings.Join([]string{v1alpha1.UpgradeResource, v1alpha1.ProgressResource, v1alpha1.NodeResource, v1alpha1.PolicyResource}, " ")),
	}}
	role.Name = component.Viewer
	return role
}

// podViewer returns the viewer's role in our namespace, for "probe" and our pods' logs. In the ClusterRole, these rules would cover every
// workload of the cluster.
func (b builder) podViewer() *rbacv1.Role {
	role := &rbacv1.Role{ObjectMeta: b.meta(), Rules: []rbacv1.PolicyRule{allow("get list", "", "pods"), allow("get", "", "pods/log"), allow("get", "", "pods/proxy")}}
	role.Name = component.Viewer
	return role
}
