package install

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// deployers lists the deployment tools whose objects this plugin never changes. The first match wins. Flux comes before Helm, because Flux
// can install Helm charts, and the objects of those charts carry the labels or annotations of both tools.
var deployers = []struct {
	name     string
	keys     []string // keys of the labels or annotations that the tool puts on its objects
	managers []string
}{
	{"Flux", []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}, []string{"kustomize-controller", "helm-controller"}},
	{"Argo CD", []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"}, []string{"argocd-controller", "argocd-application-controller"}},
	{"Helm", []string{"meta.helm.sh/release-name"}, []string{"helm"}},
}

func deployer(live apply.Object) string {
	if live == nil {
		return ""
	}
	return Deployer(live)
}

// Deployer returns the name of the deployment tool that manages a live object, or "" if no such tool does.
func Deployer(live metav1.Object) string {
	labels, annotations, entries := live.GetLabels(), live.GetAnnotations(), live.GetManagedFields()
	for _, d := range deployers {
		for _, key := range d.keys {
			if labels[key] != "" || annotations[key] != "" {
				return d.name
			}
		}
		for _, entry := range entries {
			if slices.Contains(d.managers, entry.Manager) {
				return d.name
			}
		}
	}
	if labels[component.ManagedByLabel] == "Helm" {
		return "Helm"
	}
	return ""
}

// checkLabels refuses a new label that would make our objects look as if a deployment tool managed them. The plugin would then refuse to
// change its own objects.
func checkLabels(labels, old map[string]string) error {
	for _, d := range deployers {
		for _, key := range d.keys {
			if labels[key] != "" && old[key] == "" {
				return fmt.Errorf("--label %s would mark the objects as managed by %s: choose another key", key, d.name)
			}
		}
	}
	return nil
}

// keepManagedBy returns a copy of the desired object whose managed-by label has the same value as on the live object. A deployment tool may
// set its own value for that label, and a diff must not report that value as drift. If no such tool manages the live object, or the live
// object lacks the label, keepManagedBy returns the desired object unchanged.
func keepManagedBy(desired, live apply.Object) apply.Object {
	if deployer(live) == "" || live.GetLabels()[component.ManagedByLabel] == "" {
		return desired
	}
	desired = desired.DeepCopy()
	labels := desired.GetLabels()
	labels[component.ManagedByLabel] = live.GetLabels()[component.ManagedByLabel]
	desired.SetLabels(labels)
	return desired
}

// checkOwners fails if a desired object already exists, and one of these is true:
//   - The object is a CRD that belongs to another program.
//   - The object is being deleted. The namespace is an exception, because checkNamespace reports a terminating namespace.
//   - The object lacks our labels, and no deployment tool manages it.
func (s *liveState) checkOwners(desired []apply.Object) error {
	var errs []error
	for _, ref := range refsOf(desired) {
		switch live := s.live[ref]; {
		case live == nil:
		case ref.Kind == kube.CRD && !component.OurCRD(live.GetLabels()):
			errs = append(errs, fmt.Errorf("%s belongs to another program, and replacing its schema would drop fields of its stored objects: "+
				"pass --skip-crds to leave the CRD unchanged (the controller will not be ready until this plugin's CRD is installed)", ref))
		case live.GetDeletionTimestamp() != nil && ref.Kind != "Namespace":
			errs = append(errs, fmt.Errorf("%s is being deleted: wait until it is gone", ref))
		case !component.Ours(live.GetLabels()) && deployer(live) == "":
			errs = append(errs, fmt.Errorf("%s exists without this plugin's labels, so the plugin will not change it: "+
				"remove the object, or use another --namespace", ref))
		}
	}
	return errors.Join(errs...)
}

// noteDeployers adds a warning for the objects that deployment tools manage. If the plan would change such an object, noteDeployers adds an
// error to p.Blockers instead. The whole install is blocked, because changing only the other objects would make the stored settings
// disagree with the cluster.
func (p *Plan) noteDeployers() {
	same, different := map[string][]string{}, map[string][]string{}
	for _, c := range p.Changes {
		if tool := deployer(c.Live); tool != "" && c.Differs() {
			different[tool] = append(different[tool], c.String())
		} else if tool != "" {
			same[tool] = append(same[tool], c.String())
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(same)) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("these objects are managed by %s, so the plugin leaves them unchanged: %s", tool, text.List(same[tool])))
	}
	for _, tool := range slices.Sorted(maps.Keys(different)) {
		p.Blockers = append(p.Blockers, fmt.Errorf("%s manages %s, which this install would change, so the plugin changes nothing: run kubectl monok8s render, and use %[1]s to deploy its output",
			tool, text.List(different[tool])))
	}
}
