package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestWhatKubectlAppliedIsTakenOver(t *testing.T) {
	for name, applies := range map[string][]string{
		"client-side": {"--server-side=false"},
		"server-side": {"--server-side=true"},
		"both":        {"--server-side=false", "--server-side=true"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			manifest := c.run("render", "controller", "sshd", "agent", "--image", image, "--label=old=yes", "--authorized-keys", keysFile(t, "one"), "--sshd-host-port=2222").Want(0)
			apply := func(manifest string) {
				for _, mode := range applies {
					c.kubectlIn(manifest, "apply", mode, "-f", "-").Want(0)
				}
			}
			apply(manifest)
			Equal(t, "diff of the same settings", c.run("diff").Want(0, "to take over from kubectl"), "")

			// Use kubectl to change a container port from 8080 to 9090. The install command must then restore port 8080 and remove port
			// 9090. Server-side apply alone would keep both ports, because it merges ports by number. The result would be invalid, because
			// both ports have the same name.
			apply(strings.ReplaceAll(manifest, "containerPort: 8080", "containerPort: 9090"))
			change := []string{"--label=old-", "--sshd-host-port=2200"}
			c.run(append([]string{"diff"}, change...)...).
				Want(1, `-    old: "yes"`, "-        - containerPort: 9090", "+        - containerPort: 8080", "+          hostPort: 2200", "!conflict", "!dnsPolicy: ClusterFirst\n-")
			c.install(change...).Want(0)
			c.kubectl("get", "deployments,daemonsets,services,clusterroles,crds", "-l", "app.kubernetes.io/part-of=monok8s", "-o", "yaml", "--show-managed-fields").
				Want(0, "hostPort: 2200", "!Port: 9090", `!Port":9090`, "! old:", "!last-applied", "!manager: kubectl\n", "!client-side")
			c.inSync()
			c.writesNothing(func() { c.install().Want(0) })
		})
	}
}

func TestAnotherManagersChangeIsAConflict(t *testing.T) {
	for field, edit := range map[string][]string{
		`.image was set by "kubectl-set"`:    {"set", "image", deployment, "controller=other:1"},
		`.spec.replicas was set by "kubectl`: {"scale", deployment, "--replicas=3"},
	} {
		t.Run(edit[0], func(t *testing.T) {
			c := newCluster(t)
			c.install("--image", image).Want(0)
			c.kubectl(edit...).Want(0)
			c.kubectl("annotate", deployment, "theirs=kept").Want(0)
			c.writesNothing(func() {
				c.run("diff").Want(1, "--- live/"+deployment, field)
				c.install("--label=a=b").Want(2, deployment, field, "--force-conflicts")
			})
			c.install("--force-conflicts").Want(0, deployment+" updated")
			c.kubectl("get", deployment, "-o", "yaml").Want(0, "theirs: kept")
			c.inSync()
		})
	}
}

func TestAMutatingWebhookIsNoDrift(t *testing.T) {
	c := newCluster(t)
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		patch := `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"mirror.example/rewritten:1"}`
		if !strings.Contains(string(review.Request.Object.Raw), `"name":"sidecar"`) {
			patch += `,{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar","image":"sidecar:1"}}`
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: []byte(patch + "]"), PatchType: new(admissionv1.PatchTypeJSONPatch)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(webhook.Close)
	ca := Must(json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})))(t)
	c.kubectlIn(fmt.Sprintf(`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"MutatingWebhookConfiguration","metadata":{"name":"test"},
		"webhooks":[{"name":"a.test.example","admissionReviewVersions":["v1"],"sideEffects":"None","clientConfig":{"url":%q,"caBundle":%s},
		"rules":[{"apiGroups":["apps"],"apiVersions":["v1"],"operations":["*"],"resources":["deployments"]}]}]}`, webhook.URL, ca), "create", "-f", "-").Want(0)
	Eventually(t, func() error {
		return c.kubectl("create", "deployment", "x", "-n", "default", "--image=x", "--dry-run=server", "-o", "yaml").Is(0, "sidecar")
	})

	c.install("--image", image).Want(0)
	c.kubectl("get", deployment, "-o", "wide").Want(0, "rewritten", "sidecar")
	Equal(t, "diff", c.run("diff").Want(0), "")
	c.writesNothing(func() { c.install().Want(0, deployment+" unchanged") })
}

func TestGitOpsObjectsAreLeftAlone(t *testing.T) {
	for tool, mark := range map[string][]string{
		"Flux":    {"label", deployment, "kustomize.toolkit.fluxcd.io/name=apps"},
		"Argo CD": {"annotate", deployment, "argocd.argoproj.io/tracking-id=apps"},
		"Helm":    {"label", deployment, "--overwrite", "app.kubernetes.io/managed-by=Helm"},
	} {
		t.Run(tool, func(t *testing.T) {
			c := newCluster(t)
			c.install("--image", image).Want(0)
			c.kubectl(mark...).Want(0)
			c.writesNothing(func() {
				c.install().Want(0, "managed by "+tool)
				c.run("diff", "--image=other:2").Want(1, "+        image: other:2", tool)
				c.install("--image=other:2", "--force-conflicts").Want(2, tool+" manages "+deployment)
			})
			c.run("uninstall", "--yes").Want(0, deployment+" is managed by "+tool)
			c.kubectl("get", deployment).Want(0)
		})
	}
}
