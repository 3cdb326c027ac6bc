package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestSecondInstallWritesNothing(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "sshd", "agent", "--image", image, "--authorized-keys", keysFile(t, "one")).Want(0, "namespace/mono-system created")
	c.writesNothing(func() {
		c.run("apply", "--wait=false").Want(0, "daemonset/monok8s-agent unchanged", "!created", "!updated")
	})
}

func TestSettingsAreRememberedPerComponent(t *testing.T) {
	c := newCluster(t)
	settings := func(name string) string {
		return c.kubectl("get", "configmap", "monok8s-"+name+"-settings", "-o", "jsonpath={.data.settings}").Want(0)
	}
	c.install("--image", image, "--image-pull-secret=pull", "--label=a=1", "--label=b=2").Want(0)
	c.install("--replicas=2", "--label=a-").Want(0)
	Equal(t, "settings", settings("controller"), "image: "+image+"\nimagePullSecret: pull\nlabels:\n  b: \"2\"\nreplicas: 2\n")

	c.install("agent").Want(0, "!controller")
	Equal(t, "a new component's settings", settings("agent"), "image: "+image+"\nimagePullSecret: pull\n")
	c.install("agent", "--image=other:1").Want(0, "!controller")
	Contains(t, settings("controller"), image)
	c.install("agent", "--replicas=3").Want(2, "--replicas is a setting of controller")
	c.install("--sshd-host-port=22").Want(2, "--sshd-host-port is a setting of sshd")

	c.install("controller", "--reset", "--replicas=1").Want(0)
	Equal(t, "settings after a reset", settings("controller"), "replicas: 1\n")
	c.inSync()
}

func TestNewerRecordsAreRefused(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	older := func(args ...string) *Process {
		return c.shell.Run(Plugin(t, "v1.1.9"), append([]string{"install", "--wait=false"}, args...)...)
	}
	c.writesNothing(func() { older().Want(2, "installed by plugin "+version, "--allow-downgrade") })
	older("--allow-downgrade").Want(0)

	c.kubectl("patch", "configmap", "monok8s-controller-settings", "-p", `{"data":{"settings":"image: ["}}`).Want(0)
	c.install().Want(2, "settings cannot be read", "--reset")
	c.install("--reset", "--force-conflicts").Want(0)
	c.kubectl("patch", "configmap", "monok8s-controller-settings", "-p", `{"data":{"format":"3"}}`).Want(0)
	c.writesNothing(func() {
		c.install("--reset").Want(2, "format 3", "a newer plugin is needed")
		c.run("uninstall").Want(2, "format 3")
	})
}

func TestASettingTurnedOffIsPruned(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image, "--replicas=2").Want(0, "poddisruptionbudget/monok8s-controller created")
	c.run("diff", "--replicas=1").Want(1, "-kind: PodDisruptionBudget", "1 to delete")
	c.install("--replicas=1", "--skip-crds").Want(0, "poddisruptionbudget/monok8s-controller deleted")
	Equal(t, "budgets", c.kubectl("get", "pdb", "-o", "name").Want(0), "")
	c.kubectl("get", "crd").Want(0, "osupgrades.monok8s.io")
	c.inSync()
}

func TestRefusalsComeBeforeAnyWrite(t *testing.T) {
	const labels = `"app.kubernetes.io/part-of":"monok8s","app.kubernetes.io/managed-by":"kubectl-monok8s"`
	const ours = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"mono-system"}}`
	for name, test := range map[string]struct {
		setup string
		then  []string
		args  []string
		want  []string
	}{
		"another selector": {
			setup: ours + `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"monok8s-controller","labels":{` + labels + `}},
				"spec":{"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`,
			want: []string{deployment, "spec.selector", "immutable", "Nothing was changed"},
		},
		"a terminating namespace": {setup: ours, then: []string{"delete", "namespace", namespace, "--wait=false"}, want: []string{"terminating"}},
		"a stranger with our name": {
			setup: ours + `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"monok8s-controller-settings"}}`,
			want:  []string{"configmap/monok8s-controller-settings", "the plugin will not change it"},
		},
		"a foreign CRD":    {setup: foreignCRD, want: []string{"osupgrades.monok8s.io belongs to another program", "--skip-crds"}},
		"no matching node": {setup: ours, args: []string{"--wait", "--node-selector=disk=ssd"}, want: []string{"no node matches", "kubectl label node NODE disk=ssd"}},
		"an unknown sshd node": {
			setup: ours, args: []string{"--wait", "--authorized-keys", keysFile(t, "one"), "--sshd-node=typo"}, want: []string{"--sshd-node typo"},
		},
		"Pod Security": {
			setup: ours, then: []string{"label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline"},
			args: []string{"--wait", "controller", "agent"}, want: []string{"agent needs a privileged pod", "baseline"},
		},
		"a GitOps label":   {setup: ours, args: []string{"--label=argocd.argoproj.io/instance=x"}, want: []string{"managed by Argo CD"}},
		"an invalid value": {setup: ours, args: []string{"--label=a=no spaces"}, want: []string{"--label", "not a valid label"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.kubectlIn(test.setup, "create", "-f", "-").Want(0)
			if test.then != nil {
				c.kubectl(test.then...).Want(0)
			}
			c.writesNothing(func() { c.install(append(test.args, "--image", image)...).Want(2, test.want...) })
		})
	}
}

const foreignCRD = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"osupgrades.monok8s.io"},
	"spec":{"group":"monok8s.io","scope":"Cluster","names":{"kind":"OSUpgrade","plural":"osupgrades"},"versions":[{"name":"v1alpha1",
	"served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`

func TestASecondNamespaceIsRefused(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image, "-n", "first").Want(0)
	c.writesNothing(func() {
		c.install("--image", image).Want(2, "already installed in namespace first")
		c.install("sshd", "--authorized-keys", keysFile(t, "one")).Want(2, "already installed in namespace first")
		c.run("uninstall").Want(2, "--namespace first")
	})
}

func TestAnInterruptedInstallIsFinishedByTheNext(t *testing.T) {
	c := newCluster(t)
	first := []string{"--image", image, "--replicas=2"}
	second := []string{"--image=other:2", "--replicas=1", "--label=a=b"}
	// Each round runs two installs, and kills each after its nth write. The first install goes into an empty cluster, and the second changes
	// and prunes objects.
	for n, killed := 1, true; killed; n++ {
		Check(t, c.Empty(t.Context()))
		killed = false
		for _, args := range [][]string{first, second} {
			var mu sync.Mutex
			writes, victim := 0, make(chan *Process, 1)
			c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !IsWrite(r) {
					next.ServeHTTP(w, r)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				if writes++; writes < n {
					next.ServeHTTP(w, r)
				} else if writes == n {
					next.ServeHTTP(httptest.NewRecorder(), r)
					_ = (<-victim).Process.Kill()
				}
			})
			run := c.shell.Start(Plugin(t, version), append([]string{"install", "--wait=false"}, args...)...)
			victim <- run
			killed = run.Code() == -1 || killed
			c.proxy.Meddle(nil)
			c.install(args...).Want(0)
			Equal(t, "diff", c.run("diff").Want(0), "")
		}
		Equal(t, "budgets", c.kubectl("get", "pdb", "-o", "name").Want(0), "")
	}
}

func TestTwoInstallsAtOnceAgree(t *testing.T) {
	c := newCluster(t)
	for round := range 6 {
		var runs []*Process
		for i := range 2 {
			runs = append(runs, c.shell.Start(Plugin(t, version), "install", "--wait=false", fmt.Sprintf("--image=image:%d-%d", round, i), fmt.Sprintf("--replicas=%d", 1+(i+round)%2)))
		}
		for _, run := range runs {
			t.Logf("%q: exit code %d\n%s%s", run.Args[1:], run.Code(), run.Out.String(), run.Err.String())
		}
		if runs[0].Code() != 0 && runs[1].Code() != 0 {
			t.Fatalf("got the exit codes %d and %d, want at least one install to exit with 0", runs[0].Code(), runs[1].Code())
		}
		Equal(t, "diff", c.run("diff").Want(0), "")
		budgets := c.kubectl("get", "pdb", "-o", "name").Want(0)
		replicas := c.kubectl("get", deployment).Want(0)
		if (budgets != "") != strings.Contains(replicas, "0/2") {
			t.Fatalf("got the disruption budgets %q, want a budget if and only if the Deployment has 2 replicas:\n%s", budgets, replicas)
		}
	}
}

func TestAnInstallThatIsOvertakenTakesBackWhatItMade(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	held, release := make(chan struct{}), make(chan struct{})
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if IsWrite(r) && r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "poddisruptionbudgets") {
			close(held)
			<-release
		}
		next.ServeHTTP(w, r)
	})
	slow := c.shell.Start(Plugin(t, version), "install", "--wait=false", "--replicas=2")
	<-held
	quick := c.install("--replicas=1")
	close(release)
	quick.Want(0)
	slow.Want(2, "that command's settings were kept")
	Equal(t, "budgets", c.kubectl("get", "pdb", "-o", "name").Want(0), "")
	c.inSync()
}

func TestTheWaitIgnoresAStaleStatusAndStopsOnInterrupt(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	c.kubectl("patch", deployment, "--subresource=status", "--type=merge", "-p",
		`{"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`).Want(0)
	c.run("install", "--image=other:2", "--timeout=1s").Want(1, "controller was not ready in time", "!is ready")

	run := c.shell.Start(Plugin(t, version), "install")
	run.Err.Await(t, "0 of 1 pods ready")
	Check(t, run.Process.Signal(os.Interrupt))
	run.Want(2, "interrupted")
}

func TestStatusNeedsNoController(t *testing.T) {
	c := newCluster(t)
	c.run("status").Want(1, "Nothing is installed")
	_, fingerprint := PublicKey("one")
	c.install("--image", image, "--authorized-keys", keysFile(t, "one")).Want(0)
	c.kubectl("scale", deployment, "--replicas=3").Want(0)

	c.writesNothing(func() { c.run("status").Want(1, "0 of 3 ready", "controller has drifted ("+deployment, fingerprint) })
	status := decode[install.Status](t, c.run("status", "-o", "json").Want(1))
	Equal(t, "components", fmt.Sprint(status.Components),
		fmt.Sprintf("[{controller %s %s false 0 of 3 pods ready   [%s] } {sshd %[1]s %[2]s false 0 of 1 pods ready   [] }]", version, image, deployment))
	Equal(t, "key", status.Keys[0].Fingerprint, fingerprint)
}
