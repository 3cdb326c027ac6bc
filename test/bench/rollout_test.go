//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// figures holds the measurements of one run, keyed by unit, such as "nodes/s".
type figures map[string]float64

// BenchmarkRollout upgrades clusters of several sizes, once each.
func BenchmarkRollout(b *testing.B) {
	for _, size := range []struct{ nodes, pods int }{{500, 0}, {1000, 0}, {1000, 10}, {5000, 0}} {
		b.Run(fmt.Sprintf("nodes=%d,pods=%d", size.nodes, size.pods), func(b *testing.B) {
			for unit, value := range roll(b, size.nodes, size.pods) {
				b.ReportMetric(value, unit)
			}
		})
	}
}

// roll creates a cluster with the given number of nodes and of pods per node, upgrades it, and returns the measurements. The agents are
// simulated, and respond immediately.
func roll(b *testing.B, nodes, pods int) figures {
	c := Must(Start())(b)
	b.Cleanup(func() { Check(b, c.Stop()) })
	agents := simulate(b, c, nodes, pods)
	Background(b, func(ctx context.Context) error { return replacePods(ctx, c) })
	Background(b, agents.Run)
	link, kubeconfig := throughLink(b, c)
	controller := serve(b, kubeconfig)
	link.Bytes.Store(0)

	u := &v1alpha1.OSUpgrade{Spec: v1alpha1.OSUpgradeSpec{
		Version: "stable", Catalog: v1alpha1.CatalogSource{Inline: Catalog("file:///image", nil)},
		RolloutOptions: v1alpha1.RolloutOptions{MaxUnavailable: new(intstr.FromInt(50)), Soak: &metav1.Duration{}},
	}}
	u.Name = "bench"
	before, began := requests(b, c), time.Now()
	Check(b, c.Create(b.Context(), u))
	for u.Status.Phase != v1alpha1.UpgradeSucceeded || len(u.Finalizers) > 0 {
		time.Sleep(200 * time.Millisecond)
		Check(b, c.Get(b.Context(), client.ObjectKeyFromObject(u), u))
		if waited := time.Since(began); u.Status.Phase == v1alpha1.UpgradeFailed || waited > 6*WaitTimeout {
			b.Fatalf("got the phase %s after %s, want Succeeded within %s: %s", u.Status.Phase, waited, 6*WaitTimeout, u.Status.Message)
		}
	}
	took := time.Since(began).Seconds()
	return figures{
		"kB/node":       float64(link.Bytes.Load()) / 1000 / float64(nodes),
		"s":             took,
		"nodes/s":       float64(u.Status.Succeeded) / took,
		"requests/node": (requests(b, c) - before) / float64(nodes),
		"peak-MiB":      memory(b, controller, "VmHWM"),
		"ns/op":         0, // a value of 0 removes ns/op from the benchmark's output
	}
}

// requests returns how many requests the API server has answered from all clients, including the simulated agents.
func requests(b *testing.B, c *ControlPlane) (total float64) {
	metrics := Must(c.Typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context()))(b)
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, "apiserver_request_total{") {
			var n float64
			Must(fmt.Sscan(line[strings.LastIndex(line, " "):], &n))(b)
			total += n
		}
	}
	return total
}

// simulate installs the controller, and adds nodes that list 50 container images each.
func simulate(b *testing.B, c *ControlPlane, nodes, pods int) *Agents {
	const plugin = "kubectl-monok8s"
	var build struct{ Version string }
	Check(b, json.Unmarshal([]byte(Shell{T: b}.Run(plugin, "version", "-o", "json").Want(0)), &build))
	agents := &Agents{Client: c.Client, Build: build.Version}
	Shell{T: b}.Run(plugin, "install", "--kubeconfig", c.Kubeconfig, "--wait=false").Want(0)
	Eventually(b, func() error { return c.List(b.Context(), &v1alpha1.OSUpgradeProgressList{}) })
	Check(b, kube.Each(make([]struct{}, nodes), func(i int, _ struct{}) error {
		node := Node(fmt.Sprintf("node-%04d", i))
		for j := range 50 {
			name := fmt.Sprintf("registry.example/team/image-%d", j)
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + "@" + Checksum([]byte(name)), name + ":v1"}, SizeBytes: 1 << 27})
		}
		err := agents.Add(b.Context(), node)
		for j := 0; j < pods && err == nil; j++ {
			err = runPod(b.Context(), c, node.Name, fmt.Sprintf("app-%d-%d", i/10, j), j < 2)
		}
		return err
	}))
	return agents
}
