package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// finishJob waits until exactly one Job is unfinished, and marks it complete or failed, as the Job controller would. It returns the Job's
// name and environment variables, separated by spaces.
func (c *cluster) finishJob(succeed bool) string {
	c.t.Helper()
	var jobs batchv1.JobList
	Eventually(c.t, func() error {
		Check(c.t, c.List(c.t.Context(), &jobs))
		jobs.Items = slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool { return len(job.Status.Conditions) > 0 })
		return Holds(fmt.Sprintf("(%d open)", len(jobs.Items)), "(1 open)")
	})
	job, now := &jobs.Items[0], new(metav1.Now())
	types := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if job.Status.StartTime = now; succeed {
		types, job.Status.CompletionTime = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}, now
	}
	for _, t := range types {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: t, Status: corev1.ConditionTrue, Message: "out of tries"})
	}
	Check(c.t, c.Status().Update(c.t.Context(), job))
	Equal(c.t, "its time to live", job.Spec.TTLSecondsAfterFinished, nil)
	words := []string{job.Name}
	for _, v := range job.Spec.Template.Spec.Containers[0].Env {
		words = append(words, v.Name+"="+v.Value)
	}
	return strings.Join(words, " ")
}

func (c *cluster) cronJob(name string) {
	c.kubectlIn(`{"apiVersion":"batch/v1","kind":"CronJob","metadata":{"name":"`+name+`"},"spec":{"schedule":"@daily","jobTemplate":{"spec":{"ttlSecondsAfterFinished":0,
		"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"c","image":"i","env":[{"name":"NODE_NAME","value":"x"},{"name":"OWN","value":"y"}]}]}}}}}}`, "create", "-f", "-").Want(0)
}

func TestJobsRunBeforeAndAfterEachNode(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.readyAgentPod("a")
	r.readyAgentPod("b")
	r.cronJob("quiet")
	r.plan(NewVersion, "--before-node=quiet", "--after-node=smoke").Want(2, "cronjob mono-system/smoke", "not found")
	r.plan(NewVersion, "--before-node=quiet").Want(0, "from cronjob/quiet", "cronjob quiet is not suspended")
	s := r.serve()
	r.start("u", "beforeNode: quiet, afterNode: smoke")
	r.await("u", "Failed", "cronjob mono-system/smoke")
	r.cronJob("smoke")
	r.run("upgrade", "retry").Want(0)

	r.stays("u", "Running a=Staged b=Staged", "job/quiet-before-")
	first := r.finishJob(false)
	r.await("u", "Failed a=Failed b=Staged", "job/"+strings.Fields(first)[0]+" failed: out of tries")
	r.run("upgrade", "retry").Want(0)
	variables := func(node string) string {
		return fmt.Sprintf(" NODE_NAME=%s FROM_VERSION=%s TO_VERSION=%s OWN=y", node, OldVersion, NewVersion)
	}
	Contains(t, r.finishJob(true), "quiet-before-", variables("a"), "!"+first)
	r.stays("u", "Running a=Verifying b=Staged", "job/smoke-after-")
	Contains(t, r.finishJob(true), "smoke-after-", variables("a"))

	Contains(t, r.finishJob(true), "quiet-before-", variables("b"))
	r.finishJob(false)
	r.await("u", "Failed a=Succeeded b=RolledBack", "job/smoke-after-", "the node went back to "+OldVersion)

	r.kubectl("delete", "cronjob", "quiet").Want(0)
	r.run("upgrade", "retry").Want(0)
	r.await("u", "Failed a=Succeeded b=Failed", "cannot be created: cannot get cronjob mono-system/quiet")
	Contains(t, s.log.String(), "!reconcile failed")
}
