package integration

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestAMistypedSkipNodeIsRefused(t *testing.T) {
	r := newRollout(t, "node-3")
	r.readyAgentPod("node-3")
	r.plan(NewVersion, "--skip-node=nod-3").Want(2, "--skip-node nod-3: there is no such node")
}

func TestUninstallAbortsAQueuedRolloutToo(t *testing.T) {
	r := newRollout(t, "a")
	s := r.serve()
	r.start("first", "paused: true")
	r.await("first", "Paused a=Staged")
	r.start("second", "reinstall: true")
	r.await("second", "Queued")
	Check(t, s.stop())
	r.run("uninstall", "--force", "--yes").Want(0, "aborts rollout first", "aborts the queued rollout second")
	Install(t, r.Client, "controller")
	r.serve()
	r.await("second", "Aborted", "before it started")
}

func TestARestoredUpgradeStaysFinished(t *testing.T) {
	r := newRollout(t, "a")
	s := r.serve()
	r.start("u", "")
	Eventually(t, func() error {
		return r.kubectl("get", "osupgrade/u", "-o", "yaml").Is(0, "monok8s.io/result: Succeeded")
	})
	Check(t, s.stop())
	backup := regexp.MustCompile(`(?m)^    (uid|resourceVersion):.*\n`).ReplaceAllString(r.kubectl("get", "osupgrades,osupgradeprogresses", "-o", "yaml").Want(0), "")
	r.kubectl("delete", "osupgrades,osupgradeprogresses", "--all").Want(0)
	r.boot("a", OldVersion)
	r.faults.Store("a", fault(func(*v1alpha1.AgentStatus) bool { t.Error("the agent was asked to work"); return false }))

	r.kubectlIn(backup, "create", "-f", "-").Want(0)
	if p := r.progress("a"); !p.Restored() {
		t.Fatalf("got a progress object that an agent would take for a request, want one that it recognizes as restored: %+v", p)
	}
	r.serve()
	r.stays("u", "Succeeded a=Skipped", "restored from a backup")
}

func TestAWriteThatLosesARaceIsRetried(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image, "--authorized-keys", keysFile(t, "one")).Want(0)
	c.kubectl("patch", "deployment/monok8s-sshd", "-p", `{"spec":{"strategy":{"type":"RollingUpdate"}}}`).Want(0)
	// Simulate the Deployment controller, which writes an annotation and the status after each change. The simulated write happens just
	// before each of the plugin's first three merge patches, so those patches fail with a conflict.
	var races atomic.Int32
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/deployments/") && r.Header.Get("Content-Type") == "application/merge-patch+json" && races.Add(1) <= 3 {
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "monok8s-sshd"}}
			_ = EditStatus(context.Background(), c.Client, d, func() {
				d.Status.ObservedGeneration++
				metav1.SetMetaDataAnnotation(&d.ObjectMeta, "deployment.kubernetes.io/revision", fmt.Sprint(races.Load()))
			})
		}
		next.ServeHTTP(w, r)
	})
	c.install("--force-conflicts").Want(0)
	Equal(t, "tries", races.Load(), 4)
	c.inSync()
}

func TestNothingThatTheServerDefaultsIsDrift(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image, "--node-selector=zone=a", "--patch", File(t, `
kind: Deployment
metadata: {name: monok8s-controller}
spec:
  template:
    spec:
      containers: [{name: controller, env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]
      volumes:
      - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
      - {name: labels, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
---
kind: RoleBinding
metadata: {name: monok8s-controller}
subjects: [{kind: User, name: colleague}]
`)).Want(0)
	c.inSync()
	c.run("status", "-o", "json").Want(1, `"drift": []`)
	c.kubectl("patch", deployment, "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"added":"later"}}}}}`).Want(0)
	c.run("diff", "--server-side=false").Want(1, "-        added: later")
}

func TestAProxysPasswordIsOnlyInASecret(t *testing.T) {
	c := newCluster(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("hunter@2"))
	hidden := []string{"!hunter", "!" + encoded}
	Install(t, c.Client, "controller")
	c.kubectl("apply", "--server-side", "--field-manager=kubectl-monok8s", "-f", "testdata/format-2-proxy-password.yaml").Want(0)
	c.run("diff").Want(1, append(hidden, "secret/monok8s-controller-proxy")...)
	c.run("diff", "-o", "json", "--server-side=false").Want(1, hidden...)

	c.install("-f", File(t, c.run("settings").Want(0, hidden...))).Want(0, "secret/monok8s-controller-proxy created")
	c.install("agent").Want(0)
	c.kubectl("get", "configmaps,deployments,daemonsets", "-o", "yaml").Want(0, append(hidden, "http://proxy.example:3128", ".lan")...)
	c.kubectl("get", "secrets", "-o", "yaml").Want(0, "password: "+encoded, "username: dXNlcg==")
	c.inSync()
	c.run("diff", "controller", "--proxy=http://user:other@proxy.example:3128").Want(1, append(hidden, "(new)", "!other")...)

	// The Secret must stay, because the agent still uses it to log in to the proxy.
	c.run("uninstall", "controller", "--yes").Want(0, "!secret/")
	c.install("agent", "--proxy=http://elsewhere.example").Want(0, "secret/monok8s-controller-proxy deleted")
}

func TestAProxysSecretStaysWhileAnUnreadableRecordMayUseIt(t *testing.T) {
	for name, patch := range map[string]string{"damaged": `{"data":{"settings":"image: ["}}`, "in an unknown format": `{"data":{"format":"99"}}`} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.install("controller", "--proxy=http://user:password@proxy.example:3128").Want(0, "secret/monok8s-controller-proxy created")
			c.install("agent").Want(0)
			c.kubectl("patch", "configmap", "monok8s-agent-settings", "-p", patch).Want(0)

			c.run("uninstall", "controller", "--yes").Want(0)
			c.kubectl("get", "secret", "monok8s-controller-proxy").Want(0)
		})
	}
}

func TestComponentsInAFileInheritFromItsController(t *testing.T) {
	c := newCluster(t)
	file := File(t, "controller: {image: "+image+"}\nagent: {}")
	c.install("-f", file).Want(0)
	c.kubectl("get", "daemonsets", "-o", "wide").Want(0, image)
	Equal(t, "diff -f", c.run("diff", "-f", file).Want(0), "")

	c.install("agent", "--image=-").Want(0)
	Equal(t, "diff -f", c.run("diff", "-f", File(t, c.run("settings").Want(0, `image: ""`))).Want(0), "")
	c.run("diff", "-f", File(t, "controller: {image: "+image+"}")).Want(0, "agent is installed but is not in the settings file")
}

func TestPurgeRemovesTheLabelsAndSaysWhatStays(t *testing.T) {
	r := newRollout(t, "a")
	r.run("uninstall", "--purge", "--yes").Want(0, "node/a unlabeled", "private host key", "rm -r /var/lib/monok8s", "images rm")
	r.kubectl("get", "nodes", "--show-labels").Want(0, "!monok8s.io")
}

func TestThePlanSaysWhatAServerWithNoRangesCosts(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(Noise(1, 1)) }))
	t.Cleanup(server.Close)
	packed := strings.Replace(Catalog(server.URL, nil), "checksum:", "index: '"+Checksum(nil)+"', checksum:", 1)
	r.run("upgrade", "start", "stable", "--dry-run", "--catalog", File(t, packed)).Want(0, "1 KiB for each node; the server does not support range requests")
}

func TestNoKubeletGetsAheadOfAnAPIServerThatKubeadmRuns(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	r.kubectl("label", "node", "a", "node-role.kubernetes.io/control-plane=").Want(0)
	r.plan("v1.35.0").Want(2, "would be ahead of its API server", "run kubeadm upgrade first")
	r.plan(NewVersion).Want(0)
}

func TestFluxWouldNotTakeOurFinalizerOver(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	u := &v1alpha1.OSUpgrade{}
	Check(t, r.Get(t.Context(), client.ObjectKey{Name: "u"}, u))
	var owners []string
	for _, entry := range u.ManagedFields {
		if strings.Contains(entry.FieldsV1.String(), "f:finalizers") {
			owners = append(owners, entry.Manager)
		}
	}
	Equal(t, "the finalizer's managers, of which Flux takes any that start with kubectl", fmt.Sprint(owners), "[monok8s]")
}
