package reconciler

import (
	"cmp"
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// refused reports whether the API server has rejected a request with an error that an immediate retry would not fix.
func refused(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// CheckCronJob returns the reason why the named CronJob cannot be read, or "".
func (r *Reconciler) CheckCronJob(ctx context.Context, name string) (problem string, err error) {
	if _, err = r.client.CronJob(ctx, r.namespace, name); refused(err) {
		return err.Error(), nil
	}
	return "", err
}

// findJob returns the state of a Job. If the Job does not exist yet, findJob checks with a dry run that it could be created. If the API
// server refuses a request, the reason is returned in JobState.Problem, and the reconcile does not fail.
func (r *Reconciler) findJob(ctx context.Context, job rollout.Job) (rollout.JobState, error) {
	var live batchv1.Job
	err := r.client.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: job.Name}, &live)
	if err == nil {
		return jobState(&live), nil
	} else if apierrors.IsNotFound(err) {
		err = r.createJob(ctx, job, client.DryRunAll)
	}
	if refused(err) {
		return rollout.JobState{Problem: err.Error()}, nil
	}
	return rollout.JobState{}, err
}

func (r *Reconciler) findJobs(ctx context.Context, jobs []rollout.Job, into map[string]rollout.JobState) error {
	states := map[rollout.Job]rollout.JobState{}
	err := lookUpEach(ctx, jobs, states, r.findJob)
	for job, state := range states {
		into[job.Name] = state
	}
	return err
}

func jobState(job *batchv1.Job) rollout.JobState {
	state := rollout.JobState{Exists: true}
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && c.Type == batchv1.JobComplete {
			state.Complete = true
		} else if c.Status == corev1.ConditionTrue && c.Type == batchv1.JobFailed {
			state.Failed, state.Problem = true, cmp.Or(c.Message, c.Reason)
		}
	}
	return state
}

func (r *Reconciler) createJob(ctx context.Context, job rollout.Job, options ...client.CreateOption) error {
	cronJob, err := r.client.CronJob(ctx, r.namespace, job.CronJob)
	if err != nil {
		return err
	}
	template, p := cronJob.Spec.JobTemplate, job.Progress
	made := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.namespace, Name: job.Name, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "OSUpgradeProgress", Name: p.Name, UID: p.UID}},
	}}
	metav1.SetMetaDataLabel(&made.ObjectMeta, v1alpha1.UpgradeLabel, p.Labels[v1alpha1.UpgradeLabel])
	// The TTL is removed. Otherwise a finished Job could be deleted before the controller has read its result, and would then be run again.
	made.Spec.TTLSecondsAfterFinished = nil

	// The environment variables that the controller adds come first, so that the Job template's own variables can refer to them.
	//
	// FROM_VERSION and TO_VERSION may hold arbitrary text that a node reported as its version. "$" is escaped in these two values, so that
	// the kubelet does not expand a $(NAME) in that text.
	literal := strings.NewReplacer("$", "$$").Replace
	env := []corev1.EnvVar{{Name: "NODE_NAME", Value: p.Spec.NodeName}, {Name: "FROM_VERSION", Value: literal(job.From)}, {Name: "TO_VERSION", Value: literal(job.To)}}
	ours := func(v corev1.EnvVar) bool {
		return slices.ContainsFunc(env, func(our corev1.EnvVar) bool { return our.Name == v.Name })
	}
	for _, containers := range [][]corev1.Container{made.Spec.Template.Spec.InitContainers, made.Spec.Template.Spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Concat(env, slices.DeleteFunc(containers[i].Env, ours))
		}
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, made, options...))
}
