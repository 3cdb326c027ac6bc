package gate

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestTrim(t *testing.T) {
	const (
		ready      = "conditions: [{type: Ready, status: 'True'}]"
		deployment = "labels: {pod-template-hash: abc}, ownerReferences: [{kind: ReplicaSet, name: web-abc, controller: true}]"
		daemonSet  = "ownerReferences: [{kind: DaemonSet, name: cni, controller: true}]"
	)
	justRestartedAfter := func(reason string) string {
		return ready + fmt.Sprintf(`, containerStatuses: [{state: {running: {startedAt: "2026-01-01T11:59:50Z"}},
			lastState: {terminated: {reason: %s, startedAt: "2026-01-01T11:59:00Z", finishedAt: "2026-01-01T11:59:25Z"}}}]`, reason)
	}
	for name, test := range map[string]struct{ metadata, spec, status, want string }{
		"a Deployment's pod":      {metadata: deployment, status: ready, want: "deployment shop/web, steady"},
		"a pod with no owner":     {status: ready, want: "pod shop/p, steady"},
		"a terminating pod":       {metadata: `deletionTimestamp: "2026-01-01T00:00:00Z"`, status: ready},
		"a Job's pod":             {spec: "restartPolicy: Never", status: ready},
		"our controller":          {metadata: "labels: {app.kubernetes.io/part-of: monok8s, app.kubernetes.io/component: controller}"},
		"an evicted replica":      {metadata: deployment, status: "phase: Failed"},
		"a daemon that is denied": {metadata: daemonSet, status: "phase: Failed, reason: OutOfcpu", want: "daemonset shop/cni, OutOfcpu"},
		"a crashing init container": {
			status: "initContainerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]", want: "pod shop/p, crashing, CrashLoopBackOff",
		},
		"a slow pull":               {status: "containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]", want: "pod shop/p, ContainerCreating"},
		"a pod between two crashes": {status: justRestartedAfter("Error"), want: "pod shop/p"},
		"a pod after a reboot":      {status: justRestartedAfter("Unknown"), want: "pod shop/p, steady"},
		"a pod for any Linux node":  {spec: "nodeSelector: {kubernetes.io/os: linux}", want: "pod shop/p"},
		"a pod for one node":        {spec: "nodeSelector: {kubernetes.io/hostname: a}", want: "pod shop/p, pinned"},
		"a pod with a volume claim": {spec: "volumes: [{persistentVolumeClaim: {claimName: c}}]", want: "pod shop/p, pinned"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}}
			document := fmt.Sprintf("{metadata: {namespace: shop, name: p, %s}, spec: {%s}, status: {%s}}", test.metadata, test.spec, test.status)
			if err := yaml.UnmarshalStrict([]byte(document), pod); err != nil {
				t.Fatal(err)
			}
			var traits []string
			if trimmed, kept := Trim(pod); kept {
				traits = traitsOf(trimmed)
			}
			if got := strings.Join(traits, ", "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func traitsOf(pod Pod) []string {
	traits := []string{pod.Workload}
	if pod.IsSteady(now) {
		traits = append(traits, "steady")
	}
	if pod.Pinned {
		traits = append(traits, "pinned")
	}
	if pod.Crashing {
		traits = append(traits, "crashing")
	}
	if pod.Cause != "" {
		traits = append(traits, pod.Cause)
	}
	return traits
}
