package ready

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// AllowsPrivileged returns an error if the namespace's Pod Security label forbids privileged pods. The "what" argument names the component
// or task that needs a privileged pod, for use in the error message. The check is needed because the API server accepts a workload with a
// privileged pod template, at most with a warning, and only later refuses to create its pods.
func AllowsPrivileged(namespace metav1.Object, what string) error {
	level := namespace.GetLabels()[component.PodSecurityLabel]
	if level == "" || level == "privileged" {
		return nil
	}
	return fmt.Errorf("%s needs a privileged pod, and namespace %s enforces the Pod Security level %s: "+
		"use another --namespace, or run kubectl label --overwrite namespace %[2]s %[4]s=privileged",
		what, namespace.GetName(), level, component.PodSecurityLabel)
}
