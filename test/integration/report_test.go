package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const plantedPatch = `kind: Deployment
metadata: {name: monok8s-controller, annotations: {note: planted-annotation}}
spec:
  template:
    spec:
      containers:
        - {name: controller, env: [{name: KEY, value: planted-env}]}
        - {name: sidecar, image: sidecar, args: [-k, planted-argument]}
`

func TestAReportHoldsNoSecretAndListsWhatItMissed(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.install("controller", "agent", "--force-conflicts", "--image", image, "--proxy=http://user:planted-proxy@proxy.example:3128", "--patch", File(t, plantedPatch)).Want(0)
	r.kubectl("create", "secret", "generic", "login", "--from-literal=token=planted-secret").Want(0)
	r.kubectl("annotate", "node", "a", `k3s.io/node-args=["--token","planted-node"]`).Want(0)
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		report.State, report.Message = v1alpha1.AgentFailed, "boot hook check: curl -H 'Authorization: Bearer planted-by-the-hook' failed"
		return true
	}))
	s := r.serve()
	secretCatalog := fmt.Sprintf(`images: [{version: %s, url: "https://user:planted-login@os.example/image?X-Amz-Signature=planted-query", checksum: %q, index: %[2]q}]`, NewVersion, Checksum(nil))
	object := r.run("upgrade", "start", NewVersion, "--name=u", "--catalog", File(t, secretCatalog), "--dry-run", "-o", "yaml").Want(0, "planted-query")
	// kubectl apply copies the object, including its secrets, into the last-applied-configuration annotation.
	r.kubectlIn(object, "apply", "-f", "-").Want(0)
	Eventually(t, func() error { return Holds(r.state("u"), "Failed a=Failed") })
	r.run("upgrade", "follow", "stable", "--yes", "--catalog", "https://user:planted-policy@127.0.0.1:1/catalog?token=planted-policy").Want(0)
	peerToken := r.kubectl("get", "osupgrade/u", "-o", "jsonpath={.status.peerToken}").Want(0)
	Eventually(t, func() error {
		return r.kubectl("get", "osupgradepolicy/default", "-o", "jsonpath={.status}").Is(0, "CatalogUnreachable")
	})
	Check(t, s.stop())
	Contains(t, s.log.String(), "!planted-login", "!planted-query", "!planted-policy", "!"+peerToken)
	r.readyAgentPod("b")
	r.setReady("b", corev1.ConditionUnknown)

	file := filepath.Join(t.TempDir(), "report.tar.gz")
	r.run("report", "--output", file).Want(1, "report.tar.gz written", "node b is not Ready")
	Contains(t, ReadReport(t, file), "!planted", "!"+peerToken,
		"### monok8s-report/objects/osupgrades.yaml", "halted by node a", "kind: OSUpgradePolicy", "reason: NodeFailed", "proxy.example:3128", "API server: v1.", "node b is not Ready")
	Equal(t, "the file's mode", Must(os.Stat(file))(t).Mode(), 0o600)

	reader := r.user("reader", DocumentedPermissions(t, "upgrade status")...)
	r.run("report", "--output", file, "--node=a", reader).Want(1, "could not collect events:", "could not collect the settings of controller")
	Contains(t, ReadReport(t, file), "!planted", "halted by node a", "### monok8s-report/missed.txt\nosupgradepolicies: ")

	before := Must(os.ReadFile(file))(t)
	r.run("report", "--output", file, "--node=typo").Want(2, `there is no node "typo"`)
	r.run("report", "--output", file, "--node=").Want(2, "--node is empty")
	r.run("report", "--output", filepath.Join(file, "below")).Want(2, "cannot write")
	Equal(t, "the earlier report", Checksum(Must(os.ReadFile(file))(t)), Checksum(before))
	Equal(t, "files", len(Must(os.ReadDir(filepath.Dir(file)))(t)), 1)
}

func TestTheAdviceFitsTheCauseAndCanBePasted(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.lead()
	status := func() upgrade.View { return decode[upgrade.View](t, r.run("upgrade", "status", "-o", "json").Want(1)) }
	// follow checks that "upgrade status" advises the commands in `want`, a comma-separated list without the words "kubectl monok8s" and
	// "upgrade". It then clears the fake agents' faults, and uses a shell to run the command at index `choice` of the advice.
	follow := func(want string, choice int) {
		t.Helper()
		var verbs []string
		next := status().Next
		for _, advice := range next {
			verbs = append(verbs, strings.NewReplacer("kubectl monok8s ", "", "upgrade ", "").Replace(advice.Command))
		}
		Equal(t, "the advice", strings.Join(verbs, ", "), want)
		r.faults.Clear()
		r.shell.Run("sh", "-c", strings.Replace(next[choice].Command, "kubectl monok8s", Plugin(t, version), 1)).Want(0)
	}

	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		report.State, report.Message = v1alpha1.AgentFailed, "HTTP 404"
		return true
	}))
	r.start("u", "paused: true")
	Eventually(t, func() error { return Holds(r.state("u"), "Failed a=Failed") })
	follow("retry u, report --node a, skip u --node a", 0)

	r.faults.Store("b", fault(func(report *v1alpha1.AgentStatus) bool { report.RunningVersion = OldVersion; return true }))
	r.editSpec(`"paused":false`)
	r.await("u", "Failed a=Succeeded b=RolledBack")
	halted := status()
	var phases []string
	for _, phase := range halted.Nodes[1].Phases {
		phases = append(phases, string(phase.Phase))
		if phase.At.Time.Before(halted.StartedAt) || phase.At.After(halted.StoppedAt) {
			t.Fatalf("%v is not between the start at %v and the halt at %v", phase, halted.StartedAt, halted.StoppedAt)
		}
	}
	Contains(t, strings.Join(phases, " "), "Staged Draining", "Verifying Succeeded", "!Failed")
	r.run("upgrade", "status", "--context", r.currentContext()).Want(1, "\n  kubectl monok8s --context "+r.currentContext()+" upgrade rollback u\n")
	follow("report --node b, rollback u, retry u", 2)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

func (c *cluster) currentContext() string {
	c.t.Helper()
	return strings.TrimSpace(c.shell.Run(filepath.Join(c.Programs, "kubectl"), "config", "current-context").Want(0))
}
