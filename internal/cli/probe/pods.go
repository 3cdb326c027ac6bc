package probe

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/portforward"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// running lists a component's pods, except those that are terminating. The first result holds the pods that are running, and the second
// holds the rest. If no pod is running, or the pods cannot be listed, the third result says why.
func running(ctx context.Context, c *kube.Client, namespace, name string) (pods, others []corev1.Pod, problem Report) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels(component.Selector(name))); err != nil {
		problem = Report{Verdict: Unreachable, Message: c.Explain(err).Error(), Targets: []Target{}}
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			problem.Verdict = Forbidden
		}
		return nil, nil, problem
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
			pods = append(pods, pod)
		} else if pod.DeletionTimestamp == nil {
			others = append(others, pod)
		}
	}
	if len(pods) > 0 {
		return pods, others, Report{}
	}
	next := "run kubectl monok8s install, or pass --namespace"
	if len(others) > 0 {
		next = whyNotRunning(ctx, c, &others[0])
	} else if name == component.Agent {
		next = "run kubectl monok8s install agent, or pass --namespace"
	}
	return nil, others, Report{Verdict: NoPod, Message: fmt.Sprintf("no %s is running in namespace %s: %s", name, namespace, next), Targets: []Target{}}
}

func whyNotRunning(ctx context.Context, c *kube.Client, pod *corev1.Pod) string {
	return cmp.Or(ready.PodCause(ctx, c, pod).String(), fmt.Sprintf("pod %s is %s", pod.Name, pod.Status.Phase))
}

// Pods queries the health of every running pod of a component, whether or not the pod is ready.
func Pods(ctx context.Context, c *kube.Client, namespace, name string) Report {
	running, others, problem := running(ctx, c, namespace, name)
	if len(running) == 0 {
		return problem
	}
	targets := make([]Target, len(running))
	if err := kube.Each(running, func(i int, pod corev1.Pod) error {
		targets[i] = Pod(ctx, c, &pod)
		return nil
	}); err != nil {
		return Report{Verdict: Unreachable, Message: err.Error(), Targets: []Target{}}
	}
	// Each node depends on its own agent, so an agent pod that is not running is reported as unhealthy, even if the others are healthy.
	if name == component.Agent {
		for _, pod := range others {
			targets = append(targets, Target{Name: pod.Name, Node: pod.Spec.NodeName, Verdict: Unhealthy, Message: whyNotRunning(ctx, c, &pod), Checks: []Check{}})
		}
		slices.SortFunc(targets, func(a, b Target) int { return cmp.Compare(a.Node, b.Node) })
	}
	return summarize(targets)
}

// Pod queries the health of one controller or agent pod. It tries the API server's pod proxy first, and then a port-forward.
func Pod(ctx context.Context, c *kube.Client, pod *corev1.Pod) Target {
	target := Target{Name: pod.Name, Node: pod.Spec.NodeName, Checks: []Check{}}
	proxyErr := target.ask(ctx, "proxy", proxyTimeout, viaProxy(c, pod))
	if proxyErr == nil {
		return target
	}
	forwardErr := target.ask(ctx, "port-forward", lastRouteTimeout, viaPortForward(c, pod))
	if forwardErr == nil {
		return target
	}
	target.Verdict, target.Message = Unreachable, fmt.Sprintf("pod proxy: %v; port-forward: %v", proxyErr, forwardErr)
	if cause := ready.PodCause(ctx, c, pod); cause.Known() {
		target.Verdict, target.Message = Unhealthy, cause.String()
	} else if apierrors.IsForbidden(proxyErr) && apierrors.IsForbidden(forwardErr) {
		target.Verdict, target.Message = Forbidden, "you need permission to get pods/proxy, or to create pods/portforward, in namespace "+pod.Namespace+
			": the Role "+component.Viewer+" there has the first"
	}
	return target
}

// healthPort returns the number of the pod's health port, or the default port if the pod declares none. A number is needed because the API
// server's pod proxy does not resolve port names.
func healthPort(pod *corev1.Pod) int {
	port, _ := portOf(pod, component.HealthPortName)
	return cmp.Or(port, component.HealthPort)
}

func portOf(pod *corev1.Pod, name string) (number int, declared bool) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if container.Name == pod.Labels[component.ComponentLabel] && port.Name == name {
				return int(port.ContainerPort), true
			}
		}
	}
	return 0, false
}

func viaProxy(c *kube.Client, pod *corev1.Pod) getter {
	base := c.Typed.CoreV1().RESTClient().Get().Namespace(pod.Namespace).
		Resource("pods").Name(fmt.Sprintf("%s:%d", pod.Name, healthPort(pod))).SubResource("proxy").URL()
	base.RawQuery = ""
	return func(ctx context.Context, path string) (answer, error) {
		a, err := fetch(ctx, c.HTTP.Do, base.String()+path)
		// The pod answers only in plain text. So a Status object in the body is an error from the API server itself.
		var status metav1.Status
		if json.Unmarshal([]byte(a.body), &status) == nil && status.Kind == "Status" {
			return a, &apierrors.StatusError{ErrStatus: status}
		}
		if err == nil && (a.code == http.StatusForbidden || a.code > http.StatusInternalServerError) {
			err = fmt.Errorf("HTTP %d", a.code)
		}
		return a, err
	}
}

func viaPortForward(c *kube.Client, pod *corev1.Pod) getter {
	return func(ctx context.Context, path string) (answer, error) {
		conn, err := portforward.Dial(ctx, c, pod, healthPort(pod))
		if err != nil {
			return answer{}, err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		return fetch(ctx, func(request *http.Request) (*http.Response, error) {
			if err := request.Write(conn); err != nil {
				return nil, err
			}
			return http.ReadResponse(bufio.NewReader(conn), request)
		}, "http://localhost"+path)
	}
}
