package gate

import (
	"cmp"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A flaky workload is one whose pods were restarting now and then on the old image. Such a pod must become ready on the new image, but its
// further restarts at about the same rate are no fault. The rate is judged by how long a container runs, and not by how often it restarts,
// because the kubelet's back-off makes every crash loop restart about equally often.

const (
	// maxBackOff is the longest that the kubelet waits before it restarts a container.
	maxBackOff = 5 * time.Minute
	// maxFlakyRun is the longest run of a flaky pod. A pod that restarts less often can at worst restart a soak once.
	maxFlakyRun = time.Hour
)

// Run is one run of a container, by its node's clock.
type Run struct {
	Began, Ended time.Time
	// WasReady is set if the pod has been ready since the run began.
	WasReady bool
}

func (r Run) length() time.Duration { return r.Ended.Sub(r.Began) }

func lastRun(containers []corev1.ContainerStatus, readyChanged time.Time) (last Run) {
	for _, c := range containers {
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		if ended != nil && ended.Reason != endedByReboot && !ended.StartedAt.IsZero() && ended.FinishedAt.After(last.Ended) {
			last = Run{Began: ended.StartedAt.Time, Ended: ended.FinishedAt.Time, WasReady: readyChanged.After(ended.StartedAt.Time)}
		}
	}
	return last
}

// Flaky maps the name of each flaky workload to how many seconds its pods run between restarts.
type Flaky map[string]int32

// With returns the workloads of both f and other, each with its shorter run. It changes neither.
func (f Flaky) With(other Flaky) Flaky {
	if len(other) == 0 {
		return f
	}
	both := maps.Clone(other)
	for workload, seconds := range f {
		both[workload] = min(seconds, cmp.Or(both[workload], seconds))
	}
	return both
}

// flakyAmong returns the workloads that the given pods show to be flaky.
func (c Cluster) flakyAmong(pods []Pod) (flaky Flaky) {
	for _, pod := range pods {
		run := pod.LastRun
		if run.length() < SteadyAfter || run.length() > maxFlakyRun {
			continue
		}
		since, isOld := c.OldImageSince(pod.Node)
		stillRestarts := isNear(c.Now, run.Ended, 3*run.length()+maxBackOff)
		if isOld && run.Began.After(since) && stillRestarts && (pod.Ready || run.WasReady) {
			flaky = flaky.With(Flaky{pod.Workload: int32(run.length().Seconds())})
		}
	}
	return flaky
}

// restartsAsUsual reports whether a pod's latest restart, whether it is over or not, is of the kind that its workload had before.
func (c Cluster) restartsAsUsual(pod Pod) bool {
	seconds, isFlaky := c.Flaky[pod.Workload]
	if !isFlaky || pod.LastRun.length() < time.Duration(seconds)*time.Second/2 {
		return false
	}
	isComingBack := pod.LastRun.WasReady && isNear(c.Now, pod.LastRun.Ended, 2*maxBackOff)
	return pod.Ready || isComingBack
}

// mayBeFlakiness is more lenient than restartsAsUsual. A restart that is only somewhat early fails a gate, but is no evidence against an image.
func (c Cluster) mayBeFlakiness(pod Pod) bool {
	seconds, isFlaky := c.Flaky[pod.Workload]
	return isFlaky && (pod.Ready || pod.LastRun.WasReady) && pod.LastRun.length() >= time.Duration(seconds)*time.Second/4
}

// works reports whether a pod is as well as it can be expected to be.
func (c Cluster) works(pod Pod) bool { return pod.IsSteady(c.Now) || c.restartsAsUsual(pod) }
