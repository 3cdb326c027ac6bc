package install

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// otherObjects lists the objects that deleting the namespace would destroy. It leaves out Events and automatically created objects (see the
// incidental function). It also leaves out the objects in the `going` argument, which the plan deletes anyway. The namespace may hold
// objects of any kind, so this function uses API discovery to find all the kinds.
func (s *liveState) otherObjects(ctx context.Context, going []apply.Change) ([]string, error) {
	lists, err := s.Client.Typed.Discovery().ServerPreferredNamespacedResources()
	if err != nil {
		return nil, err
	}
	type resource struct {
		schema.GroupVersionResource

		kind string
	}
	var resources []resource
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, r := range list.APIResources {
			if r.Kind != "Event" {
				resources = append(resources, resource{groupVersion.WithResource(r.Name), r.Kind})
			}
		}
	}

	config := *s.Client.Config
	// Listing every kind would print deprecation warnings about kinds that the user never asked for, so turn warnings off.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	lister, err := metadata.NewForConfigAndClient(&config, s.Client.HTTP)
	if err != nil {
		return nil, err
	}
	found := make([][]string, len(resources))
	err = kube.Each(resources, func(i int, r resource) error {
		list, err := lister.Resource(r.GroupVersionResource).Namespace(s.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, o := range list.Items {
			ref := kube.Ref{Kind: r.kind, Namespace: s.Namespace, Name: o.Name}
			if !incidental(ref, &o) && !slices.ContainsFunc(going, func(c apply.Change) bool { return c.Ref == ref }) {
				found[i] = append(found[i], ref.String())
			}
		}
		return nil
	})
	return slices.Sorted(slices.Values(slices.Concat(found...))), err
}

// incidental reports whether an object is one that Kubernetes or the monok8s controller creates automatically, either for every namespace
// or for our components. Such an object is no reason to keep the namespace.
func incidental(ref kube.Ref, o metav1.Object) bool {
	switch ref.String() {
	case "serviceaccount/default", "configmap/kube-root-ca.crt",
		"lease/" + component.Name(component.Controller), "endpoints/" + component.Name(component.Controller):
		return true
	}
	return o.GetLabels()[component.PartOfLabel] == component.Product && metav1.GetControllerOf(o) != nil
}
