package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/probe"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// There is no kubelet, so the test's proxy answers the health requests in place of the pods. A pod's name selects the answer.
func TestProbeTellsTheOutcomesApart(t *testing.T) {
	c := newCluster(t)
	c.kubectl("create", "namespace", namespace).Want(0)
	var forwarded sync.Map
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		_, rest, _ := strings.Cut(r.URL.Path, "/pods/")
		pod, _, proxied := strings.Cut(rest, ":8080/proxy/")
		switch {
		case strings.HasSuffix(rest, "/portforward"):
			forwarded.Store(strings.TrimSuffix(rest, "/portforward"), true)
			http.Error(w, "no kubelet", http.StatusBadGateway)
		case !proxied:
			next.ServeHTTP(w, r)
		case pod == "plain":
			fmt.Fprint(w, "ok")
		case pod == "sick":
			http.Error(w, "[+]error-rate ok\n[-]stuck-reconcile failed: since \x1b[2Jnoon", http.StatusInternalServerError)
		case pod == "hangs":
			<-r.Context().Done()
		case pod == "forbidden":
			http.Error(w, "no", http.StatusForbidden)
		default:
			http.Error(w, "no route", http.StatusServiceUnavailable)
		}
	})
	pod := func(name string) *corev1.Pod {
		return c.pod(name, "a", func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Controller) })
	}

	c.run("probe").Want(1, "no pod", "kubectl monok8s install")
	c.run("probe", "--as=nobody").Want(2, "forbidden")
	waiting := c.shell.Start(Plugin(t, version), "probe", "--wait")
	waiting.Err.Await(t, "no pod")
	pod("plain")
	waiting.Want(0, "plain on a: healthy")
	Check(t, c.Delete(t.Context(), pod("terminating")))
	c.run("probe").Want(0, "!terminating")

	for _, name := range []string{"forbidden", "unavailable", "hangs"} {
		broken := pod(name)
		c.run("probe").Want(2, name+" on a: unreachable", "port-forward")
		if _, tried := forwarded.Load(name); !tried {
			t.Fatalf("got no port-forward to pod %s, want one after the request through the proxy failed", name)
		}
		c.remove(broken)
	}

	pod("sick")
	c.run("probe").Want(1, "plain on a: healthy", "sick on a: unhealthy", `FAILED: since \x1b[2Jnoon`, "!\x1b")
	report := decode[probe.Report](t, c.run("probe", "-o", "json").Want(1))
	Equal(t, "verdicts", fmt.Sprint(report.Verdict, report.Targets[0].Verdict, report.Targets[1].Checks[1].Name), "unhealthyhealthystuck-reconcile")
	if _, tried := forwarded.Load("sick"); tried {
		t.Fatal("got a port-forward to pod sick, want none, because the pod itself answered with HTTP 500")
	}
}
