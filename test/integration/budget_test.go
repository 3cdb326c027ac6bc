package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// watchBudget fails the test if two or more nodes are ever cordoned at the same time.
func (r *rollout) watchBudget() {
	w := Must(r.Watch(r.t.Context(), &corev1.NodeList{}))(r.t)
	var done sync.WaitGroup
	done.Go(func() {
		cordoned := map[string]bool{}
		for event := range w.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && event.Type != watch.Deleted && node.Spec.Unschedulable {
				cordoned[node.Name] = true
			} else if ok {
				delete(cordoned, node.Name)
			}
			if len(cordoned) > 1 {
				r.t.Errorf("cordoned at once: %v", cordoned)
			}
		}
	})
	r.t.Cleanup(func() { w.Stop(); done.Wait() })
}

func TestTheBudgetHoldsWhenTheControllerDiesAfterEveryWrite(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	r.watchBudget()
	r.start("u", "")
	for lives := 0; !strings.HasPrefix(r.state("u"), "Succeeded"); lives++ {
		var writes atomic.Int32
		wrote := make(chan struct{})
		r.proxy.Meddle(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			switch {
			case !IsWrite(req):
				next.ServeHTTP(w, req)
			case writes.Add(1) == 1:
				next.ServeHTTP(w, req)
				close(wrote)
			default:
				http.Error(w, "dead", http.StatusServiceUnavailable)
			}
		})
		s := r.serve()
		select {
		case <-wrote:
		case <-time.After(time.Minute):
			t.Fatalf("life %d made no write: %s", lives, r.state("u"))
		}
		Check(t, s.stop())
	}
	r.await("u", "Succeeded a=Succeeded b=Succeeded c=Succeeded")
}

// lateWriter delays each write of a response while its field `late` is true.
type lateWriter struct {
	http.ResponseWriter

	by   time.Duration
	late *atomic.Bool
}

func (w lateWriter) Write(p []byte) (int, error) {
	if w.late.Load() {
		time.Sleep(w.by)
	}
	return w.ResponseWriter.Write(p)
}

func (w lateWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// A stale cache must not make the controller exceed the budget of unavailable nodes. In a small cluster, the controller checks its cache by
// listing the nodes from the API server. In a large cluster, it lists them only if its watch is far behind.
func TestTheBudgetHoldsWhenTheWatchIsLate(t *testing.T) {
	t.Parallel()
	t.Run("small", func(t *testing.T) { lateWatch(t, 0, 2*time.Second, true) })
	t.Run("large", func(t *testing.T) { lateWatch(t, 260, 100*time.Millisecond, false) })
	t.Run("large and far behind", func(t *testing.T) { lateWatch(t, 260, 2500*time.Millisecond, true) })
}

func lateWatch(t *testing.T, bystanders int, by time.Duration, wantLists bool) {
	r := newRollout(t, "a", "b")
	Check(t, kube.Each(make([]struct{}, bystanders), func(i int, _ struct{}) error {
		return r.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bystander-", i)}})
	}))
	r.watchBudget()
	var late, listed atomic.Bool
	r.proxy.Meddle(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasSuffix(req.URL.Path, "/nodes") && req.URL.Query().Has("watch") {
			w = lateWriter{w, by, &late}
		} else if strings.HasSuffix(req.URL.Path, "/nodes") && late.Load() {
			listed.Store(true)
		}
		next.ServeHTTP(w, req)
	})
	r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged b=Staged")
	late.Store(true)
	// The watch on nodes is now delayed, so the controller sees the upgrade resume before it sees that node b is NotReady.
	r.setReady("b", corev1.ConditionFalse)
	r.editSpec(`"paused":false`)
	r.stays("u", "Running a=Staged b=Staged", "node b is NotReady")
	Equal(t, "step", r.progress("a").Spec.Step, v1alpha1.StepStage)
	Equal(t, "it has listed the nodes", listed.Load(), wantLists)
	late.Store(false)
	r.setReady("b", corev1.ConditionTrue)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	Eventually(t, func() error { return r.kubectl("get", "node", "a", "-o", "yaml").Is(0, "!monok8s.io/mark") })
}

func TestAHandWrittenOrderCountsAgainstTheBudget(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.orderByHand("b")
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Staged b=Pending", "osupgradeprogress/mine")
	r.faults.Clear()
	r.await("u", "Succeeded a=Succeeded b=Skipped")
}

func TestAHandWrittenObjectWaitsForARolloutThatHasTheNode(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	// orderByHand creates a second progress object for node a, in addition to the rollout's. A real agent would keep working on the
	// rollout's object, because it started that one first. To match that, keep the fake agent from finishing the second object.
	r.faults.Store("a", stopsBefore(v1alpha1.AgentStaged))
	r.orderByHand("a")
	r.run("upgrade", "resume").Want(0)
	r.await("u", "Succeeded a=Succeeded")
}

func (c *cluster) orderByHand(node string) {
	c.t.Helper()
	c.kubectlIn(fmt.Sprintf(`{"apiVersion":"monok8s.io/v1alpha1","kind":"OSUpgradeProgress","metadata":{"name":"mine"},
		"spec":{"nodeName":%q,"step":"Reboot","image":{"version":%q,"url":"file:///image","checksum":%q}}}`, node, NewVersion, Checksum(nil)), "create", "-f", "-").Want(0)
}

func TestMicroK8sControlPlaneNodesGoOneAtATime(t *testing.T) {
	r := newRollout(t, "a", "b", "c")
	r.kubectl("label", "nodes", "--all", "node.kubernetes.io/microk8s-controlplane=microk8s-controlplane").Want(0)
	r.watchBudget()
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "maxUnavailable: 3")
	r.stays("u", "Running a=Succeeded b=Rebooting,cordoned c=Staged")
}

func TestEtcdNodesGoOneAtATime(t *testing.T) {
	r := newRollout(t, "etcd1", "etcd2", "etcd3")
	r.watchBudget()
	r.faults.Store("etcd1", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "maxUnavailable: 2")
	r.stays("u", "Running etcd1=Rebooting,cordoned etcd2=Staged etcd3=Pending")
	r.faults.Clear()
	r.await("u", "Succeeded etcd1=Succeeded etcd2=Succeeded etcd3=Succeeded")
}
