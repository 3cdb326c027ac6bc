package testenv

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Test nodes start with OldVersion, and are upgraded to NewVersion, the next patch release. The environment variable KUBERNETES overrides
// OldVersion, and also selects the version of the API server (see hack/provide). The nodes and the API server therefore have the same minor
// version, so the upgrade stays within the version skew policy.
var (
	OldVersion = "v" + cmp.Or(os.Getenv("KUBERNETES"), "1.34.3")
	NewVersion = "v" + version.MustParse(OldVersion).WithPatch(version.MustParse(OldVersion).Patch()+1).String()
)

// FirstBoot is the boot ID that test nodes start with.
const FirstBoot = "boot-0"

// PublicKey returns an authorized_keys line and the fingerprint of its key. The key is derived from the comment argument, so the same
// comment always gives the same key.
func PublicKey(comment string) (line, fingerprint string) {
	seed := sha256.Sum256([]byte(comment))
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed[:]).Public()) // this cannot fail for an ed25519 key
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment + "\n", ssh.FingerprintSHA256(key)
}

// Checksum returns the checksum of an OS image, in the form "sha256:HEX".
func Checksum(image []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(image)) }

// Catalog returns a catalog that lists one image, with the version NewVersion, and makes that version the stable version.
func Catalog(url string, image []byte) string {
	return fmt.Sprintf("stable: %s\nimages:\n- {version: %[1]s, url: %q, checksum: %q}\n", NewVersion, url, Checksum(image))
}

// Node returns a Ready node that has the label component.ManagedNodeLabel, the boot ID FirstBoot and the kubelet version OldVersion.
func Node(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{component.ManagedNodeLabel: "true"}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:   corev1.NodeSystemInfo{BootID: FirstBoot, KubeletVersion: OldVersion},
		},
	}
}

// Install applies components with their default settings, and waits until the CRDs are served.
func Install(t testing.TB, c *kube.Client, components ...string) {
	t.Helper()
	objects := []*unstructured.Unstructured{Must(render.Namespace(component.DefaultNamespace))(t)}
	for _, name := range components {
		objects = append(objects, Must(render.Objects(name, component.DefaultNamespace, render.Settings{}))(t)...)
	}
	for _, o := range objects {
		Check(t, c.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(o), client.FieldOwner(component.FieldManager)))
	}
	Eventually(t, func() error { return c.List(t.Context(), &v1alpha1.OSUpgradeList{}) })
	Eventually(t, func() error { return c.List(t.Context(), &v1alpha1.OSUpgradeProgressList{}) })
	Eventually(t, func() error { return c.List(t.Context(), &v1alpha1.OSNodeList{}) })
	Eventually(t, func() error { return c.List(t.Context(), &v1alpha1.OSUpgradePolicyList{}) })
}

// Edit reloads o from the API server, calls the function `change` to modify o, and writes o back. If the write fails with a conflict, Edit
// repeats all three steps.
func Edit(ctx context.Context, c client.Client, o client.Object, change func()) error {
	return edit(ctx, c, o, change, func() error { return c.Update(ctx, o) })
}

// EditStatus is like Edit, but writes the status subresource.
func EditStatus(ctx context.Context, c client.Client, o client.Object, change func()) error {
	return edit(ctx, c, o, change, func() error { return c.Status().Update(ctx, o) })
}

func edit(ctx context.Context, c client.Client, o client.Object, change func(), write func() error) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		change()
		return write()
	})
}
