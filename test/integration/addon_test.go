package integration

import (
	"context"
	"fmt"
	"strings"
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

func TestAServerWaitsForThePodsOfARewrittenAddOn(t *testing.T) {
	r := newRollout(t, "a", "master")
	r.revisionOf("DaemonSet", metav1.NamespaceSystem, "a", "old")
	inSystem := func(stdin string, args ...string) {
		r.kubectlIn(stdin, append(args, "--namespace=kube-system")...).Want(0)
	}
	inSystem(`{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"name":"proxy"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`, "create", "-f", "-")
	t.Cleanup(func() { inSystem("", "delete", "daemonset/proxy") })
	report := func(status string) {
		inSystem("", "patch", "daemonset/proxy", "--subresource=status", `-p={"status":{`+status+`}}`)
	}
	report(`"desiredNumberScheduled":1,"updatedNumberScheduled":1`)
	r.serve()
	r.start("u", "skipNodes: [a]")
	r.await("u", "Running a=Skipped master=Verifying", "daemonset kube-system/proxy lacks pods of its newest revision")
	report(`"observedGeneration":1,"updatedNumberScheduled":0`)
	r.stays("u", "Running a=Skipped master=Verifying", "lacks pods")
	report(`"updatedNumberScheduled":1`)
	r.await("u", "Succeeded a=Skipped master=Succeeded")
}

func TestServersOfADistributionGoFirst(t *testing.T) {
	r := newRollout(t, "a", "master")
	r.serve()
	r.startTo("u", NewVersion+"+k3s1", "canary: 1")
	r.await("u", "Paused a=Staged master=Succeeded")
}

func TestDNSMustWorkAfterAnUpgradeIfItDidBefore(t *testing.T) {
	for worksOn, want := range map[string]string{OldVersion: "Failed a=RolledBack", NewVersion: "Succeeded a=Succeeded", OldVersion + NewVersion: "Succeeded a=Succeeded"} {
		t.Run(worksOn, func(t *testing.T) {
			r := newRolloutWith(t, &Agents{HasDNS: func(boot Boot) bool { return strings.Contains(worksOn, boot.Version) }}, "a")
			r.serve()
			r.start("u", quickGate)
			r.await("u", want)
			if worksOn == OldVersion {
				Contains(t, r.progress("a").Status.Message, "cannot resolve a name through the cluster's DNS")
				Equal(t, "the cause", r.progress("a").Status.Cause, v1alpha1.CauseImage)
			}
		})
	}
}

func TestThePlanAndTheTrialFollowWhatTheHookCanUndo(t *testing.T) {
	const path, minor = "/var/lib/k0s/etcd/member", "v1.35.0"
	for name, test := range map[string]struct {
		program   v1alpha1.Program
		datastore v1alpha1.Datastore
		plan      []string
		order     string
	}{
		"a lone server":         {v1alpha1.ProgramK0s, v1alpha1.Datastore{Path: path}, []string{"copies " + path, "!point of no return"}, "trial true, copy true"},
		"a hidden server":       {v1alpha1.ProgramK0s, v1alpha1.Datastore{Path: path, Shared: true}, []string{"!copies", "point of no return"}, "trial false, copy false"},
		"an external datastore": {v1alpha1.ProgramK3s, v1alpha1.Datastore{}, []string{"is external", "point of no return"}, "trial false, copy false"},
		"only a kubelet":        {v1alpha1.ProgramKubelet, v1alpha1.Datastore{}, []string{"!Data:", "!point of no return"}, "trial true, copy false"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRolloutWith(t, &Agents{Program: test.program, Datastore: test.datastore}, "master")
			r.readyAgentPod("master")
			r.faults.Store("master", stopsBefore(v1alpha1.AgentBooted))
			r.run("upgrade", "start", "stable", "--yes", "--wait=false", "--name=u", "--allow-skew", "--catalog", File(t, strings.ReplaceAll(catalog, NewVersion, minor))).Want(0, test.plan...)
			r.serve()
			r.await("u", "Running master=Rebooting,cordoned")
			spec := r.progress("master").Spec
			Equal(t, "the order", fmt.Sprintf("trial %t, copy %t", spec.Trial != nil, spec.CopyDatastore), test.order)
		})
	}
}

func TestTooLittleRoomForTheDatastoresCopyIsFoundBeforeTheDrain(t *testing.T) {
	r := newRolloutWith(t, &Agents{Program: v1alpha1.ProgramK3s, Datastore: v1alpha1.Datastore{Path: "/db/state.db", NoRoom: "a copy needs 64 MiB"}}, "master")
	r.readyAgentPod("master")
	r.run("upgrade", "start", "stable", "--dry-run", "--catalog", File(t, catalog)).Want(2, "master: a copy needs 64 MiB")
	r.serve()
	r.start("u", "")
	r.await("u", "Failed master=Failed", "a copy needs 64 MiB")
	Contains(t, fmt.Sprint(r.progress("master").Status.Phases), "!Draining")
}
