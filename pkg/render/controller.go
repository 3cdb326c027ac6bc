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
	objects = append(append(objects, b.reader()...), b.viewer())
	if b.NotifySecret != "" { // the outbox is rendered empty, so that the controller needs no permission to create ConfigMaps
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
		// A working controller stays until its successor is ready.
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
		allow("create", "coordination.k8s.io", "leases"), // RBAC cannot restrict create to a name
		allow("get update", "coordination.k8s.io", "leases", b.name()),
		allow("get", "", "configmaps"),
		allow("get patch", "apps", "deployments", b.name()), // to move off a node before it reboots
		allow("get", "batch", "cronjobs"),
		allow("get create", "batch", "jobs"),
		allow("create delete deletecollection", "", "pods"), // the test pods of a trial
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
		allow("create", "", "events"),
		allow("get", "apiextensions.k8s.io", "customresourcedefinitions", upgrades+"."+group, progresses+"."+group, osNodes+"."+group, policies+"."+group),
		allow("create", "authentication.k8s.io", "tokenreviews"),
		allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		allow("get list watch", group, osNodes),
		allow("list", "storage.k8s.io", "volumeattachments"),
		allow("get", "", "persistentvolumes"),
		allow("get", "apps", "replicasets"), // to tell a workload that was scaled down from one that has lost its pods
		allow("get", "apps", "statefulsets"),
		allow("get", "coordination.k8s.io", "leases"), // the kubelets' node leases
		allow("get list watch", group, policies),
		allow("update", group, policies+"/status"),
	}}
}

// reader returns a ClusterRole that users can bind to whatever scrapes the control listeners, and a
// service account that is bound to that role alone.
func (b builder) reader() []runtime.Object {
	account, binding := &corev1.ServiceAccount{ObjectMeta: b.meta()}, b.clusterRoleBinding()
	role := &rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"get"}, NonResourceURLs: []string{component.MetricsPath, component.StatusPath}},
	}}
	role.Name, binding.RoleRef.Name = component.Reader, component.Reader
	account.Name, binding.Subjects[0].Name = component.Reader, component.Reader
	binding.Name = component.Product + "-probe" // users may already have a binding with the role's name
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
		pod.Spec.NodeSelector = b.managedNodes() // only managed nodes have the default image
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

// awayFromAgents returns an affinity for nodes that run no agent, because no rollout will reboot them.
// "node-agent" is the agent that ships with the OS.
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
