package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

const noController = "no controller holds the lease"

// controllerIsReady installs the controller, and fakes its Deployment's status, its ReplicaSet and a ready pod. The status command then
// finds no problem with the install.
func (c *cluster) controllerIsReady() {
	c.t.Helper()
	c.install("--image", image).Want(0)
	generation := c.kubectl("get", deployment, "-o", "jsonpath={.metadata.generation}").Want(0)
	c.kubectl("patch", deployment, "--subresource=status", "--type=merge", "-p",
		`{"status":{"observedGeneration":`+generation+`,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`).Want(0)
	owner := func(kind, object string) []metav1.OwnerReference {
		uid := c.kubectl("get", object, "-o", "jsonpath={.metadata.uid}").Want(0)
		return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "monok8s-controller", UID: types.UID(uid), Controller: new(true)}}
	}
	var d appsv1.Deployment
	Check(c.t, c.Get(c.t.Context(), client.ObjectKey{Namespace: namespace, Name: "monok8s-controller"}, &d))
	Check(c.t, c.Create(c.t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: d.Name, Labels: d.Labels, OwnerReferences: owner("Deployment", deployment)},
		Spec:       appsv1.ReplicaSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template},
	}))
	c.pod("controller", "elsewhere", func(pod *corev1.Pod) {
		pod.Labels, pod.OwnerReferences = component.Labels(component.Controller), owner("ReplicaSet", "replicaset/"+d.Name)
	})
}

func TestStatusIsHealthyWhileTheControllersPodIsReplaced(t *testing.T) {
	c := newCluster(t)
	c.controllerIsReady()
	var old corev1.Pod
	Check(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "controller"}, &old))
	successor := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "successor", Labels: old.Labels, OwnerReferences: old.OwnerReferences}}
	successor.Spec = corev1.PodSpec{NodeName: "elsewhere", Containers: []corev1.Container{{Name: "c", Image: "i"}}}
	Check(t, c.Create(t.Context(), successor))
	c.kubectl("patch", deployment, "--subresource=status", "--type=merge", "-p", `{"status":{"replicas":2}}`).Want(0)
	c.run("status").Want(0, "updating")

	c.kubectl("patch", "pod/successor", "--subresource=status", "--type=merge", "-p",
		`{"status":{"containerStatuses":[{"name":"c","image":"i","state":{"waiting":{"reason":"ErrImageNeverPull"}}}]}}`).Want(0)
	c.run("status").Want(1, "the node has no image i")

	Check(t, c.Delete(t.Context(), successor, client.GracePeriodSeconds(0)))
	c.kubectl("patch", "pod/controller", "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":[]}}`).Want(0)
	c.run("status").Want(1, "0 of 1 pods ready")
}

func TestEveryStatusSaysThatNoControllerIsAlive(t *testing.T) {
	r := newRolloutWith(t, &Agents{Build: version}, "a")
	r.controllerIsReady()
	leader := r.shell.Start(Plugin(t, version), "serve", "--health-addr=0", "--control-addr=0")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned")
	watch := r.shell.Start(Plugin(t, version), "upgrade", "status", "--watch")
	r.run("upgrade", "status").Want(0, "!"+noController)
	r.run("status").Want(0, "!"+noController)

	Check(t, leader.Process.Signal(syscall.SIGKILL))
	watch.Err.Await(t, noController)
	r.run("upgrade", "status").Want(1, noController)
	r.run("upgrade", "status", "-o", "json").Want(1, `"outage": "`+noController)
	r.run("status").Want(1, noController)
}

func TestStatusTellsOfARolloutThatWentWrong(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.controllerIsReady()
	r.serveWith(controller.Options{})
	r.run("status").Want(0, "Rollout:    none")
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool { report.RunningVersion = OldVersion; return true }))
	r.start("u", "")
	r.await("u", "Failed a=RolledBack b=Staged")
	t.Run("halted", func(t *testing.T) { Check(t, r.run("status").Is(1, "rollout u: it is halted")) })
	t.Run("with no records", func(t *testing.T) {
		r.kubectl("delete", "configmaps", "monok8s-controller-settings").Want(0)
		Check(t, r.run("status").Is(1, "u is halted", "halted by node a"))
	})
	t.Run("aborted", func(t *testing.T) {
		r.run("upgrade", "abort").Want(0)
		r.await("u", "Aborted a=RolledBack b=Skipped")
		Check(t, r.run("upgrade", "status").Is(1, "] 0 of 2 upgraded, 1 skipped", "!#"))
	})
}

func TestADownloadIsNotSaidToGoOnWhileItsNodeIsDown(t *testing.T) {
	r := newRollout(t, "a")
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		report.State, report.Message, report.Bytes, report.TotalBytes = v1alpha1.AgentStaging, "downloading", 49, 100
		return true
	}))
	r.lead()
	r.start("u", "")
	Eventually(t, func() error { return r.run("upgrade", "status").Is(0, "downloading, 49%") })
	r.setReady("a", corev1.ConditionUnknown)
	r.run("upgrade", "status").Want(0, "node a is NotReady", "!downloading")
}

func TestANodeThatJoinsInMidRolloutIsMentioned(t *testing.T) {
	r := newRollout(t, "a")
	r.lead()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	r.join("late")
	r.run("upgrade", "status").Want(0, "late", "joined the cluster, or got the labels that select it, after the rollout started")
	r.run("upgrade", "resume").Want(0)
	r.await("u", "Succeeded a=Succeeded", "late joined after the start")
}

// stallingWriter calls stall before each write of a response, so the response is held back until stall returns.
type stallingWriter struct {
	http.ResponseWriter

	stall func()
}

func (w stallingWriter) Write(p []byte) (int, error) { w.stall(); return w.ResponseWriter.Write(p) }
func (w stallingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestALinkThatStallsIsMentioned(t *testing.T) {
	r := newRollout(t, "a")
	s := r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	Check(t, s.stop())
	var link sync.RWMutex
	r.proxy.Meddle(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		next.ServeHTTP(stallingWriter{w, func() { link.RLock(); defer link.RUnlock() }}, req)
	})
	watch := r.shell.Start(Plugin(t, version), "upgrade", "status", "--watch")
	watch.Err.Await(t, "a: Staged")
	link.Lock()
	defer link.Unlock()
	watch.Err.Await(t, "the API server does not answer")
}

func TestAQueuesWritesGrowWithItsLength(t *testing.T) {
	const upgrades = 40
	r := newRollout(t, "a")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	var queue strings.Builder
	for i := range upgrades {
		fmt.Fprintf(&queue, "---\napiVersion: monok8s.io/v1alpha1\nkind: OSUpgrade\nmetadata: {name: u%02d}\nspec: {version: stable, soak: 0s, catalog: {inline: %q}}\n", i, catalog)
	}
	r.kubectlIn(queue.String(), "create", "--validate=false", "-f", "-").Want(0)
	r.serve()
	last := fmt.Sprint("u", upgrades-1)
	r.await(last, "Queued a=,cordoned")
	r.faults.Clear()
	// Wait for each upgrade in turn, because a single wait for the whole queue would time out on a busy machine.
	for i := 1; i < upgrades; i++ {
		r.await(fmt.Sprintf("u%02d", i), "Succeeded a=Skipped")
	}
	writes := slices.DeleteFunc(r.proxy.Writes(), func(w string) bool { return !strings.Contains(w, "/osupgrades/") || !strings.HasSuffix(w, "/status") })
	if len(writes) > 5*upgrades {
		t.Errorf("%d upgrades took %d status writes", upgrades, len(writes))
	}
}
