// Package render turns settings into Kubernetes objects. It does no I/O, and the same settings always give identical objects.
package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/record"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// The components that can be rendered.
const (
	Controller = component.Controller
	SSHD       = component.SSHD
	Agent      = component.Agent
)

// Namespace returns the Namespace that holds the components. It allows privileged pods, because sshd
// and the agent are privileged.
func Namespace(name string) (*unstructured.Unstructured, error) {
	if err := validNamespace(name); err != nil {
		return nil, err
	}
	return convert(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		component.NameLabel:        component.Product,
		component.PartOfLabel:      component.Product,
		component.ManagedByLabel:   component.FieldManager,
		component.PodSecurityLabel: "privileged",
	}}})
}

// Objects returns a component's objects in an order in which they can be created. The first object is the ConfigMap that stores the settings.
func Objects(name, namespace string, settings Settings) ([]*unstructured.Unstructured, error) {
	if err := errors.Join(validNamespace(namespace), settings.Validate()); err != nil {
		return nil, err
	}
	if hasLogin(settings.Proxy) {
		return nil, fmt.Errorf("--proxy has a password, which must not be printed in a manifest: remove the credentials from the URL, "+
			"and name a Secret that holds them with --proxy-secret. To create the Secret:\n"+
			"  kubectl -n %s create secret generic proxy-login --from-literal=username=USER --from-literal=password=PASSWORD", namespace)
	}
	b := builder{component: name, namespace: namespace, Settings: settings}
	var typed []runtime.Object
	var err error
	switch name {
	case Controller:
		typed, err = b.controller()
	case SSHD:
		typed, err = b.sshd()
	case Agent:
		typed = b.agent()
	default:
		err = fmt.Errorf("unknown component %q: choose from %s", name, strings.Join(component.All(), ", "))
	}
	if err != nil {
		return nil, err
	}

	objects := make([]*unstructured.Unstructured, len(typed))
	for i, o := range typed {
		if objects[i], err = convert(o); err != nil {
			return nil, err
		}
		disableFluxSubstitution(objects[i], o)
	}
	// Try the patches for the temporary ssh pod on a sample Job, so that a bad patch is reported now, and not later when a user runs ssh.
	_, shellErr := patch.Shell(b.Patches, podspec.Job(namespace, "", 0, podspec.Base{Component: component.Shell}.SSHD("", "")))
	if err := cmp.Or(patch.Objects(b.Patches, objects), shellErr); err != nil {
		return nil, err
	}
	remembered, err := b.record(objects)
	return slices.Insert(objects, 0, remembered), err
}

// builder makes the objects of one component.
type builder struct {
	Settings

	component, namespace string
}

func (b builder) name() string { return component.Name(b.component) }

func (b builder) labels() map[string]string {
	labels := component.Labels(b.component)
	maps.Copy(labels, b.Labels)
	return labels
}

func (b builder) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: b.name(), Namespace: b.namespace, Labels: b.labels()}
}

func (b builder) clusterMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: b.name(), Labels: b.labels()}
}

func (b builder) record(objects []*unstructured.Unstructured) (*unstructured.Unstructured, error) {
	r := record.Record[Settings]{Version: version.String(), Settings: b.Settings}
	for _, o := range objects {
		r.Objects = append(r.Objects, record.Object{Kind: o.GetKind(), Name: o.GetName()})
	}
	data, err := r.Data()
	if err != nil {
		return nil, err
	}
	configMap := &corev1.ConfigMap{ObjectMeta: b.meta(), Data: data}
	configMap.Name = component.RecordName(b.component)
	o, err := convert(configMap)
	if err != nil {
		return nil, err
	}
	own := b.Settings
	own.Patches = nil
	disableFluxSubstitution(o, own)
	return o, nil
}

// disableFluxSubstitution annotates o to turn off Flux's variable substitution if `content` contains "${" or "$$", which Flux would
// rewrite. Shell scripts often contain both.
//
// `content` is the data that o was made from. Callers leave the user's patches out of it, so that a Flux variable in a patch does not turn
// substitution off.
func disableFluxSubstitution(o *unstructured.Unstructured, content any) {
	encoded, _ := json.Marshal(content) // callers pass only values that have already been encoded once, so this cannot fail
	if bytes.Contains(encoded, []byte("${")) || bytes.Contains(encoded, []byte("$$")) {
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{"kustomize.toolkit.fluxcd.io/substitute": "disabled"}))
	}
}

// convert returns o as an unstructured object with its apiVersion and kind set. It drops the status and an empty spec, which the Go types
// emit even when they are unset.
func convert(o runtime.Object) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(o)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	if spec, ok := content["spec"].(map[string]any); ok && len(spec) == 0 {
		delete(content, "spec")
	}
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(kinds[0])
	return u, nil
}

func validNamespace(name string) error {
	if name == "" {
		return errors.New("the value of --namespace is empty: pass a name, or omit the flag")
	}
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("namespace %q is not valid: use up to 63 lower-case letters, digits and dashes, with a letter or digit at each end", name)
	}
	return nil
}
