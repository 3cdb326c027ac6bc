package view

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Policy returns a summary of p, which the user must confirm before p is saved. p.Spec.Version may be a version or the name of
// a channel. The argument named resolved is the version that the catalog currently gives for p.Spec.Version, or "".
func Policy(s *screen.Screen, p *v1alpha1.OSUpgradePolicy, nodes []upgrade.Node, cluster, resolved string) []string {
	title := fmt.Sprintf("Policy %s for %s, in %s:", p.Name, text.Count(len(nodes), "node"), cluster)
	var rows [][]string
	for _, node := range nodes {
		rows = append(rows, []string{"", node.Name, node.Version, node.Reason})
	}
	facts := [][]string{{"Reboots:", "any node that has /run/reboot-required"}}
	if p.Spec.Action != v1alpha1.ActionReboot {
		source := "a copy of the local file; run this command again when the file changes"
		if ref := p.Spec.Catalog.ConfigMapRef; ref != nil {
			source = "configmap/" + ref.Name
		} else if address := p.Spec.Catalog.URL; address != "" {
			source = fmt.Sprintf("%s, checked every %s", download.Redact(address), duration.HumanDuration(p.Spec.IntervalOrDefault()))
		}
		facts = [][]string{{"Follows:", p.Spec.Version}, {"Catalog:", source}}
		if resolved != "" && resolved != p.Spec.Version {
			facts[0][1] += ", which is " + resolved + " now"
		}
	}
	if delay := p.Spec.Delay; delay != nil {
		facts = append(facts, []string{"Delay:", "an upgrade starts only after the channel has pointed at the new version for " + duration.HumanDuration(delay.Duration)})
	}
	if p.Spec.Suspend {
		facts = append(facts, []string{"Suspended:", "no further node is cordoned until you pass --suspend=false"})
	}
	spec := v1alpha1.OSUpgradeSpec{Action: p.Spec.Action, RolloutOptions: p.Spec.Template.WithDefaults()}
	return slices.Concat(s.Fit(title, 2), s.FitTable(rows), s.FitTable(slices.Concat(facts, describeGate(spec, nil), describeSafeguards(spec))))
}

// PolicyChange returns the lines of a policy's spec that differ from before.
func PolicyChange(old, p *v1alpha1.OSUpgradePolicy) []string {
	readable := func(spec v1alpha1.OSUpgradePolicySpec) string {
		spec.Template = spec.Template.WithDefaults()
		encoded, _ := yaml.Marshal(spec) // the API's types always encode
		return text.HideSecrets(string(encoded))
	}
	unified := udiff.Unified("before", "after", readable(old.Spec), readable(p.Spec))
	if unified == "" && !equality.Semantic.DeepEqual(old.Spec.Catalog, p.Spec.Catalog) {
		return []string{"Only a password or a token in the catalog changes."}
	} else if unified == "" {
		return []string{"No setting changes."}
	}
	return append([]string{"Changes:"}, strings.Split(strings.TrimSuffix(unified, "\n"), "\n")[2:]...)
}
