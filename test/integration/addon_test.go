package integration

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// revisionOf creates a ready pod of one revision of a DaemonSet, or of a Deployment's ReplicaSet. It stays on its node through a drain.
func (c *cluster) revisionOf(kind, inNamespace, node, revision string) *corev1.Pod {
	pod := c.pod("proxy-"+revision, node, func(pod *corev1.Pod) {
		owner := &pod.OwnerReferences[0]
		pod.Namespace, pod.Labels, owner.Kind = inNamespace, map[string]string{"pod-template-hash": revision}, kind
		if kind == "DaemonSet" {
			pod.Labels, owner.Name, owner.UID = map[string]string{"controller-revision-hash": revision}, "proxy", types.UID("proxy")
		}
	})
	c.t.Cleanup(func() {
		Check(c.t, client.IgnoreNotFound(c.Typed.CoreV1().Pods(inNamespace).Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0))))
	})
	return pod
}

func TestARewrittenWorkloadThatFailsSendsAServerBackOnlyIfItIsAnAddOn(t *testing.T) {
	for name, test := range map[string]struct{ kind, namespace, node, want string }{
		"a DaemonSet on the server":     {"DaemonSet", metav1.NamespaceSystem, "master", "Failed a=Skipped master=RolledBack"},
		"a DaemonSet on another node":   {"DaemonSet", metav1.NamespaceSystem, "a", "Failed a=Skipped master=RolledBack"},
		"a Deployment on the server":    {"ReplicaSet", metav1.NamespaceSystem, "master", "Failed a=Skipped master=RolledBack"},
		"a Deployment on another node":  {"ReplicaSet", metav1.NamespaceSystem, "a", "Failed a=Skipped master=RolledBack"},
		"an app team's broken revision": {"ReplicaSet", namespace, "master", "Succeeded a=Skipped master=Succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, "a", "master")
			old := r.revisionOf(test.kind, test.namespace, test.node, "old")
			r.faults.Store("master", stopsBefore(v1alpha1.AgentBooted))
			r.serve()
			r.start("u", "skipNodes: [a], drain: {skip: true}, "+quickGate)
			r.await("u", "Running a=Skipped master=Rebooting,cordoned")
			rewritten := r.revisionOf(test.kind, test.namespace, test.node, "new")
			r.setPodReady(rewritten, false)
			r.remove(old)
			r.faults.Store("master", fault(func(report *v1alpha1.AgentStatus) bool {
				if report.State == v1alpha1.AgentBooted && report.RunningVersion == OldVersion {
					r.setPodReady(rewritten.DeepCopy(), true)
				}
				return true
			}))
			r.await("u", test.want)
			if test.namespace == metav1.NamespaceSystem {
				Contains(t, r.progress("master").Status.Message, "pod kube-system/proxy-new", "!a fault remains")
				Equal(t, "the cause", r.progress("master").Status.Cause, v1alpha1.CauseImage)
			}
		})
	}
}

func TestServersOfADistributionGoFirst(t *testing.T) {
	r := newRollout(t, "a", "master")
	r.serve()
	r.startTo("u", NewVersion+"+k3s1", "canary: 1")
	r.await("u", "Paused a=Staged master=Succeeded")
}
