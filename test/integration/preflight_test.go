package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestANodeThatCannotBeUpgradedIsNamedBeforeAnythingIsCreated(t *testing.T) {
	r := newRollout(t, "agentless", "fine", "hookless", "silent", "unmanaged")
	for _, node := range []string{"fine", "hookless", "silent"} {
		r.readyAgentPod(node)
	}
	r.kubectl("label", "node", "unmanaged", "monok8s.io/node-control-").Want(0)
	r.kubectl("delete", "osnode", "silent").Want(0)
	osNode := &v1alpha1.OSNode{ObjectMeta: metav1.ObjectMeta{Name: "hookless"}}
	Check(t, Edit(t.Context(), r.Client, osNode, func() {
		c := &osNode.Status.Conditions[0]
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.ReasonNoHook, "the boot hook is missing\n\x1b[2J"
	}))

	r.writesNothing(func() {
		r.plan(NewVersion).Want(2, "3 nodes cannot be upgraded", "silent: no agent has reported from the node", `hookless: the boot hook is missing\n\x1b`, "agentless: no agent runs", "!\x1b")
		r.run("upgrade", "start", "stable", "--yes", "--soak=0s", "--catalog", File(t, catalog)).Want(2, "hookless: the boot hook")
		r.plan(NewVersion, "--skip-node=hookless,agentless,silent").Want(0)
		r.run("nodes").Want(0, "no: no agent runs", "yes", "no: the boot hook is missing", "no: no agent has reported", "no: the node lacks the label", "!\x1b")
	})
	listed := decode[map[string][]map[string]any](t, r.run("nodes", "-o", "json", "-l", "monok8s.io/node-control").Want(0))["nodes"]
	Equal(t, "nodes", len(listed), 4)
	Equal(t, "a node", fmt.Sprint(listed[1]), "map[agent:v0.0.0-dev architecture:arm64 idleVersion: kubelet:"+OldVersion+" managed:true name:fine reason: upgradable:true version:"+OldVersion+"]")
	r.run("nodes", "-l", "a=(").Want(2, "--selector")
}

func TestNodesNeedsNoInstall(t *testing.T) {
	c := newCluster(t)
	Check(t, c.Create(t.Context(), Node("a")))
	c.run("nodes").Want(0, OldVersion, "no: no agent runs on the node")
}

func TestThePlanShowsWhatAPersonAgreesTo(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.readyAgentPod("a")
	r.readyAgentPod("b")
	r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.pod("web", "b", nil)
	r.pod("free", "b", nil)
	r.kubectl("create", "pdb", "strict", "--selector=app=web", "--min-available=1").Want(0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/os.img" {
			http.NotFound(w, req)
			return
		}
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(make([]byte, 3<<20)))
	}))
	t.Cleanup(server.Close)
	plan := func(path string, args ...string) *Process {
		return r.run(append([]string{"upgrade", "start", "stable", "--dry-run", "--catalog", File(t, Catalog(server.URL+path+"?token=secret", nil))}, args...)...)
	}
	plan("/os.img", "--window=sat 22:00-2:00").Want(0, "arm64  "+OldVersion+" -> "+NewVersion, server.URL+"/os.img, 3 MiB", "Sat 22:00-02:00 UTC", "!secret",
		"warning: node b cannot be drained yet", "Stays:", "mono-system/bare", "--drain-force", "budget strict does not allow the eviction of pod mono-system/web", "!pod mono-system/free")
	plan("/typo", "--skip-drain").Want(0, "of unknown size", "HTTP 404", "!drained")
}

func TestACatalogThatDoesNotAnswerHereIsLeftToTheController(t *testing.T) {
	r := newRollout(t, "a")
	r.readyAgentPod("a")
	// Nothing accepts connections on this listener, so a request to it gets no answer.
	silent := Listen(t, "127.0.0.1")
	r.run("upgrade", "start", "stable", "--dry-run", "--catalog", "http://"+silent.Addr().String()).Want(0, "warning: ", "only the controller will check it")
}
