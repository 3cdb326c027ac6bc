package apply

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Lacks returns the permissions that the user needs but does not have. It checks the permissions in `extra`, and the permissions needed for
// each deletion and for each change whose dry-run failed. A change that passed its dry-run is already known to be allowed.
func (a Applier) Lacks(ctx context.Context, changes []Change, extra []kube.Permission) ([]kube.Permission, error) {
	needed := slices.Clone(extra)
	// RBAC lets a user create or bind a role only if the user holds all of the role's permissions, or holds the escalate or bind
	// permission on that role. Here, that escalate or bind permission is called a waiver. The grants map holds, for each waiver, the
	// permissions that its role contains.
	grants := map[kube.Permission][]kube.Permission{}
	var waivers []kube.Permission
	for _, c := range changes {
		if c.Action == Delete {
			needed = append(needed, c.Permission("delete"))
		}
		if !c.dryRunFailed {
			continue
		}
		needed = append(needed, c.Permission("patch"))
		if c.Action == Create {
			needed = append(needed, c.Permission("create"))
		}
		if waiver, role := granted(c, changes); role != nil {
			waivers, grants[waiver] = append(waivers, waiver), permissionsIn(role)
		}
	}

	asked := slices.Concat(needed, waivers)
	for _, waiver := range waivers {
		asked = append(asked, grants[waiver]...)
	}
	lacking, err := a.Client.Lacks(ctx, unique(asked))
	if err != nil {
		return nil, err
	}
	held := func(r kube.Permission) bool { return !slices.Contains(lacking, r) }
	for _, waiver := range waivers {
		if len(slices.DeleteFunc(grants[waiver], held)) > 0 {
			needed = append(needed, waiver)
		}
	}
	return slices.DeleteFunc(unique(needed), held), nil
}

// granted returns the role that c creates, updates or binds, and the waiver for that role. A waiver is the escalate or bind permission that
// lets a user make the change without holding the role's own permissions. The role is nil if c is about neither a role nor a binding, or if
// c binds a role that is not in `changes`.
func granted(c Change, changes []Change) (waiver kube.Permission, role Object) {
	switch c.Kind {
	case "Role", "ClusterRole":
		return c.Permission("escalate"), c.Desired
	case "RoleBinding", "ClusterRoleBinding":
		to, _, _ := unstructured.NestedStringMap(c.Desired.Object, "roleRef")
		ref, _ := kube.NewRef(to["kind"], c.Namespace, to["name"])
		if i := slices.IndexFunc(changes, func(other Change) bool { return other.Ref == ref }); i >= 0 {
			return ref.Permission("bind"), changes[i].Desired
		}
	}
	return kube.Permission{}, nil
}

func permissionsIn(o Object) []kube.Permission {
	var role rbacv1.Role
	// The error is ignored, because the API server rejects a malformed role anyway.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &role)
	var permissions []kube.Permission
	for _, rule := range role.Rules {
		for _, one := range validation.BreakdownRule(rule) {
			permissions = append(permissions, kube.Permission{
				Verb: one.Verbs[0], Group: first(one.APIGroups), Resource: first(one.Resources),
				Namespace: role.Namespace, Name: first(one.ResourceNames), Path: first(one.NonResourceURLs),
			})
		}
	}
	return permissions
}

// first returns the first item of list, or "" if list is empty.
func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

func unique(permissions []kube.Permission) []kube.Permission {
	seen := map[kube.Permission]bool{}
	return slices.DeleteFunc(slices.Clone(permissions), func(r kube.Permission) bool {
		duplicate := seen[r]
		seen[r] = true
		return duplicate
	})
}
