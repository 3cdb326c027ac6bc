package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// oldestKubernetes is the oldest supported version. It is the first version with field selectors for custom resources, which an agent
// needs in order to watch only its own node's OSUpgradeProgress objects.
var oldestKubernetes = utilversion.MajorMinor(1, 31)

func (s *liveState) checkVersion() error {
	if v, err := utilversion.ParseGeneric(s.version); err == nil && v.LessThan(oldestKubernetes) {
		return fmt.Errorf("this cluster runs Kubernetes %s, and monok8s needs %s or later: upgrade the cluster first", s.version, oldestKubernetes)
	}
	return nil
}

// checkNamespace fails if the namespace is terminating, or if monok8s is already installed in another namespace.
func (s *liveState) checkNamespace(components []string) error {
	if ns := s.live[s.ref("Namespace", s.Namespace)]; ns != nil && ns.GetDeletionTimestamp() != nil {
		return fmt.Errorf("namespace %s is terminating: wait until it is gone, then run the command again", s.Namespace)
	}
	if home := s.otherInstallNamespace(components); home != "" {
		return fmt.Errorf("monok8s is already installed in namespace %s, and a cluster can have only one install: "+
			"pass --namespace %[1]s, or uninstall from that namespace first", home)
	}
	return nil
}

// otherInstallNamespace returns the namespace of a monok8s install outside s.Namespace, or "" if it finds no such install.
func (s *liveState) otherInstallNamespace(components []string) string {
	if s.elsewhere != "" && !slices.ContainsFunc(component.All(), s.installed) {
		return s.elsewhere
	}
	// s.elsewhere is always empty if the user may not list ConfigMaps cluster-wide. So also look for the install's namespace in the
	// subjects of our ClusterRoleBindings.
	for _, name := range components {
		binding := s.live[s.ref("ClusterRoleBinding", component.Name(name))]
		if binding == nil || !component.Ours(binding.GetLabels()) || s.installed(name) {
			continue
		}
		subjects, _, _ := unstructured.NestedSlice(binding.Object, "subjects")
		for _, subject := range subjects {
			if namespace, _ := subject.(map[string]any)["namespace"].(string); namespace != "" && namespace != s.Namespace {
				return namespace
			}
		}
	}
	return ""
}

// checkWorkloads adds to p.Obstacles the problems that would keep the pods from running. A dry-run does not detect such problems.
func (p *Plan) checkWorkloads() {
	s := p.state
	if s.nodes == nil {
		p.Warnings = append(p.Warnings, "you lack permission to list nodes, so node selectors were not checked")
	}
	for _, name := range p.Components {
		i := slices.IndexFunc(p.Changes, func(c apply.Change) bool { return c.Ref == s.workloadRef(name) })
		selector, _, _ := unstructured.NestedStringMap(p.Changes[i].Desired.Object, "spec", "template", "spec", "nodeSelector")
		err := errors.Join(s.checkNodes(name, selector, p.Settings[name]), s.checkPodSecurity(name), p.checkCRDs(name))
		if err != nil {
			p.Obstacles = append(p.Obstacles, err)
		}
	}
}

func (s *liveState) checkNodes(name string, selector labels.Set, settings render.Settings) error {
	if s.nodes == nil {
		return nil
	}
	matches := func(node metav1.PartialObjectMetadata) bool {
		return selector.AsSelector().Matches(labels.Set(node.Labels))
	}
	for _, want := range settings.SSHDNodes {
		if !slices.ContainsFunc(s.nodes.Items, func(node metav1.PartialObjectMetadata) bool { return node.Name == want && matches(node) }) {
			return fmt.Errorf("--sshd-node %s: there is no such node, or it does not match --node-selector; see kubectl get nodes", want)
		}
	}
	if len(selector) == 0 || slices.ContainsFunc(s.nodes.Items, matches) {
		return nil
	}
	other := "change --node-selector"
	if selector.Has(component.ManagedNodeLabel) && name == component.Controller {
		other = "pass --image, so that the pod can run on any node"
	} else if selector.Has(component.ManagedNodeLabel) && name == component.SSHD {
		other = "choose a node with --sshd-node"
	}
	label := fmt.Sprintf("label a node (kubectl label node NODE %s)", strings.ReplaceAll(selector.String(), ",", " "))
	remedies := []string{label, other}
	isFromRegistry := settings.Image != "" && !strings.HasPrefix(settings.Image, "localhost/")
	if len(selector) == 1 && selector.Has(component.ManagedNodeLabel) && !isFromRegistry {
		load := "run kubectl monok8s image load, which sends the monok8s container image to the nodes and labels them"
		remedies = []string{load, label + ", if that node already has the container image", other}
	}
	return fmt.Errorf("no node matches the node selector of %s (%s). Do one of these:\n  - %s", name, selector, strings.Join(remedies, "\n  - "))
}

func (s *liveState) checkPodSecurity(name string) error {
	namespace := s.live[s.ref("Namespace", s.Namespace)]
	if name == component.Controller || namespace == nil || component.Ours(namespace.GetLabels()) {
		return nil
	}
	return ready.AllowsPrivileged(namespace, name)
}

func (p *Plan) checkCRDs(name string) error {
	controller, covered := p.Settings[component.Controller]
	if name == component.SSHD || (covered && !controller.SkipCRDs) {
		return nil
	}
	for _, ref := range kube.CRDs() {
		if live := p.state.live[ref]; live == nil && !slices.Contains(p.state.forbidden, ref) {
			return fmt.Errorf("%s needs %s, which is missing: install the controller without --skip-crds", name, ref)
		} else if live != nil && !component.OurCRD(live.GetLabels()) {
			return fmt.Errorf("%s cannot become ready while %s belongs to another program: replace that CRD, or pass --wait=false", name, ref)
		}
	}
	return nil
}

// Conflicts returns an error that lists the fields that the plan would change, but that another field manager owns. It returns nil if there
// is no such field.
func (p *Plan) Conflicts() error {
	var b strings.Builder
	for _, c := range p.Changes {
		for _, conflict := range c.Conflicts {
			fmt.Fprintf(&b, "\n  %s: %s", c.Ref, conflict)
		}
	}
	if b.Len() == 0 {
		return nil
	}
	return fmt.Errorf("conflict with changes made by others:%s\nTo overwrite these fields, run install with --force-conflicts", b.String())
}

// Check returns an error that joins every reason not to start the install, or nil if there is no such reason. Blockers and missing
// permissions always count. Obstacles count only if wait is set, and conflicts count only if forceConflicts is not set.
func (p *Plan) Check(ctx context.Context, wait, forceConflicts bool) error {
	errs := slices.Clone(p.Blockers)
	var extra []kube.Permission
	if wait {
		errs, extra = append(errs, p.Obstacles...), ready.Permissions(p.state.Namespace)
	}
	if !forceConflicts {
		errs = append(errs, p.Conflicts())
	}
	return errors.Join(append(errs, p.requirePermissions(ctx, nil, extra))...)
}
