package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// kstatusIs waits until kstatus, the library with which Flux checks health, computes the result `want` for an object. The object's status
// field must also contain each string in `message`. A leading "!" negates a string.
func (c *cluster) kstatusIs(kind, name string, want kstatus.Status, message ...string) {
	c.t.Helper()
	Eventually(c.t, func() error {
		o := kube.Ref{Kind: kind, Name: name}.Object()
		if err := c.Get(c.t.Context(), client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		return Holds(fmt.Sprint("^", Must(kstatus.Compute(o))(c.t).Status, " ", o.Object["status"]), append(message, "^"+string(want)+" ")...)
	})
}

func (c *cluster) follow(publisher *Publisher, args ...string) *Process {
	c.t.Helper()
	return c.run(append([]string{"upgrade", "follow", "stable", "--yes", "--soak=0s", "--interval=1s", "--catalog", publisher.URL, "--catalog-key", File(c.t, publisher.Key)}, args...)...)
}

func TestABadCatalogChangesNoNodeAndAGoodOneGoesOnByItself(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	r.follow(publisher).Want(0, "only the controller will check it", "osupgradepolicy/default applied")
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.InProgressStatus)
	r.lead()
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.InProgressStatus, "CatalogUnreachable", "HTTP 503")

	publisher.Publish("serial: 5\n" + strings.ReplaceAll(catalog, NewVersion, OldVersion))
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.CurrentStatus, "every node runs "+OldVersion)
	publisher.Requests()
	var asked []string
	Eventually(t, func() error { asked = append(asked, publisher.Requests()...); return Holds(fmt.Sprint(asked), " ") })
	Equal(t, "the checks of an unchanged catalog", fmt.Sprint(asked[:2]), "[/catalog.yaml? /catalog.yaml?]")

	publisher.Tamper("serial: 6\n" + catalog)
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.FailedStatus, "the catalog's signature", "does not match")
	publisher.Publish("serial: 4\n" + catalog)
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.FailedStatus, "serial 4, but this policy has already seen serial 5")
	publisher.Publish("serial: 7\nimages: none")
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.FailedStatus, "no list of images")
	r.run("status").Want(1, "policy default is stalled")
	r.kubectl("get", "osupgrades").Want(0, "No resources")

	publisher.Publish("serial: 8\n" + catalog)
	r.await("default-1", "Succeeded a=Succeeded")
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.CurrentStatus, "every node runs "+NewVersion)
	r.kubectl("get", "osupgradepolicy/default", "-o", "jsonpath={.metadata.generation} {.status}").Want(0, "1 {", "!secret")

	r.follow(publisher, "--name=second").Want(2, "policy default also selects node a")
	r.run("upgrade", "follow", "stable", "--reset", "--catalog", publisher.URL).Want(2, "plain http")
	r.run("upgrade", "unfollow").Want(0, "osupgradepolicy/default deleted")
}

func TestRetryKeepsAnImageRejectedIfItCannotReadTheCluster(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	r.follow(publisher).Want(0)
	policy := &v1alpha1.OSUpgradePolicy{}
	policy.Name = "default"
	Check(t, EditStatus(t.Context(), r.Client, policy, func() {
		policy.Status.Rejected = []v1alpha1.Attempt{{Upgrade: "default-1", CreatedAt: metav1.Now(), Version: NewVersion}}
	}))

	for _, resource := range []string{"osupgrades", "osupgradepolicies"} {
		r.failReads("/"+resource, "cannot list "+resource, http.StatusInternalServerError)
		r.writesNothing(func() { r.run("upgrade", "retry").Want(2, "cannot list "+resource) })
	}

	r.proxy.Meddle(nil)
	r.run("upgrade", "retry").Want(0, "osupgradepolicy/default will retry the images that it rejected")
}

func TestKstatusReadsAnUpgradeInEveryPhase(t *testing.T) {
	r := newRollout(t, "a")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.start("u", "paused: true")
	r.kstatusIs("OSUpgrade", "u", kstatus.InProgressStatus)
	r.serve()
	r.kstatusIs("OSUpgrade", "u", kstatus.InProgressStatus, "phase:Paused")
	r.start("queued", "")
	r.kstatusIs("OSUpgrade", "queued", kstatus.InProgressStatus, "phase:Queued")
	r.run("upgrade", "abort", "queued").Want(0)
	r.kstatusIs("OSUpgrade", "queued", kstatus.FailedStatus, "phase:Aborted")
	r.editSpec(`"paused":false`)
	r.kstatusIs("OSUpgrade", "u", kstatus.InProgressStatus, "phase:Running")
	r.faults.Clear()
	r.kstatusIs("OSUpgrade", "u", kstatus.CurrentStatus, "phase:Succeeded")
	r.editSpec(`"soak":"1m"`)
	r.kstatusIs("OSUpgrade", "u", kstatus.CurrentStatus, "phase:Succeeded")
	r.kubectl("patch", "osupgrade/u", "--type=merge", "-p", `{"spec":{"version":"v1.35.0"}}`).Want(1, "use an OSUpgradePolicy")

	r.startTo("refused", "v1.30.0", "")
	r.kstatusIs("OSUpgrade", "refused", kstatus.FailedStatus, "phase:Failed")
	r.kubectl("delete", "osupgrade/u", "osupgrade/queued").Want(0)
	r.run("status").Want(1, "rollout refused: it was refused", "downgrade")
}

func TestAnUpgradeWaitsForItsCatalogAndHoldsUpNoOther(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	r.serve()
	r.createUpgrade("first", fmt.Sprintf("version: stable, catalog: {url: %q}", publisher.URL)).Want(0)
	r.await("first", "Queued", "will try again to read the catalog at", "HTTP 503")
	r.createUpgrade("second", "action: Reboot").Want(0)
	r.await("second", "Succeeded a=Succeeded")
	publisher.Publish(catalog)
	r.await("first", "Succeeded a=Succeeded")
}

func TestAReplacedNodeIsShownAsUnmanagedAndThenAsBehind(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded a=Succeeded")
	Check(t, r.agents.Boot(t.Context(), "a", Boot{ID: "replacement", Version: "v1.32.0", RebootRequired: true}))
	r.kubectl("label", "node", "a", component.ManagedNodeLabel+"-").Want(0)
	r.run("status").Want(1, "Unmanaged:  a", "!Behind")
	r.kubectl("label", "node", "a", component.ManagedNodeLabel+"=true").Want(0)
	r.run("status", "-o", "json").Want(1, "\"behind\": [\n    \"a\"", "!unmanaged")
	r.run("upgrade", "status").Want(0, "the node no longer runs "+NewVersion)
	r.run("nodes").Want(0, "REBOOT", "pending")
}

func TestTheViewerRoleCoversTheCommandsThatOnlyRead(t *testing.T) {
	r := newRollout(t, "a")
	r.install("controller", "sshd", "agent", "--replicas=2", "--authorized-keys", keysFile(t, "one")).Want(0)
	r.start("u", "")
	r.kubectl("create", "clusterrolebinding", "ci", "--clusterrole", component.Viewer, "--user=ci").Want(0)
	Eventually(t, func() error { return r.run("diff", "--server-side=false", "--as=ci").Is(0, "!warning") })
	for _, command := range []string{"status", "nodes", "upgrade list"} {
		got, want := r.run(append(strings.Fields(command), "-o=json", "--as=ci")...), r.run(append(strings.Fields(command), "-o=json")...)
		Equal(t, command, got.Want(want.Code()), want.Out.String())
	}
	r.kubectl("auth", "can-i", "get", "secrets", "--as=ci").Want(1, "no")
}

func TestEveryReadingCommandTakesManyContexts(t *testing.T) {
	r := newRollout(t, "a")
	r.install().Want(0)
	config, path := Must(clientcmd.LoadFromFile(r.proxy.Kubeconfig))(t), filepath.Join(t.TempDir(), "config")
	config.Contexts["shop/one"], config.Contexts["shop two"] = config.Contexts["test"], &clientcmdapi.Context{Cluster: "none"}
	Check(t, clientcmd.WriteToFile(*config, path))
	r.shell = r.shell.With("KUBECONFIG=" + path)

	r.run("nodes", "--contexts=shop*").Want(2, "== shop/one\nNODE", "run kubectl monok8s --context shop/one install agent", "== shop two\nerror: ", "!== test")
	r.run("upgrade", "status", "--contexts=t?st").Want(1, "== test", "kubectl monok8s --context test upgrade start")
	changes := r.shell.Feed("controller: {replicas: 2}").Run(Plugin(t, version), "diff", "--all-contexts", "-f-", "-o=json").Want(2)
	clusters := decode[struct{ Clusters []map[string]any }](t, changes).Clusters
	Equal(t, "the answers", fmt.Sprint(clusters[0]["exitCode"], clusters[1]["exitCode"], len(clusters[2]["changes"].([]any))), "2 1 3")
	r.run("status", "--contexts=none*").Want(2, "no context matches")
}

// docs/gitops.md has a recipe for running sites from git. This test takes the recipe's files from the YAML blocks on that page. Each block
// starts with a comment that gives the file's name.
func TestTheGitOpsRecipe(t *testing.T) {
	r, publisher := newRollout(t, "a", "b"), NewPublisher(t, "127.0.0.1")
	files := map[string]string{}
	page := string(Must(os.ReadFile(filepath.Join(Root(), "docs", "gitops.md")))(t))
	for _, block := range regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		files[filepath.Base(block[1])] = block[2]
	}
	apply := func(content string) {
		r.kubectlIn(content, "apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-").Want(0)
	}
	settings := File(t, files["settings.yaml"])
	apply(r.run("render", "-f", settings).Want(0))
	r.run("diff", "--server-side=false", "-f", settings).Want(0)
	Contains(t, files["flux.yaml"], "wait: true\n  timeout: 30s", "dependsOn")
	Equal(t, "Kustomizations that wait", strings.Count(files["flux.yaml"], "wait: true"), 1)

	// Adapt the recipe's policy to the test: use the test's catalog and key, remove the windows, shorten the waits, and add a canary.
	policy := regexp.MustCompile(`(?m)^ +windows:.*\n`).ReplaceAllString(files["policy.yaml"], "")
	policy = regexp.MustCompile(`publicKey: \S+`).ReplaceAllString(policy, "publicKey: "+publisher.Key)
	policy = strings.NewReplacer("https://os.example/catalog.yaml", publisher.URL, "interval: 1h", "interval: 1s", "delay: 48h", "delay: 2s", "soak: 10m", "soak: 0s\n    canary: 1").Replace(policy)
	r.faults.Store("b", stopsBefore(v1alpha1.AgentStaged))
	publisher.Publish("serial: 1\n" + catalog)
	apply(policy)
	r.serve()
	r.await("default-1", "Paused a=Succeeded b=Staging")
	apply(policy)
	r.stays("default-1", "Paused a=Succeeded b=Staging", "the canary has passed")
	r.run("upgrade", "resume").Want(0)
	r.run("upgrade", "pause").Want(0)
	r.faults.Clear()
	apply(policy)
	r.stays("default-1", "Paused a=Succeeded b=Staged")
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.InProgressStatus)
	r.run("upgrade", "resume").Want(0)
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.CurrentStatus)

	// Simulate a later release, for which the user pins the version in git instead of following stable.
	publisher.Publish("serial: 2\n" + catalog + "- {version: v1.34.99, url: 'file:///next', checksum: '" + Checksum([]byte("next")) + "'}\n")
	apply(strings.Replace(policy, "version: stable", "version: v1.34.99", 1))
	r.await("default-2", "Paused a=Succeeded b=Staged", "v1.34.99")
}
