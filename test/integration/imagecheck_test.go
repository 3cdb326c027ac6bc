package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestANewImageIsTestedEvenIfMostOldPodsAreNotReady(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "agent", "--image", image).Want(0)
	// The API server lists pods by name, so the only ready pod comes after several pages of pods that are not ready.
	for i := range 40 {
		pod := c.readyAgentPod(fmt.Sprintf("broken-%02d", i))
		Check(t, EditStatus(t.Context(), c.Client, pod, func() { pod.Status.Conditions[0].Status = corev1.ConditionFalse }))
	}
	Check(t, c.Create(t.Context(), Node("working")))
	c.readyAgentPod("working")

	// There is no kubelet, so the test pod never starts, and the command keeps waiting until the test ends.
	install := c.shell.Start(Plugin(t, version), "install", "agent", "--image", "registry.example/mistyped:v2")
	install.Err.Await(t, "testing image registry.example/mistyped:v2 on node working")
	c.kubectl("get", "daemonset/monok8s-agent", "-o", "jsonpath={.spec.template.spec.containers[*].image}").Want(0, image, "!mistyped")
}
