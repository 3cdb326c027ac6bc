package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (c *cluster) policyHas(parts ...string) {
	c.t.Helper()
	c.kubectl("get", "osupgradepolicy/default", "-o=jsonpath={.spec}").Want(0, parts...)
}

// windowIn returns a flag for a window of two hours that opens after d.
func windowIn(d time.Duration) string {
	start := time.Now().UTC().Add(d)
	return "--window=" + start.Format("15:04") + "-" + start.Add(2*time.Hour).Format("15:04")
}

func TestFollowChangesOnlyWhatItIsGiven(t *testing.T) {
	r, publisher := newReadyRollout(t, "a", "b"), NewPublisher(t, "127.0.0.1")
	publisher.Publish(catalog)
	r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.run("upgrade", "follow", "--suspend", "--yes").Want(2, "no settings of a policy default")
	r.follow(publisher, "--window=Sat 22:00-02:00", "--suspend", "--delete-emptydir-data").Want(0, "bare", "--drain-force")

	oldKey := publisher.Key
	publisher.ChangeKey(t)
	r.run("upgrade", "follow", "--yes", "--catalog-key", File(t, oldKey), "--catalog-key", File(t, publisher.Key)).Want(0, "Changes:", "+", publisher.Key)
	r.policyHas("22:00", `"suspend":true`, `"deleteEmptyDirData":true`, oldKey, publisher.Key)
	r.run("status").Want(1, "it is suspended")
	r.kubectl("get", "osupgradepolicies").Want(0, "SUSPENDED", "true")

	r.run("upgrade", "follow", "--yes", "--suspend=false", "--window=-").Want(0)
	r.policyHas("!22:00", "!suspend", `"deleteEmptyDirData":true`)
	r.writesNothing(func() { r.run("upgrade", "follow", "--yes", "--window=someday").Want(2, "someday") })
	r.run("upgrade", "follow", "stable", "--yes", "--reset", "--catalog", File(t, catalog)).Want(0)
	r.policyHas("!deleteEmptyDirData", "!"+oldKey)
}

func TestALeakedKeyIsReplacedBeforeTheCatalogIsSignedAgain(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	publisher.Publish(catalog)
	r.follow(publisher, "--interval=1h", windowIn(6*time.Hour)).Want(0)
	r.serve()
	r.await("default-1", "Running a=Staged")

	publisher.ChangeKey(t)
	r.run("upgrade", "follow", "--yes", "--window=-", "--catalog-key", File(t, publisher.Key)).Want(0, "until the catalog is signed with the new key")
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.FailedStatus, "was signed with key")
	r.stays("default-1", "Running a=Staged")
	publisher.Publish(catalog)
	r.run("upgrade", "follow", "--yes").Want(0, "No setting changes")
	r.await("default-1", "Succeeded a=Succeeded")
}

func TestTheCatalogAndThePolicyHaveTheLastWordBeforeACordon(t *testing.T) {
	r, publisher := newRollout(t, "a"), NewPublisher(t, "127.0.0.1")
	publisher.Publish("serial: 1\n" + catalog)
	r.follow(publisher, "--interval=1h", windowIn(6*time.Hour)).Want(0)
	r.lead()
	r.await("default-1", "Running a=Staged")
	r.run("upgrade", "follow", "--yes", "--suspend", windowIn(-time.Hour)).Want(0)
	r.stays("default-1", "Running a=Staged", "policy default is suspended")
	r.run("upgrade", "status").Want(0, "suspended")

	r.run("upgrade", "pause").Want(0)
	r.run("upgrade", "follow", "--yes", "--suspend=false").Want(0)
	r.stays("default-1", "Paused a=Staged", "!suspended")
	path := File(t, "serial: 1\n"+catalog)
	r.run("catalog", "withdraw", path, NewVersion).Want(0)
	publisher.Publish(r.shell.Run("cat", path).Want(0))
	// A check of the catalog is good for ten seconds.
	time.Sleep(11 * time.Second)
	r.run("upgrade", "resume").Want(0)
	r.await("default-1", "Aborted a=Skipped")
	Equal(t, "boots", r.progress("a").Spec.Boots, 0)
}

func TestWhatFluxManagesIsNeitherChangedNorPurged(t *testing.T) {
	r := newCluster(t)
	Check(t, r.Create(t.Context(), Node("a")))
	applyAsFlux := func(content string) {
		r.kubectlIn(content, "apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-").Want(0)
	}
	applyAsFlux(r.run("render", "controller", "agent", "--image", image).Want(0))
	r.kubectl("wait", "--for=condition=Established", "crd", "--all").Want(0)
	applyAsFlux(r.run("upgrade", "follow", "stable", "--catalog", File(t, catalog), "--dry-run", "-o=yaml").Want(0))
	r.writesNothing(func() {
		r.run("upgrade", "follow", "--suspend", "--yes").Want(2, "Flux manages policy default")
		r.run("upgrade", "unfollow").Want(2, "Flux manages policy default")
		r.run("uninstall", "--purge").Want(2, "Flux manages", "nothing was removed")
	})
	r.kubectl("get", "node/a", "--show-labels").Want(0, component.ManagedNodeLabel)
}

func TestARollbackTakesThePolicysDrainSettingsAndRetryTakesMore(t *testing.T) {
	r, publisher := newReadyRollout(t, "a", "b"), NewPublisher(t, "127.0.0.1")
	publisher.Publish(catalog)
	r.follow(publisher, "--drain-timeout=2s", "--delete-emptydir-data").Want(0)
	r.lead()
	r.await("default-1", "Succeeded a=Succeeded b=Succeeded")
	r.run("upgrade", "follow", "--yes", windowIn(6*time.Hour)).Want(0)

	bare := r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.kubectl("create", "pdb", "strict", "--selector=app=bare", "--min-available=1").Want(0)
	r.run("upgrade", "rollback", "--yes", "--soak=0s", "--name=back").Want(1, "those of policy default", "not drained within 2s", "budget strict")
	r.kubectl("delete", "pdb", "strict").Want(0)
	r.kubectl("get", "osupgrade/back", "-o=jsonpath={.spec}").Want(0, `"deleteEmptyDirData":true`, `"timeout":"2s"`, "!windows")
	r.kubectl("patch", "osupgrade/back", "--type=merge", "-p", `{"spec":{"drain":{"timeout":"1h"},"gate":{"skip":true}}}`).Want(0)
	r.run("upgrade", "retry", "--drain-force").Want(0)
	Eventually(t, func() error { return r.evicted(bare) })
	r.remove(bare)
	r.await("back", "Succeeded a=Succeeded b=Succeeded")
}

func TestARejectionThatAnEarlierReleaseStoredStays(t *testing.T) {
	r := newRollout(t, "a")
	apply := []string{"apply", "--server-side", "--validate=strict", "-f", "testdata/policy-v1alpha1.yaml"}
	r.kubectl(apply...).Want(0)
	r.kubectl(append(apply, "--subresource=status")...).Want(0)
	r.boot("a", "v1.34.3")
	r.serve()
	r.kstatusIs("OSUpgradePolicy", "default", kstatus.FailedStatus, "v1.34.4 failed in this cluster (see upgrade default-1)", "follows:stable")
	r.kubectl("get", "osupgrades").Want(0, "No resources")
	r.policyHas(`"soak":"0s"`, fmt.Sprintf("%q", "interval"))
	Contains(t, strings.TrimSpace(r.versions()), "v1.34.3")
}

func TestDeletingASuspendedPolicyRebootsNothing(t *testing.T) {
	r := newRollout(t, "a")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentStaged))
	r.serve()
	r.run("upgrade", "follow", "stable", "--catalog", File(t, catalog), "--soak=0s", "--yes").Want(0)
	r.await("default-1", "Running a=Staging")
	r.run("upgrade", "follow", "--suspend", "--yes").Want(0)
	r.run("upgrade", "unfollow").Want(0)
	r.faults.Delete("a")
	r.await("default-1", "Paused a=Staged")
}
