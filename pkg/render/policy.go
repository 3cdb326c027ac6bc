package render

import (
	"fmt"
	"reflect"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// agentPolicy returns an admission policy that lets each agent write only its own node's OSNode, and the field status.agent of its own
// node's OSUpgradeProgress objects. The API server identifies the node from the pod that the agent's token is bound to.
func (b builder) agentPolicy() *admissionv1.ValidatingAdmissionPolicy {
	const (
		agentsNode = "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"
		isOSNode   = "request.resource.resource == '" + v1alpha1.NodeResource + "'"
	)
	// The list `unchanged` holds one CEL expression for each status field of OSUpgradeProgress that an agent must not change. The policy also
	// matches OSNode, which lacks these fields, so the expressions use dyn() to avoid warnings from CEL's type checker.
	var unchanged []string
	for field := range reflect.TypeFor[v1alpha1.OSUpgradeProgressStatus]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "agent" {
			unchanged = append(unchanged, fmt.Sprintf("dyn(object).?status.?%[1]s == dyn(oldObject).?status.?%[1]s", name))
		}
	}
	forbid := func(message, unless string) admissionv1.Validation {
		return admissionv1.Validation{Expression: unless, Message: message, Reason: new(metav1.StatusReasonForbidden)}
	}
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: b.clusterMeta(), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		// MatchConstraints sets even the fields that have defaults. Server-side apply treats MatchConstraints as one atomic value, so a
		// client-side diff compares it as a whole. Any default that the API server filled in would show up as a difference.
		MatchConstraints: &admissionv1.MatchResources{
			MatchPolicy:       new(admissionv1.Equivalent),
			NamespaceSelector: &metav1.LabelSelector{},
			ObjectSelector:    &metav1.LabelSelector{},
			ResourceRules: []admissionv1.NamedRuleWithOperations{
				matchRule(v1alpha1.ProgressResource+"/status", admissionv1.Update),
				matchRule(v1alpha1.NodeResource, admissionv1.Create, admissionv1.Update),
			},
		},
		MatchConditions: []admissionv1.MatchCondition{{
			Name:       "is-agent",
			Expression: fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", b.namespace, b.name()),
		}},
		Validations: []admissionv1.Validation{
			forbid("an agent may report only on its own node", agentsNode+" ==\n["+isOSNode+" ? object.metadata.name : dyn(oldObject).spec.nodeName]"),
			forbid("an agent may change only status.agent", isOSNode+" ||\n"+strings.Join(unchanged, " &&\n")),
		},
	}}
}

func matchRule(resource string, operations ...admissionv1.OperationType) admissionv1.NamedRuleWithOperations {
	return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: operations,
		Rule: admissionv1.Rule{
			APIGroups:   []string{v1alpha1.Group},
			APIVersions: []string{"*"},
			Resources:   []string{resource},
			Scope:       new(admissionv1.AllScopes),
		},
	}}
}
