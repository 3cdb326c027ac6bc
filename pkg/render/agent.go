package render

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/podspec"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (b builder) agent() []runtime.Object {
	const progresses = v1alpha1.ProgressResource
	pod := b.daemon(corev1.Container{
		Args:      []string{"agent"},
		Resources: podspec.Resources("48Mi", "256Mi"),
		SecurityContext: &corev1.SecurityContext{
			Privileged:             new(true),
			RunAsUser:              new(int64(0)),
			ReadOnlyRootFilesystem: new(true),
		},
	})
	pod.Spec.HostPID = true // it reaches the host's files and namespaces through process 1
	pod.Spec.NodeSelector = b.managedNodes()
	podspec.Insist(&pod.Spec)

	return []runtime.Object{
		// The policy comes before the rights that it narrows.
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
		}},
		b.clusterRoleBinding(),
		&appsv1.DaemonSet{ObjectMeta: b.meta(), Spec: appsv1.DaemonSetSpec{
			Selector: b.selector(),
			// No surge: two agents must never share a node.
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type: appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{
					MaxSurge:       new(intstr.FromInt32(0)),
					MaxUnavailable: new(intstr.FromString("25%")),
				},
			},
			Template: pod,
		}},
	}
}

// agentPolicy holds an agent to status.agent of its own node's objects. The API
// server knows the node from the pod that the agent's token is bound to.
func (b builder) agentPolicy() *admissionv1.ValidatingAdmissionPolicy {
	const nodeClaim = "'authentication.kubernetes.io/node-name'"
	var unchanged []string
	for _, field := range []string{"phase", "attempt", "message", "since", "seenBytes", "draining"} {
		unchanged = append(unchanged, fmt.Sprintf("object.?status.?%[1]s == oldObject.?status.?%[1]s", field))
	}
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: b.clusterMeta(), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		// Atomic, so its defaults are spelled out: a diff that cannot ask the server would miss them.
		MatchConstraints: &admissionv1.MatchResources{
			MatchPolicy:       new(admissionv1.Equivalent),
			NamespaceSelector: &metav1.LabelSelector{},
			ObjectSelector:    &metav1.LabelSelector{},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule: admissionv1.Rule{
					APIGroups:   []string{v1alpha1.Group},
					APIVersions: []string{"*"},
					Resources:   []string{v1alpha1.ProgressResource + "/status"},
					Scope:       new(admissionv1.AllScopes),
				},
			}}},
		},
		MatchConditions: []admissionv1.MatchCondition{{
			Name:       "is-agent",
			Expression: fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", b.namespace, b.name()),
		}},
		Validations: []admissionv1.Validation{{
			Expression: fmt.Sprintf("request.userInfo.?extra[?%s].orValue([]) == [oldObject.spec.nodeName]", nodeClaim),
			Message:    "an agent may report only on its own node",
			Reason:     new(metav1.StatusReasonForbidden),
		}, {
			Expression: strings.Join(unchanged, " &&\n"),
			Message:    "an agent may change only status.agent",
			Reason:     new(metav1.StatusReasonForbidden),
		}},
	}}
}
