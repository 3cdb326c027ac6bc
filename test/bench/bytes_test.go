//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// BenchmarkBytes measures each everyday command over a 100 ms round trip, on three simulated nodes that have had five upgrades. Its unit of
// time is one bare request by kubectl.
func BenchmarkBytes(b *testing.B) {
	c := Must(Start())(b)
	b.Cleanup(func() { Check(b, c.Stop()) })
	near := Shell{T: b}.With("KUBECONFIG="+c.Kubeconfig, "PATH="+c.Programs+":"+os.Getenv("PATH"), "HOME="+b.TempDir())
	agents := simulate(b, c, 3, 0)
	near.Run("kubectl", "monok8s", "install", "controller", "agent", "--wait=false").Want(0)
	runOurPods(b, c)
	Background(b, agents.Run)
	serve(b, c.Kubeconfig)
	start := func(patch int) string {
		version := fmt.Sprint("v1.34.", patch)
		return fmt.Sprintf("monok8s upgrade start %s --catalog=%s", version, File(b, strings.ReplaceAll(Catalog("file:///image", nil), NewVersion, version)))
	}
	for patch := 4; patch < 9; patch++ {
		near.Run("kubectl", strings.Fields(start(patch)+" --yes --soak=0s")...).Want(0)
	}
	server := Must(url.Parse(c.Config.Host))(b).Host
	link := NewLink(b, server, 100*time.Millisecond, 0)
	far := near.With("KUBECONFIG=" + File(b, strings.Replace(string(Must(os.ReadFile(c.Kubeconfig))(b)), server, link.Address, 1)))
	for _, command := range [][2]string{
		{"diff", "monok8s diff"},
		{"install", "monok8s install --wait=false"},
		{"install-and-wait", "monok8s install"},
		{"status", "monok8s status"},
		{"nodes", "monok8s nodes"},
		{"upgrade-status", "monok8s upgrade status"},
		{"upgrade-start-dry-run", start(9) + " --dry-run"},
	} {
		b.Run(command[0], func(b *testing.B) {
			run := func(line string) func() { return func() { far.Run("kubectl", strings.Fields(line)...).Want(0) } }
			medians := race(b, 5, func(int) { link.Bytes.Store(0) }, contender{"one-get", run("get --raw /version")}, contender{"command", run(command[1])})
			b.ReportMetric(medians["command"]/medians["one-get"], "gets")
			b.ReportMetric(float64(link.Bytes.Load())/1000, "kB")
		})
	}
}

// runOurPods does what Kubernetes' controllers and kubelets would do for the controller and the agents.
func runOurPods(b *testing.B, c *ControlPlane) {
	ctx := b.Context()
	run := func(template corev1.PodTemplateSpec, owner client.Object, kind, node string) {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: template.Spec}
		pod.Namespace, pod.GenerateName, pod.Spec.NodeName = owner.GetNamespace(), owner.GetName()+"-", node
		pod.Labels["pod-template-generation"] = "1"
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
		Check(b, c.Create(ctx, pod))
		pod.Status.Phase = corev1.PodRunning
		for _, condition := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
		}
		container := pod.Spec.Containers[0]
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container.Name, Ready: true, Image: container.Image, ImageID: Checksum(nil), ContainerID: "containerd://" + Checksum(nil),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}
		Check(b, c.Status().Update(ctx, pod))
	}
	var controller appsv1.Deployment
	var agent appsv1.DaemonSet
	Check(b, c.Get(ctx, client.ObjectKey{Namespace: component.DefaultNamespace, Name: component.Name(component.Controller)}, &controller))
	Check(b, c.Get(ctx, client.ObjectKey{Namespace: component.DefaultNamespace, Name: component.Name(component.Agent)}, &agent))
	// The controller's pod is on no simulated node, because nothing here would move it before a reboot.
	run(controller.Spec.Template, &controller, "ReplicaSet", "")
	for i := range 3 {
		run(agent.Spec.Template, &agent, "DaemonSet", fmt.Sprintf("node-%04d", i))
	}
	controller.Status = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	agent.Status = appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 3, UpdatedNumberScheduled: 3, NumberReady: 3, NumberAvailable: 3}
	Check(b, errors.Join(c.Status().Update(ctx, &controller), c.Status().Update(ctx, &agent)))
}
