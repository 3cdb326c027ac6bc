package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Permission allows one verb on a resource. If Path is set, the permission is for that non-resource URL instead.
type Permission struct{ Verb, Group, Resource, Namespace, Name, Path string }

// Permission returns the permission to use verb on the object.
func (r Ref) Permission(verb string) Permission {
	resource, _ := meta.UnsafeGuessKindToResource(r.GroupVersionKind())
	return Permission{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: r.Namespace, Name: r.Name}
}

func (r Permission) target() string {
	if r.Path != "" {
		return r.Path
	}
	s := strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	if r.Name != "" {
		s += " " + r.Name
	}
	if r.Namespace != "" {
		s += " in " + r.Namespace
	}
	return s
}

// Lacks asks the API server about each of the given permissions, and returns those that the user does not hold.
func (c *Client) Lacks(ctx context.Context, permissions []Permission) ([]Permission, error) {
	lacking := make([]Permission, len(permissions))
	err := Each(permissions, func(i int, r Permission) error {
		review := &authorizationv1.SelfSubjectAccessReview{}
		if r.Path != "" {
			review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: r.Verb, Path: r.Path}
		} else {
			resource, subresource, _ := strings.Cut(r.Resource, "/")
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Verb: r.Verb, Group: r.Group, Resource: resource, Subresource: subresource, Namespace: r.Namespace, Name: r.Name,
			}
		}
		review, err := c.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("cannot check the permission to %s %s: %w", r.Verb, r.target(), err)
		}
		if !review.Status.Allowed {
			lacking[i] = r
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lacking, func(p Permission) bool { return p == Permission{} }), nil
}

// MissingPermissionsError lists every permission that a command needs and the user lacks.
type MissingPermissionsError struct{ Permissions []Permission }

func (e *MissingPermissionsError) Error() string {
	verbs := map[string][]string{}
	var targets []string
	for _, r := range e.Permissions {
		target := r.target()
		if verbs[target] == nil {
			targets = append(targets, target)
		}
		if !slices.Contains(verbs[target], r.Verb) {
			verbs[target] = append(verbs[target], r.Verb)
		}
	}
	var b strings.Builder
	b.WriteString("forbidden: ask a cluster admin for these permissions:")
	for _, target := range targets {
		fmt.Fprintf(&b, "\n  %s %s", strings.Join(verbs[target], ", "), target)
	}
	return b.String()
}
