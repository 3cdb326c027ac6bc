package kube

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CronJob reads a CronJob from the API server, so that a rollout can create Jobs from its template. Any returned error includes the
// CronJob's namespace and name.
func (c *Client) CronJob(ctx context.Context, namespace, name string) (*batchv1.CronJob, error) {
	cronJob, err := c.Typed.BatchV1().CronJobs(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot get cronjob %s/%s: %w", namespace, name, err)
	}
	return cronJob, nil
}
