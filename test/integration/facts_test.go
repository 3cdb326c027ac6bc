package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestARetryOfARefusedUpgradeReadsTheCatalogAgain(t *testing.T) {
	for name, restarts := range map[string]bool{"in one controller": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
			entry := func(arch string) string {
				return fmt.Sprintf("- {version: %s, arch: %s, url: 'https://me:secret@os.example/%[2]s', checksum: '%s'}\n", NewVersion, arch, Checksum([]byte(arch)))
			}
			r.kubectl("patch", "node/a", "--subresource=status", "-p", `{"status":{"nodeInfo":{"architecture":"arm64"}}}`).Want(0)
			publisher.Publish("images:\n" + entry("amd64"))
			controller := r.serve()
			r.createUpgrade("u", fmt.Sprintf("version: %s, catalog: {url: %q}", NewVersion, publisher.URL)).Want(0)
			r.await("u", "Failed", "add an image")
			if restarts {
				Check(t, controller.stop())
				r.serve()
			}
			publisher.Publish("images:\n" + entry("amd64") + entry("arm64"))
			r.run("upgrade", "retry").Want(0)
			r.await("u", "Succeeded a=Succeeded")
			r.kubectl("get", "osupgrades,osupgradeprogresses", "-o", "jsonpath={..status}").Want(0, Checksum([]byte("arm64")), "!secret")
		})
	}
}

func TestAnUpgradeThatLosesItsReleaseFindsItAgain(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "paused: true")
	r.await("u", "Paused a=Staged")
	r.editSpec(`"release":null`)
	Check(t, r.Delete(t.Context(), r.progress("a")))
	r.editSpec(`"paused":false`)
	r.await("u", "Succeeded a=Succeeded")
}

func TestStatusGivesTheControllersReasonForAnAgentOfAnotherBuild(t *testing.T) {
	r := newRolloutWith(t, &Agents{Build: "v0.0.1"}, "a")
	r.lead()
	r.start("u", "")
	r.await("u", "Running a=Pending", "different build")
	view := decode[upgrade.View](t, r.run("upgrade", "status", "-o=json").Want(0))
	Contains(t, view.Nodes[0].Message, "different build")
}

func TestANodeOfAnUpgradeThatIsDeletedByForceKeepsItsRules(t *testing.T) {
	r := newRollout(t, "a")
	r.noNewPods.Store("a", true)
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "gate: {skip: true}")
	r.await("u", "Running a=Rebooting,cordoned")
	r.kubectl("delete", "osupgrade/u", "--wait=false").Want(0)
	r.kubectl("patch", "osupgrade/u", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).Want(0)
	r.faults.Clear()
	r.await("u", "gone a=Succeeded")
	var pods corev1.PodList
	Check(t, r.List(t.Context(), &pods, client.MatchingLabels(component.Selector(component.TestPod))))
	Equal(t, "test pods", len(pods.Items), 0)
}

func TestEveryCommandTreatsAForbiddenClusterAlike(t *testing.T) {
	r := newRollout(t, "a")
	r.install().Want(0)
	r.start("u", "")
	config, path := Must(clientcmd.LoadFromFile(r.proxy.Kubeconfig))(t), filepath.Join(t.TempDir(), "config")
	config.AuthInfos["nobody"] = config.AuthInfos["test"].DeepCopy()
	config.AuthInfos["nobody"].Impersonate = "nobody"
	config.Contexts["forbidden"] = &clientcmdapi.Context{Cluster: config.Contexts["test"].Cluster, AuthInfo: "nobody"}
	Check(t, clientcmd.WriteToFile(*config, path))

	for command, code := range map[string]int{"status": 1, "nodes": 2, "diff": 2, "upgrade status": 2} {
		run := r.run(append(strings.Fields(command), "--all-contexts", "--kubeconfig", path, "-o=json", "-v=6")...)
		run.Want(code, `context="forbidden"`, `context="test"`)
		clusters := decode[struct{ Clusters []map[string]any }](t, run.Out.String()).Clusters
		Equal(t, command+": the exit code of the forbidden cluster", clusters[0]["exitCode"], any(2.0))
		Equal(t, command+": the forbidden cluster has an error", clusters[0]["error"] != "", true)
		Equal(t, command+": the other cluster has an exit code", clusters[1]["exitCode"] != nil, true)
	}
}
