package render

import (
	"embed"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

//go:embed crds/*.yaml
var crdFiles embed.FS

func (b builder) crds() ([]runtime.Object, error) {
	var crds []runtime.Object
	for _, resource := range []string{v1alpha1.UpgradeResource, v1alpha1.ProgressResource, v1alpha1.NodeResource, v1alpha1.PolicyResource} {
		data, err := crdFiles.ReadFile(fmt.Sprintf("crds/%s_%s.yaml", v1alpha1.Group, resource))
		if err != nil {
			return nil, err
		}
		crd := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return nil, fmt.Errorf("cannot parse the built-in CRD %s: %w", resource, err)
		}
		crd.SetAnnotations(nil) // the only annotation is controller-gen's version, which would add noise to diffs
		crd.SetLabels(b.labels())
		if err := dropTypeMetaDescriptions(crd); err != nil {
			return nil, fmt.Errorf("cannot remove descriptions from the built-in CRD %s: %w", resource, err)
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

// dropTypeMetaDescriptions removes the descriptions of the apiVersion and kind fields. The API server publishes its own descriptions of
// these fields, so sending ours would only waste bandwidth on a slow network.
func dropTypeMetaDescriptions(crd *unstructured.Unstructured) error {
	versions, _, err := unstructured.NestedSlice(crd.Object, "spec", "versions")
	if err != nil {
		return err
	}
	for _, version := range versions {
		for _, field := range []string{"apiVersion", "kind"} {
			unstructured.RemoveNestedField(version.(map[string]any), "schema", "openAPIV3Schema", "properties", field, "description")
		}
	}
	return unstructured.SetNestedSlice(crd.Object, versions, "spec", "versions")
}
