// Package patch applies the strategic merge patches that users give, as kustomize would.
package patch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// MaxBytes limits the total size of one component's patches.
const MaxBytes = 256 << 10

// maxListItems limits the total number of list items in a set of patches, because the time to merge
// them is quadratic in that number.
const maxListItems = 1000

// CheckSize fails if the patches together have more than maxListItems list items, because they would be slow to merge. Call it only for new
// input from the user. Patches that an earlier install stored in the cluster must remain loadable even if they exceed that limit.
func CheckSize(patches []map[string]any) error {
	var items int
	for _, p := range patches {
		items += countListItems(p)
	}
	if items > maxListItems {
		return fmt.Errorf("the patches have %d list items in all, and the limit is %d", items, maxListItems)
	}
	return nil
}

func countListItems(value any) (items int) {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			items += countListItems(field)
		}
	case []any:
		for _, item := range value {
			items += 1 + countListItems(item)
		}
	}
	return items
}

// Patch is one strategic merge patch. Its kind and metadata.name identify the object to patch.
type Patch map[string]any

// shellJob is the fixed KIND/NAME that a patch uses to refer to the Job of a temporary ssh pod, because the Job's real name is generated
// each time.
var shellJob = "job/" + component.Name(component.Shell)

func (p Patch) object() *unstructured.Unstructured { return &unstructured.Unstructured{Object: p} }

// Target returns the kind and name of the object to patch, such as deployment/monok8s-controller.
func (p Patch) Target() string {
	return strings.ToLower(p.object().GetKind()) + "/" + p.object().GetName()
}

// Components returns the components whose settings may store the patch. A patch is stored with the component that installs its target, and
// Components infers that component from the target's kind and name alone. No component installs the Job of a temporary ssh pod, so a patch
// for that Job may be stored with the controller or with sshd.
func (p Patch) Components() []string {
	switch name := p.object().GetName(); {
	case p.Target() == shellJob:
		return []string{component.Controller, component.SSHD}
	case strings.HasSuffix(name, "."+v1alpha1.Group):
		return []string{component.Controller}
	default:
		return slices.DeleteFunc(component.All(), func(c string) bool { return !strings.HasPrefix(name, component.Name(c)) })
	}
}

// Empty reports whether the patch only identifies its object, and changes no field.
func (p Patch) Empty() bool {
	metadata, _ := p["metadata"].(map[string]any)
	only := func(m map[string]any, keys ...string) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(m)), func(key string) bool { return !slices.Contains(keys, key) })
	}
	return only(p, "apiVersion", "kind", "metadata") && only(metadata, "name", "namespace")
}

// Validate checks that each patch has a kind and a name, that the name can belong to a component, and that the patches together do not
// exceed MaxBytes. These checks do not need the rendered objects.
func Validate(patches []map[string]any) error {
	for _, content := range patches {
		p := Patch(content)
		if p.object().GetKind() == "" || p.object().GetName() == "" {
			return errors.New("--patch needs a kind and a metadata.name in each patch")
		} else if len(p.Components()) == 0 {
			return p.unmatched()
		}
	}
	if data, err := json.Marshal(patches); err != nil || len(data) > MaxBytes {
		return errors.Join(fmt.Errorf("--patch is too large: the patches may total at most %d bytes as JSON", MaxBytes), err)
	}
	return nil
}

func (p Patch) unmatched() error {
	return fmt.Errorf("the patch for %s matches nothing that the plugin installs: list the objects with kubectl monok8s render; "+
		"to remove a stored patch, pass a patch that has only its kind and name", p.Target())
}

// Objects applies each patch to its target in objects, and replaces that element of the slice with the result. It skips the patches for the
// Job of the temporary ssh pod, which Shell applies. It returns an error for any other patch whose target is not in objects.
func Objects(patches []map[string]any, objects []*unstructured.Unstructured) (err error) {
	for _, content := range patches {
		p := Patch(content)
		if i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return Patch(o.Object).Target() == p.Target() }); i >= 0 {
			objects[i], err = p.apply(objects[i])
		} else if p.Target() != shellJob {
			err = p.unmatched()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Shell patches the Job of a temporary ssh pod. If there are patches for the sshd Deployment, it first applies their spec.template to the
// Job. It then applies the patches for the Job itself. No patch can change the Job's node.
func Shell(patches []map[string]any, job *batchv1.Job) (_ *batchv1.Job, err error) {
	node := job.Spec.Template.Spec.NodeName
	for _, content := range patches {
		template, found, _ := unstructured.NestedFieldNoCopy(content, "spec", "template")
		if found && Patch(content).Target() == "deployment/"+component.Name(component.SSHD) {
			if job, err = applySSHDTemplate(template, job.DeepCopy()); err != nil {
				return nil, err
			}
		}
	}
	for _, content := range patches {
		if p := Patch(content); p.Target() == shellJob {
			if job, err = p.applyToJob(job); err != nil {
				return nil, err
			}
		}
	}
	job.Spec.Template.Spec.NodeName = node // a patch must not send the user's command to another node
	return job, nil
}

// applySSHDTemplate applies the pod template from a patch for the sshd Deployment to the Job of a temporary ssh pod. It then drops the
// parts that suit only the Deployment: the node selector, the affinity, sidecar containers, ports, and the probes.
func applySSHDTemplate(template any, job *batchv1.Job) (*batchv1.Job, error) {
	job.Spec.Template.Spec.Containers[0].Name = component.SSHD
	job, err := Patch{"kind": "Job", "metadata": map[string]any{"name": component.Name(component.Shell)}, "spec": map[string]any{"template": template}}.applyToJob(job)
	if err != nil {
		return nil, err
	}
	pod := &job.Spec.Template.Spec
	pod.NodeSelector, pod.Affinity, pod.RestartPolicy = nil, nil, corev1.RestartPolicyNever
	// Remove every container except sshd's, because a sidecar would keep the Job running.
	pod.Containers = slices.DeleteFunc(pod.Containers, func(c corev1.Container) bool { return c.Name != component.SSHD })
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Name, c.Ports, c.ReadinessProbe, c.LivenessProbe, c.StartupProbe = component.Shell, nil, nil, nil, nil
	}
	return job, nil
}

func (p Patch) applyToJob(job *batchv1.Job) (*batchv1.Job, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return nil, err
	}
	o := &unstructured.Unstructured{Object: content}
	o.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
	o.SetName(component.Name(component.Shell))
	if o, err = p.apply(o); err != nil {
		return nil, err
	}
	o.SetName("")
	patched := &batchv1.Job{}
	return patched, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, patched)
}

func (p Patch) apply(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	patched, err := p.merge(o)
	if err == nil {
		err = checkIdentity(o, patched)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot apply the patch for %s: %w", p.Target(), err)
	}
	return patched, nil
}

// merge returns a patched copy of o. It decodes the copy into the object's Go type, in order to reject unknown fields and to normalize each
// value as the API server would.
func (p Patch) merge(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil {
		// Of the kinds that the plugin installs, only CustomResourceDefinition is missing from client-go's scheme.
		typed = &apiextensionsv1.CustomResourceDefinition{}
	}
	if namespace := p.object().GetNamespace(); namespace != "" && namespace != o.GetNamespace() {
		return nil, fmt.Errorf("the patch names namespace %s, but the object is not in that namespace: remove metadata.namespace from the patch", namespace)
	}
	changes := maps.Clone(p)
	delete(changes, "kind")
	original, originalErr := json.Marshal(o)
	patch, patchErr := json.Marshal(changes)
	if err := cmp.Or(originalErr, patchErr); err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, patch, typed)
	if err != nil {
		return nil, err
	}
	if strict, err := kjson.UnmarshalStrict(merged, typed); err != nil || len(strict) > 0 {
		return nil, errors.Join(append(strict, err)...)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	delete(content, "status")
	return &unstructured.Unstructured{Object: content}, err
}

// checkIdentity refuses a change to the kind, name, selector or labels by which the plugin finds its objects and pods.
func checkIdentity(before, after *unstructured.Unstructured) error {
	if after.GroupVersionKind() != before.GroupVersionKind() || after.GetName() != before.GetName() {
		return fmt.Errorf("a patch must not delete or rename the object, or change its apiVersion from %s", before.GetAPIVersion())
	}
	paths := [][]string{{"spec", "selector"}}
	for _, key := range slices.Sorted(maps.Keys(component.Labels(""))) {
		paths = append(paths, []string{"metadata", "labels", key}, []string{"spec", "template", "metadata", "labels", key})
	}
	for _, path := range paths {
		old, _, _ := unstructured.NestedFieldNoCopy(before.Object, path...)
		changed, _, _ := unstructured.NestedFieldNoCopy(after.Object, path...)
		if !reflect.DeepEqual(old, changed) {
			return fmt.Errorf("the patch changes %s, which the plugin needs to find its objects and pods", strings.Join(path, "."))
		}
	}
	return nil
}
