package policy

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// inheritance is what an upgrade last took from its policy. It is stored in FromPolicyAnnotation.
type inheritance struct {
	// Source identifies the policy's catalog, and Follows is its spec.version. Version is what the upgrade's nodes are to run.
	Source   string                  `json:"source,omitempty"`
	Follows  string                  `json:"follows,omitempty"`
	Version  string                  `json:"version,omitempty"`
	Template v1alpha1.RolloutOptions `json:"template"`
}

func (d *decision) inheritance() inheritance {
	return inheritance{Source: sourceID(d.policy.Spec.Catalog), Follows: d.policy.Spec.Version, Template: d.policy.Spec.Template.WithDefaults()}
}

func (i inheritance) recordIn(u *v1alpha1.OSUpgrade) {
	encoded, _ := json.Marshal(i) // the API's types always encode
	metav1.SetMetaDataAnnotation(&u.ObjectMeta, v1alpha1.FromPolicyAnnotation, string(encoded))
}

// inheritedBy returns what an upgrade last took from the policy. With no record of that, only the options that a command changes count
// as a person's own edits.
func (d *decision) inheritedBy(u *v1alpha1.OSUpgrade) (i inheritance) {
	if json.Unmarshal([]byte(u.Annotations[v1alpha1.FromPolicyAnnotation]), &i) != nil {
		i = d.inheritance()
		template := i.Template
		i.Template = u.Spec.WithDefaults()
		i.Template.Paused, i.Template.Canary, i.Template.LimitRate = template.Paused, template.Canary, template.LimitRate
	}
	i.Version = cmp.Or(u.Spec.Version, i.Version)
	return i
}

// passOnEdits returns a plan that brings the active upgrade in line with the policy and the catalog, or an empty plan if it is.
func (d *decision) passOnEdits() Plan {
	u := d.active
	if u.Spec.Abort || u.DeletionTimestamp != nil {
		return Plan{}
	}
	before, now := d.inheritedBy(u), d.inheritance()
	now.Version = before.Version
	edited := u.DeepCopy()
	edited.Spec.RolloutOptions = edited.Spec.WithDefaults()
	unedited := edited.Spec.DeepCopy()
	adoptEdits(reflect.ValueOf(&edited.Spec.RolloutOptions).Elem(), reflect.ValueOf(before.Template), reflect.ValueOf(now.Template))

	// A node that an upgrade has skipped stays skipped. If the policy wants it again, the next upgrade takes it.
	edited.Spec.SkipNodes = slices.Clone(u.Spec.SkipNodes)
	for _, name := range slices.Concat(now.Template.SkipNodes, d.deselected()) {
		if !slices.Contains(edited.Spec.SkipNodes, name) {
			edited.Spec.SkipNodes = append(edited.Spec.SkipNodes, name)
		}
	}
	edited.Spec.NodeSelector = d.policy.Spec.NodeSelector
	if _, resolved := releases.Resolved(u); resolved && d.upgrades() && d.Check.Catalog != nil {
		// An image may move, as it does when a presigned URL is renewed or a wrong one is corrected.
		if release, err := d.Check.Catalog.Resolve(u.Spec.Version); err == nil && release.IsDescribedBy(u.Status) {
			edited.Spec.Release = release.Stored(u.UID)
		}
	}
	isRecorded := u.Annotations[v1alpha1.FromPolicyAnnotation] != "" && equality.Semantic.DeepEqual(before, now)
	if isRecorded && equality.Semantic.DeepEqual(*unedited, edited.Spec) {
		return Plan{}
	}
	now.recordIn(edited)
	return Plan{Write: rollout.Write{Old: u, New: edited}}
}

// adoptEdits sets each field of a struct that still has the value from `before` to the value from `now`.
func adoptEdits(options, before, now reflect.Value) {
	for i := range options.NumField() {
		if field := options.Field(i); field.Kind() == reflect.Struct {
			adoptEdits(field, before.Field(i), now.Field(i))
		} else if equality.Semantic.DeepEqual(field.Interface(), before.Field(i).Interface()) {
			field.Set(now.Field(i))
		}
	}
}

// deselected returns the nodes of the active upgrade that an edit of the policy's selector has left out. A node that merely loses a label
// is not skipped, because a bad image can make it lose one.
func (d *decision) deselected() []string {
	edited := d.policy.Spec.NodeSelector
	if equality.Semantic.DeepEqual(edited, d.active.Spec.NodeSelector) {
		return nil
	}
	selector, _ := metav1.LabelSelectorAsSelector(cmp.Or(edited, &metav1.LabelSelector{})) // selected() has accepted it
	return slices.DeleteFunc(slices.Clone(d.active.Status.Nodes), func(name string) bool {
		return d.Nodes[name] == nil || selector.Matches(labels.Set(d.Nodes[name].Labels))
	})
}
