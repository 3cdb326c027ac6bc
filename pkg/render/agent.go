package render

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (b builder) agent() []runtime.Object {
	const progresses = v1alpha1.ProgressResource
	pod := b.daemon(corev1.Container{
		Args:      []string{"agent"},
		Env:       []corev1.EnvVar{fieldEnv(component.PodIPEnv, "status.podIP")},
		Ports:     []corev1.ContainerPort{port(component.PeerPortName, component.PeerPort), port(component.ControlPortName, component.ControlPort)},
		Resources: podspec.Resources("48Mi", "256Mi"),
		SecurityContext: &corev1.SecurityContext{
			Privileged:             new(true),
			RunAsUser:              new(int64(0)),
			ReadOnlyRootFilesystem: new(true),
		},
	})
	// The agent reaches the host's files and namespaces through the host's PID 1.
	pod.Spec.HostPID = true
	pod.Spec.NodeSelector = b.managedNodes()
	podspec.MakeCritical(&pod.Spec)

	return append(b.evidenceReader(),
		// The admission policy is created before the RBAC permissions that it restricts.
		b.agentPolicy(),
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: b.clusterMeta(), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        b.name(),
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
		b.serviceAccount(),
		&rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{
			allow("get list watch", v1alpha1.Group, progresses),
			allow("patch", v1alpha1.Group, progresses+"/status"),
			allow("get", "", "nodes"),
			allow("get", "discovery.k8s.io", "endpointslices", "kubernetes"),
			allow("list watch create update", v1alpha1.Group, v1alpha1.NodeResource),
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		}},
		b.clusterRoleBinding(),
		b.criticalQuota(),
		&appsv1.DaemonSet{ObjectMeta: b.meta(), Spec: appsv1.DaemonSetSpec{
			Selector: b.selector(),
			// MaxSurge is 0, because two agents must never run on the same node. MaxUnavailable is 100%, because the agents on nodes that
			// are down count as unavailable, and could block the update under any lower limit.
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type: appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{
					MaxSurge:       new(intstr.FromInt32(0)),
					MaxUnavailable: new(intstr.FromString("100%")),
				},
			},
			Template: b.withUserTolerations(pod),
		}},
	)
}

// evidenceReader returns the service account whose token the report command uses, with its role and binding. The role allows reading
// /v1/evidence from the agents. That endpoint serves logs, so it has its own account, separate from the account that reads metrics.
func (b builder) evidenceReader() []runtime.Object {
	account, binding := &corev1.ServiceAccount{ObjectMeta: b.meta()}, b.clusterRoleBinding()
	role := &rbacv1.ClusterRole{ObjectMeta: b.clusterMeta(), Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{component.EvidencePath}}}}
	const name = component.EvidenceReader
	account.Name, role.Name, binding.Name, binding.RoleRef.Name, binding.Subjects[0].Name = name, name, name, name, name
	return []runtime.Object{role, account, binding}
}
