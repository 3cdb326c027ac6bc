package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestABudgetThatAnOperatorOpensAfterTheCordonIsNoBlocker(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	r.pod("instance-manager", "a", func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		pod.OwnerReferences[0].APIVersion, pod.OwnerReferences[0].Kind = "longhorn.io/v1beta2", "InstanceManager"
	})
	r.kubectl("create", "pdb", "instance-manager", "--selector=app=instance-manager", "--min-available=1").Want(0)
	r.plan(NewVersion).Want(0, "!cannot be drained")
}

// There is no kubelet to run the Job's pod, so the test itself runs the command from the recipe in docs/trial.md. It uses the real kubectl,
// and the recipe's service account.
func TestTheManualsRecipeWaitsForStorage(t *testing.T) {
	r := newRollout(t, "a")
	_, recipe, _ := strings.Cut(string(Must(os.ReadFile(filepath.Join(Root(), "docs", "trial.md")))(t)), "```yaml\n")
	recipe, _, _ = strings.Cut(recipe, "```")
	r.kubectlIn(recipe, "create", "--validate=strict", "-f", "-").Want(0)
	r.kubectlIn(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: volumes.longhorn.io},
		spec: {group: longhorn.io, scope: Namespaced, names: {kind: Volume, plural: volumes},
		versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, "create", "-f", "-").Want(0)
	r.kubectl("wait", "--for=condition=Established", "crd/volumes.longhorn.io").Want(0)
	setVolume := func(name, robustness string) {
		r.kubectlIn(`{apiVersion: longhorn.io/v1beta2, kind: Volume, metadata: {name: `+name+`}, status: {robustness: `+robustness+`}}`, "apply", "-f", "-").Want(0)
	}
	setVolume("detached", "unknown")
	setVolume("rebuilding", "degraded")

	r.serve()
	r.start("u", "beforeNode: wait-for-storage")
	r.stays("u", "Running a=Staged", "job/wait-for-storage")
	var jobs batchv1.JobList
	Check(t, r.List(t.Context(), &jobs))
	pod := jobs.Items[0].Spec.Template.Spec
	kubeconfig := File(t, string(Must(os.ReadFile(r.Kubeconfig))(t)))
	shell := Shell{T: t}.With("KUBECONFIG="+kubeconfig, "HOME="+t.TempDir(), "PATH="+r.Programs+":"+os.Getenv("PATH"))
	token := strings.TrimSpace(r.kubectl("create", "token", pod.ServiceAccountName).Want(0))
	for _, edit := range [][]string{{"set-credentials", "job", "--token=" + token}, {"set-context", "--current", "--user=job"}} {
		shell.Run("kubectl", append([]string{"config"}, edit...)...).Want(0)
	}
	command := pod.Containers[0].Command
	job := shell.Start(command[0], command[1:]...)
	job.Out.Await(t, "waiting for the volumes: unknown degraded")
	setVolume("rebuilding", "healthy")
	job.Want(0)
	r.finishJob(true)
	r.await("u", "Succeeded a=Succeeded")
}
