package render

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (b builder) controller() (objects []runtime.Object, err error) {
	if !b.SkipCRDs {
		if objects, err = b.crds(); err != nil {
			return nil, err
		}
	}
	objects = append(objects,
		b.serviceAccount(),
		b.controllerClusterRole(),
		b.clusterRoleBinding(),
		b.controllerRole(),
		&rbacv1.RoleBinding{ObjectMeta: b.meta(), RoleRef: b.roleRef("Role"), Subjects: b.subjects()},
		&corev1.Service{ObjectMeta: b.meta(), Spec: corev1.ServiceSpec{
			Selector: component.Selector(b.component),
			Ports: []corev1.ServicePort{{
				Name:       component.ControlPortName,
				Port:       component.ControlPort,
				Protocol:   corev1.ProtocolTCP,
				TargetPort: intstr.FromString(component.ControlPortName),
			}},
		}},
	)
	objects = append(append(objects, b.reader()...), b.viewer(), b.podViewer())
	// The outbox is the ConfigMap for unsent notifications. It is rendered empty here, so that the controller needs no
	// permission to create ConfigMaps.
	if b.NotifySecret != "" {
		outbox := &corev1.ConfigMap{ObjectMeta: b.meta()}
		outbox.Name = component.Outbox
		objects = append(objects, outbox)
	}
	if b.Replicas > 1 {
		objects = append(objects, &policyv1.PodDisruptionBudget{
			ObjectMeta: b.meta(),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: b.selector(), MaxUnavailable: new(intstr.FromInt32(1))},
		})
	}
	return append(objects, &appsv1.Deployment{ObjectMeta: b.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: new(cmp.Or(b.Replicas, 1)),
		Selector: b.selector(),
		// The old controller pod keeps running until the new pod is ready.
		Strategy: appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge:       new(intstr.FromInt32(1)),
				MaxUnavailable: new(intstr.FromInt32(0)),
			},
		},
		Template: b.withUserTolerations(b.controllerPod()),
	}}), nil
}

func (b builder) controllerRole() *rbacv1.Role {
	role := &rbacv1.Role{ObjectMeta: b.meta(), Rules: []rbacv1.PolicyRule{
		// This rule covers every Lease in the namespace, because RBAC cannot restrict the verb create to a resource name.
		allow("create", "coordination.k8s.io", "leases"),
		allow("get update", "coordination.k8s.io", "leases", b.name()),
		allow("get", "", "configmaps"),
		// The controller patches its own Deployment to move its pod off a node that is about to reboot.
		allow("get patch", "apps", "deployments", b.name()),
		allow("get", "batch", "cronjobs"),
		allow("get create", "batch", "jobs"),
		// The controller runs test pods on a node that has booted a new image.
		allow("create delete deletecollection", "", "pods"),
		allow("list", "", "limitranges"),
	}}
	if b.NotifySecret != "" {
		role.Rules = append(role.Rules, allow("update", "", "configmaps", component.Outbox))
	}
	return role
}

func (b builder) controllerClusterRole() *rbacv1.ClusterRole {
	const group, upgrades, progresses, osNodes = v1alpha1.Group, v1alpha1.UpgradeResource, v1alpha1.ProgressResource, v1alpha1.NodeResource
	const policies = v1alpha1.PolicyResource
	return &rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{
		allow("get list watch patch create delete", group, upgrades),
		allow("update patch", group, upgrades+"/status"),
		allow("get list watch create patch", group, progresses),
		allow("update", group, progresses+"/status"),
		allow("get list watch patch", "", "nodes"),
		allow("list", "", "pods"),
		allow("create", "", "pods/eviction"),
		allow("get", "apps", "daemonsets"),
		allow("get", "apps", "deployments"),
		allow("create list", "", "events"),
		allow("get", "apiextensions.k8s.io", "customresourcedefinitions", upgrades+"."+group, progresses+"."+group, osNodes+"."+group, policies+"."+group),
		allow("create", "authentication.k8s.io", "tokenreviews"),
		allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		allow("get list watch", group, osNodes),
		allow("list", "storage.k8s.io", "volumeattachments"),
		allow("get", "", "persistentvolumes"),
		// The controller reads a workload's desired replicas, to tell a deliberate scale-down from a loss of pods.
		allow("get", "apps", "replicasets"),
		allow("get", "apps", "statefulsets"),
		// The controller checks that a rebooted node's kubelet still renews its Lease.
		allow("get", "coordination.k8s.io", "leases"),
		allow("get list watch", group, policies),
		allow("update", group, policies+"/status"),
	}}
}

// reader returns a ClusterRole, a service account that has only this role, and the binding between them. The role allows reading our
// components' HTTP endpoints for metrics and status, which require a token. Users can also bind the role to their own metrics scraper.
func (b builder) reader() []runtime.Object {
	account, binding := &corev1.ServiceAccount{ObjectMeta: b.meta()}, b.clusterRoleBinding()
	role := &rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"get"}, NonResourceURLs: []string{component.MetricsPath, component.StatusPath}},
	}}
	role.Name, binding.RoleRef.Name = component.Reader, component.Reader
	account.Name, binding.Subjects[0].Name = component.Reader, component.Reader
	// The binding is not named after the role, because users may already have their own binding with that name.
	binding.Name = component.Product + "-probe"
	return []runtime.Object{role, account, binding}
}

func (b builder) controllerPod() corev1.PodTemplateSpec {
	pod := b.daemon(corev1.Container{
		Args:            []string{"controller", "--namespace", b.namespace},
		Ports:           []corev1.ContainerPort{port(component.ControlPortName, component.ControlPort)},
		Resources:       podspec.Resources("48Mi", "256Mi"),
		SecurityContext: podspec.Unprivileged(),
	})
	pod.Spec.Tolerations = tolerateUpgrade()

	if b.Image == "" {
		// The default image is never pulled, so the pod must run on a managed node, where the image is preloaded.
		pod.Spec.NodeSelector = b.managedNodes()
	} else {
		pod.Spec.Affinity = awayFromAgents()
	}
	if b.Replicas > 1 {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew:           1,
			TopologyKey:       corev1.LabelHostname,
			WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector:     b.selector(),
			MatchLabelKeys:    []string{appsv1.DefaultDeploymentUniqueLabelKey},
		}}
	}
	if b.TLSSecret != "" {
		c, dir := &pod.Spec.Containers[0], mountSecret(&pod.Spec, "tls", b.TLSSecret)
		c.Args = append(c.Args, "--tls-cert-file", dir+"/"+corev1.TLSCertKey, "--tls-private-key-file", dir+"/"+corev1.TLSPrivateKeyKey)
	}
	if b.NotifySecret != "" {
		c := &pod.Spec.Containers[0]
		c.Args = append(c.Args, "--notify-dir", mountSecret(&pod.Spec, "notify", b.NotifySecret))
	}
	return pod
}

// awayFromAgents returns an affinity that prefers nodes with no agent, because no rollout reboots those nodes. It avoids both our own agent
// and "node-agent", which is the agent that ships with the monok8s OS.
func awayFromAgents() *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100,
			PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey: corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
					Key:      component.NameLabel,
					Operator: metav1.LabelSelectorOpIn,
					Values:   []string{"node-agent", component.Name(Agent)},
				}}},
			},
		}},
	}}
}
