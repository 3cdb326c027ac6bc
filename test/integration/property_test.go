package integration

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// init sets defaults for the flags -rapid.seed and -rapid.checks. The command line overrides them.
func init() {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "8")
}

func TestInstallDoesJustWhatDiffAnnounced(t *testing.T) {
	c := newCluster(t)
	ctx, installer := t.Context(), install.Installer{Client: c.Client, Namespace: namespace}
	rapid.Check(t, func(rt *rapid.T) {
		must := func(err error) {
			if rt.Helper(); err != nil {
				rt.Fatal(err)
			}
		}
		must(c.Empty(ctx))
		for range 5 {
			request := drawRequest(rt)
			must(c.meddle(rt, request))
			before := c.snapshot()
			plan, err := installer.Plan(ctx, request)
			must(err)
			must(plan.Check(ctx, false, true))
			must(plan.Install(ctx, func(apply.Change) {}))

			after := c.snapshot()
			for _, change := range plan.Changes {
				got, want := apply.Clean(after[change.Ref]), apply.Clean(change.Result)
				if change.Action == apply.Create && got != nil && covers(got, want) {
					// A new object may have more fields than diff announced, because the API server adds defaults.
					want = got
				}
				if !reflect.DeepEqual(got, want) {
					rt.Fatalf("%s: diff announced\n%v\nand install made\n%v", change.Ref, want, got)
				}
				if change.Action != apply.Unchanged {
					delete(before, change.Ref)
					delete(after, change.Ref)
				}
			}
			if len(before) != len(after) {
				rt.Fatalf("objects came or went unannounced: %d, then %d", len(before), len(after))
			}
			for ref, o := range before {
				if !reflect.DeepEqual(apply.Clean(o), apply.Clean(after[ref])) || o.GetGeneration() != after[ref].GetGeneration() {
					rt.Fatalf("%s changed unannounced", ref)
				}
			}
			for _, readOnly := range []bool{false, true} {
				again, err := installer.Plan(ctx, install.Request{Components: request.Components, ReadOnly: readOnly})
				must(err)
				if i := slices.IndexFunc(again.Changes, func(c apply.Change) bool { return c.Action != apply.Unchanged }); i >= 0 {
					rt.Fatalf("%s still differs (read-only: %t)", again.Changes[i].Ref, readOnly)
				}
			}
		}
	})
}

func drawRequest(t *rapid.T) install.Request {
	r := install.Request{
		Components: rapid.SliceOfNDistinct(rapid.SampledFrom(component.All()), 1, 3, rapid.ID).Draw(t, "components"),
		Reset:      rapid.IntRange(0, 4).Draw(t, "reset") == 4,
	}
	n := rapid.IntRange(0, 2).Draw(t, "value")
	keys, _ := PublicKey(fmt.Sprint("key", n))
	type settings = *render.Settings
	all, controller, sshd := component.All(), []string{component.Controller}, []string{component.SSHD}
	for _, edit := range []install.Edit{
		{Flag: "image", Components: all, Apply: func(_ string, s settings) { s.Image = []string{"", "a:1", "b:2"}[n] }},
		{Flag: "label", Components: all, Apply: func(_ string, s settings) { s.Labels = []map[string]string{nil, {"a": "1"}, {"a": "2", "b": ""}}[n] }},
		{Flag: "node-selector", Components: all, Apply: func(_ string, s settings) { s.NodeSelector = []map[string]string{{"x": "1"}, nil, {"y": "2"}}[n] }},
		{Flag: "toleration", Components: all, Apply: func(_ string, s settings) {
			s.Tolerations = []corev1.Toleration{{Key: "a"}, {Key: "b", Operator: "Exists"}}[:n]
		}},
		{Flag: "replicas", Components: controller, Apply: func(_ string, s settings) { s.Replicas = int32(n) }},
		{Flag: "tls-secret", Components: controller, Apply: func(_ string, s settings) { s.TLSSecret = []string{"tls", "", "other"}[n] }},
		{Flag: "sshd-node", Components: sshd, Apply: func(_ string, s settings) { s.SSHDNodes = []string{"a", "b"}[:n] }},
		{Flag: "sshd-host-port", Components: sshd, Apply: func(_ string, s settings) { s.SSHDHostPort = int32(1000 * n) }},
		{Flag: "authorized-keys", Components: sshd, Implies: true, Apply: func(_ string, s settings) { s.AuthorizedKeys = keys }},
	} {
		if (len(edit.Components) > 1 || slices.Contains(r.Components, edit.Components[0])) && (edit.Implies || rapid.Bool().Draw(t, edit.Flag)) {
			r.Edits = append(r.Edits, edit)
		}
	}
	return r
}

// meddle simulates another user of the cluster. It takes one action at random: do nothing, scale one of our Deployments, annotate one,
// delete one, or apply our manifests as kubectl would. A missing Deployment is not an error.
func (c *cluster) meddle(t *rapid.T, next install.Request) error {
	ctx := c.t.Context()
	workload := kube.Ref{Kind: "Deployment", Namespace: namespace, Name: component.Name(rapid.SampledFrom(component.All()[:2]).Draw(t, "target"))}.Object()
	patch := func(patch string) error {
		return client.IgnoreNotFound(c.Patch(ctx, workload, client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner("someone")))
	}
	switch rapid.SampledFrom([]string{"nothing", "scale", "annotate", "delete", "kubectl apply"}).Draw(t, "edit") {
	case "scale":
		return patch(`{"spec":{"replicas":7}}`)
	case "annotate":
		return patch(`{"spec":{"template":{"metadata":{"annotations":{"theirs":"yes"}}}}}`)
	case "delete":
		return client.IgnoreNotFound(c.Delete(ctx, workload))
	case "kubectl apply":
		objects, err := drawRequest(t).Render(namespace)
		for _, o := range append([]apply.Object{Must(render.Namespace(namespace))(c.t)}, objects...) {
			if err == nil && (o.GetKind() == "Namespace" || slices.Contains(next.Components, o.GetLabels()[component.ComponentLabel])) {
				err = c.Apply(ctx, client.ApplyConfigurationFromUnstructured(o), client.FieldOwner("kubectl"), client.ForceOwnership)
			}
		}
		return err
	}
	return nil
}

func (c *cluster) snapshot() map[kube.Ref]apply.Object {
	objects := map[kube.Ref]apply.Object{}
	for _, kind := range []string{
		"Namespace", "ConfigMap", "ServiceAccount", "Service", "ResourceQuota", "Deployment", "DaemonSet", "PodDisruptionBudget", "Role", "RoleBinding",
		"ClusterRole", "ClusterRoleBinding", kube.CRD, "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kube.Ref{Kind: kind}.GroupVersionKind())
		Check(c.t, c.List(c.t.Context(), list, client.MatchingLabels{component.PartOfLabel: component.Product}))
		for _, o := range list.Items {
			objects[kube.RefOf(&o)] = &o
		}
	}
	return objects
}

// covers reports whether `got` equals `want`, except that maps in `got` may have additional keys, at any depth.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for key, value := range want {
			ok = ok && covers(fields[key], value)
		}
		return ok
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, covers)
	}
	return got == want
}
