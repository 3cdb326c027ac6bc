package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/cli/probe"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	// maxPods is the maximum number of pods whose logs and health are collected. In a larger cluster, the user should select one node
	// with --node.
	maxPods = 30
	// A log is cut to its last maxLogLines lines, and then to its last maxLogBytes bytes. The kubelet does not compress logs, so these
	// limits decide how long a report takes over a slow link.
	maxLogLines, maxLogBytes = 300, 128 << 10
)

// collectFromPods adds the pods' logs to the report, with the health checks of the agents and the controller. It also adds each agent's
// evidence: the logs that the agent has saved from a failed boot. It skips pods that are unscheduled or on a NotReady node.
func (c *Collector) collectFromPods(ctx context.Context, found inventory) {
	pods := slices.DeleteFunc(found.pods, func(pod corev1.Pod) bool {
		onOtherNode := c.Node != "" && pod.Spec.NodeName != c.Node && componentOf(&pod) != component.Controller
		return onOtherNode || pod.Spec.NodeName == ""
	})
	// The controller's pods are put first, so that the maxPods limit does not leave them out.
	isController := func(pod corev1.Pod) bool { return componentOf(&pod) == component.Controller }
	others := slices.DeleteFunc(slices.Clone(pods), isController)
	pods = append(slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isController(pod) }), others...)
	if len(pods) > maxPods {
		c.miss(text.Count(len(pods)-maxPods, "more pod"), fmt.Errorf("a report covers at most %d pods, so choose a node with --node", maxPods))
		pods = pods[:maxPods]
	}
	var health []any
	for i := range pods {
		pod, node := &pods[i], pods[i].Spec.NodeName
		if ready, known := found.nodeIsReady[node]; known && !ready {
			c.miss("the logs, health checks and saved boot logs of pod "+pod.Name, fmt.Errorf("node %s is not Ready", node))
			continue
		}
		c.Progress("pod " + pod.Name + " on " + node)
		c.collectLogs(ctx, pod)
		name := componentOf(pod)
		if name == component.Agent {
			c.collectEvidence(ctx, pod)
		}
		if name == component.Agent || name == component.Controller {
			health = append(health, c.checkHealth(ctx, pod))
		}
	}
	c.addYAML("health.yaml", health)
}

func componentOf(pod *corev1.Pod) string { return pod.Labels[component.ComponentLabel] }

// collectLogs adds the log of the pod's main container to the report, and also the previous log if that container has restarted. The main
// container is the one that is named after the pod's component; any other container is ignored. collectLogs adds nothing for an sshd pod,
// because sshd's log lists the commands that people have run.
func (c *Collector) collectLogs(ctx context.Context, pod *corev1.Pod) {
	name := componentOf(pod)
	if name == component.SSHD || name == component.Shell {
		return
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name != name {
			continue
		}
		file := path.Join("logs", pod.Spec.NodeName, pod.Name)
		c.collectLog(ctx, pod, file+".log", false)
		if status.LastTerminationState.Terminated != nil {
			c.collectLog(ctx, pod, file+".previous.log", true)
		}
	}
}

func (c *Collector) collectLog(ctx context.Context, pod *corev1.Pod, file string, previous bool) {
	options := &corev1.PodLogOptions{Container: componentOf(pod), Previous: previous, TailLines: new(int64(maxLogLines))}
	stream, err := c.Client.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	if err != nil {
		c.miss(file, err)
		return
	}
	defer stream.Close()
	log := &text.Tail{Limit: maxLogBytes}
	if _, err := io.Copy(log, stream); err != nil {
		c.miss("the end of "+file, err)
	}
	c.report.add(file, text.HideSecrets(string(log.Bytes())))
}

func (c *Collector) collectEvidence(ctx context.Context, agent *corev1.Pod) {
	files, err := probe.Evidence(ctx, c.Client, agent)
	if err != nil {
		c.miss("the saved boot logs on node "+agent.Spec.NodeName, err)
	}
	for name, content := range files {
		if name == component.WorkloadLog && !c.WorkloadLogs {
			c.report.Withheld = append(c.report.Withheld, agent.Spec.NodeName)
			continue
		}
		// Only the base name is used, so that a node cannot choose where its files are written when the user unpacks the report.
		c.report.add(path.Join("evidence", agent.Spec.NodeName, path.Base(path.Clean("/"+name))), text.HideSecrets(content))
	}
}

// checkHealth queries the pod's health checks, and returns their results as a JSON value.
func (c *Collector) checkHealth(ctx context.Context, pod *corev1.Pod) any {
	target := probe.Pod(ctx, c.Client, pod)
	if target.Verdict == probe.Unreachable || target.Verdict == probe.Forbidden {
		c.miss("the health checks of pod "+pod.Name, errors.New(target.Message))
	}
	value, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&target) // a Target holds only plain data, so this cannot fail
	return value
}
