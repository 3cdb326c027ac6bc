package patch_test

import (
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestATemporaryPodTakesWhatSuitsItFromSSHDsPatch(t *testing.T) {
	var patches []map[string]any
	if err := yaml.Unmarshal([]byte(`
- {kind: Job, metadata: {name: monok8s-ssh}, spec: {template: {spec: {dnsPolicy: Default}}}}
- kind: Deployment
  metadata: {name: monok8s-sshd}
  spec:
    replicas: 2
    template:
      spec:
        nodeSelector: {zone: a}
        nodeName: another
        containers: [{name: sshd, resources: {limits: {memory: 1Gi}}, readinessProbe: {periodSeconds: 9}, startupProbe: {periodSeconds: 9}}, {name: sidecar, image: s}]
`), &patches); err != nil {
		t.Fatal(err)
	}
	job, err := patch.Shell(patches, podspec.Job("ns", "node", time.Hour, podspec.Base{Component: component.Shell}.SSHD("", "")))
	if err != nil {
		t.Fatal(err)
	}
	pod := job.Spec.Template.Spec
	Equal(t, "containers", len(pod.Containers), 1)
	c := pod.Containers[0]
	Equal(t, "the container's name", c.Name, component.Shell)
	Equal(t, "the memory limit", c.Resources.Limits.Memory().String(), "1Gi")
	Equal(t, "the readiness probe", c.ReadinessProbe, nil)
	Equal(t, "the startup probe", c.StartupProbe, nil)
	if pod.NodeSelector != nil {
		t.Errorf("the node selector: got %v, want nil", pod.NodeSelector)
	}
	Equal(t, "the node", pod.NodeName, "node")
	Equal(t, "the DNS policy", pod.DNSPolicy, "Default")
	Equal(t, "the Job's name", job.Name, "")
}
