package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

var catalog = Catalog("file:///image.zst?token=secret", nil)

// quiet is how long a test watches for something that must not happen. It is just over gate.Poll, so that the controller polls at least once.
const quiet = gate.Poll + 250*time.Millisecond

// rollout is a test cluster in which the controller is installed but not started. It has some nodes, each with a fake agent.
type rollout struct {
	*cluster

	agents *Agents
	// faults maps a node's name to the fault of its agent.
	faults sync.Map
	// noNewPods holds the names of the nodes on which the test pod cannot start in a trial. deadKubelets holds the names of the nodes whose
	// kubelet does not renew its Lease.
	noNewPods, deadKubelets sync.Map
}

// fault is called before a fake agent writes a report. It may change the report, or hold the report back by returning false.
type fault func(*v1alpha1.AgentStatus) bool

func stopsBefore(state v1alpha1.AgentState) fault {
	return func(report *v1alpha1.AgentStatus) bool { return report.State != state }
}

// onAnyImage is a value in noNewPods. With any other value, only an image on trial starts no pods.
const onAnyImage = "on any image"

func newRollout(t *testing.T, nodes ...string) *rollout {
	t.Helper()
	return newRolloutWith(t, &Agents{}, nodes...)
}

func newRolloutWith(t *testing.T, agents *Agents, nodes ...string) *rollout {
	t.Helper()
	r := &rollout{cluster: newCluster(t), agents: agents}
	Install(t, r.Client, component.Controller)
	agents.Client = r.Client
	agents.Allow = func(node string, report *v1alpha1.AgentStatus) bool {
		f, ok := r.faults.Load(node)
		return !ok || f.(fault)(report)
	}
	agents.SilentKubelet = func(node string) bool { return node == "a-silent" }
	agents.DeadKubelet = func(node string) bool { _, dead := r.deadKubelets.Load(node); return dead }
	agents.TestPodFails = func(node string, boot Boot) string {
		if when, fails := r.noNewPods.Load(node); fails && (boot.OnTrial || when == onAnyImage) {
			return "seccomp is not supported"
		}
		return ""
	}
	for _, name := range nodes {
		r.join(name)
	}
	Background(t, agents.Run)
	return r
}

// join adds a node with a fake agent. A name that starts with "master" gives the node the control-plane role, and one that starts with
// "etcd" gives it the etcd role.
func (r *rollout) join(name string) {
	r.t.Helper()
	node := Node(name)
	for prefix, role := range map[string]string{"master": "control-plane", "etcd": "etcd"} {
		if strings.HasPrefix(name, prefix) {
			node.Labels["node-role.kubernetes.io/"+role] = "true"
		}
	}
	Check(r.t, r.agents.Add(r.t.Context(), node))
}

// boot simulates a node that boots into the given version outside any rollout.
func (r *rollout) boot(node, version string) {
	r.t.Helper()
	Check(r.t, r.agents.Boot(r.t.Context(), node, Boot{ID: rand.Text(), Version: version}))
}

// plan runs upgrade start --dry-run for a version.
func (c *cluster) plan(version string, args ...string) *Process {
	c.t.Helper()
	return c.run(append([]string{"upgrade", "start", version, "--dry-run", "--catalog", File(c.t, strings.ReplaceAll(catalog, NewVersion, version))}, args...)...)
}

// editSpec merges JSON fields, such as `"paused":false`, into the spec of the upgrade named "u".
func (c *cluster) editSpec(spec string) {
	c.t.Helper()
	c.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"spec":{`+spec+`}}`).Want(0)
}

// server is a controller that runs in the test's process, with only the permissions of its installed service account.
type server struct {
	log  *Buffer
	stop func() error
}

func (c *cluster) serveWith(options controller.Options) server {
	s := server{log: &Buffer{}}
	options.HealthAddr, options.ControlAddr = "127.0.0.1:0", "127.0.0.1:0"
	options.Logger = slog.New(slog.NewTextHandler(s.log, nil))
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("the controller's log:\n%s", s.log)
		}
	})
	s.stop = Background(c.t, func(ctx context.Context) error {
		return controller.Run(ctx, c.proxy.As(namespace, "monok8s-controller"), options)
	})
	return s
}

func (c *cluster) serve() server { return c.serveWith(controller.Options{NoLeaderElection: true}) }

// lead is like serve, but the controller holds the leader lease. Use it to test the status commands, which exit with 1 if there is no
// leader.
func (c *cluster) lead() {
	c.serveWith(controller.Options{}).log.Await(c.t, "msg=leading")
}

// start creates an upgrade to NewVersion. spec holds any further fields of its spec, as comma-separated YAML.
func (c *cluster) start(name, spec string) {
	c.t.Helper()
	c.startTo(name, NewVersion, spec)
}

func (c *cluster) startTo(name, version, spec string) {
	c.t.Helper()
	c.createUpgrade(name, fmt.Sprintf("version: stable, catalog: {inline: %q}, %s", strings.ReplaceAll(catalog, NewVersion, version), spec)).Want(0)
}

// createUpgrade creates an upgrade. The upgrade has no soak, unless spec sets one.
func (c *cluster) createUpgrade(name, spec string) *Process {
	c.t.Helper()
	if !strings.Contains(spec, "soak:") {
		spec = "soak: 0s, " + spec
	}
	return c.kubectlIn(fmt.Sprintf("apiVersion: monok8s.io/v1alpha1\nkind: OSUpgrade\nmetadata: {name: %s}\nspec: {%s}", name, spec), "create", "--validate=false", "-f", "-")
}

// state returns the phase of an upgrade, the phases and cordons of the nodes, and the upgrade's message, in the form "Running
// a=Draining,cordoned b=Staged | MESSAGE".
func (c *cluster) state(name string) string {
	objects := cache.New(c.Client)
	Check(c.t, objects.Load(c.t.Context()))
	world := objects.World()
	words, message := []string{"gone"}, ""
	if u := world.Upgrades[name]; u != nil {
		words[0], message = string(u.Status.Phase), u.Status.Message
	}
	phases := map[string]string{}
	for _, p := range world.Progress {
		if p.Labels[v1alpha1.UpgradeLabel] == name {
			phases[p.Spec.NodeName] = string(p.Status.Phase)
		}
	}
	for name, node := range world.Nodes {
		if node.Spec.Unschedulable {
			phases[name] += ",cordoned"
		}
	}
	for name, phase := range phases {
		words = append(words, name+"="+phase)
	}
	slices.Sort(words[1:])
	return strings.Join(words, " ") + " | " + message
}

// await waits until the part of c.state(name) before the "|" equals `state`, and c.state(name) contains each string in `message`. A
// leading "!" negates a string.
func (c *cluster) await(name, state string, message ...string) {
	c.t.Helper()
	Eventually(c.t, func() error { return Holds("^"+c.state(name), append(message, "^"+state+" |")...) })
}

// stays waits for a state as await does, and then checks that the state does not change for a short time (the constant `quiet`).
func (c *cluster) stays(name, state string, message ...string) {
	c.t.Helper()
	c.await(name, state, message...)
	Throughout(c.t, quiet, func() error { return Holds("^"+c.state(name), "^"+state+" |") })
}

func (c *cluster) setReady(name string, status corev1.ConditionStatus) {
	c.t.Helper()
	node := Node(name)
	Check(c.t, EditStatus(c.t.Context(), c.Client, node, func() { node.Status.Conditions[0].Status = status }))
}

func (c *cluster) progress(node string) *v1alpha1.OSUpgradeProgress {
	c.t.Helper()
	var list v1alpha1.OSUpgradeProgressList
	Check(c.t, c.List(c.t.Context(), &list, client.MatchingFields{"spec.nodeName": node}))
	return &list.Items[0]
}

// pod creates a running, ready pod that a ReplicaSet owns. The function `change`, if not nil, edits the pod first. There is no kubelet, so
// an evicted pod stays until the test calls c.remove.
func (c *cluster) pod(name, node string, change func(*corev1.Pod)) *corev1.Pod {
	c.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID("owner-" + name), Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}
	if change != nil {
		change(pod)
	}
	Check(c.t, c.Create(c.t.Context(), pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	Check(c.t, c.Status().Update(c.t.Context(), pod))
	return pod
}

func (c *cluster) remove(pod *corev1.Pod) {
	c.t.Helper()
	Check(c.t, c.Delete(c.t.Context(), pod, client.GracePeriodSeconds(0)))
}

func (c *cluster) readyAgentPod(node string) *corev1.Pod {
	return c.pod("agent-"+node, node, func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Agent) })
}
