package rollout

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// TestPodPoll is how often a newly created test pod is checked. A test pod usually finishes in a second or two.
	TestPodPoll = 500 * time.Millisecond
	// testPodRetry is the minimum age at which a failed test pod is replaced. A test pod fails, for example, if the kubelet refuses it.
	testPodRetry = 10 * time.Second
)

// TestPod is a small unprivileged pod. It proves that a new pod can start on a node, and can reach the API server through the kubernetes
// Service.
type TestPod struct {
	Name string
	// Progress is the progress object that owns the pod. The pod runs on that object's node.
	Progress *v1alpha1.OSUpgradeProgress
}

// TestPodState is the observed state of a test pod.
type TestPodState struct {
	// Failed means that the pod will never run again.
	Exists, Succeeded, Failed bool
	Created                   time.Time
	// Name has the form namespace/name.
	Name string
	// NoRoom is set if the kubelet has refused the pod because the node is full. CannotPull is set if the node lacks the pod's image.
	NoRoom, CannotPull bool
	// ResolvesNames is set if the pod has succeeded, and could also use the cluster's DNS.
	ResolvesNames bool
	// Problem says why the pod has not succeeded so far. If the pod does not exist, Problem says why it cannot be created. Problem is "" if
	// no reason is known.
	Problem string
}

// testRound distinguishes a node's test pods: one on the old image before the cordon, one when the gate begins, and one at the end of the soak.
type testRound string

const (
	oldRound   testRound = "old"
	firstRound testRound = "first"
	finalRound testRound = "final"
)

// testPodChanges lists the test pods that a transition creates and deletes. Creating or deleting a test pod disrupts nothing.
type testPodChanges struct {
	create []TestPod
	remove []string
}

func newTestPod(p *v1alpha1.OSUpgradeProgress, round testRound) TestPod {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", p.Name, p.Spec.Attempt, round))
	return TestPod{Name: fmt.Sprintf("%s-%x", component.Name(component.TestPod), sum[:5]), Progress: p}
}

const (
	awaitingTestPod = "the test pod has not succeeded on the node yet"
	noDNS           = "the test pod cannot resolve a name through the cluster's DNS, as it could before"
)

// after returns the changes once their time has come, and no changes before that.
func (c testPodChanges) after(n *nodeView, due time.Time) testPodChanges {
	if !n.hasPassed(due) {
		return testPodChanges{}
	}
	return c
}

// checkTestPod returns a fault unless the node's test pod for the given round has succeeded. It also returns the changes that create the pod
// if it is missing, or delete it for a retry if it has failed. The caller must have looked up World.TestPods.
func checkTestPod(r *run, n *nodeView, round testRound) (gate.Fault, testPodChanges) {
	pod := newTestPod(n.progress, round)
	state := r.world.TestPods[pod.Name]
	fault := gate.Fault{Message: awaitingTestPod, Nodes: []string{n.name}, Broken: true, Since: state.Created, Pod: state.Name}
	if state.CannotPull {
		fault.Cause = v1alpha1.CauseSite
	}
	if state.Problem != "" {
		fault.Message = strings.TrimSpace(fmt.Sprintf("%s (pod %s: %s)", awaitingTestPod, pod.Name, state.Problem))
	}
	switch {
	case state.Succeeded && n.progress.Status.ResolvesNames && !state.ResolvesNames:
		return gate.Fault{Message: noDNS, Nodes: []string{n.name}}, testPodChanges{remove: []string{pod.Name}}.after(n, state.Created.Add(testPodRetry))
	case state.Succeeded, state.NoRoom: // a node that is full has other pods, which the gate watches
		return gate.Fault{}, testPodChanges{}
	case !state.Exists && state.Problem != "":
		fault.Message, fault.Nodes, fault.Cause = "the test pod cannot be created: "+state.Problem, nil, v1alpha1.CauseSite
		return fault, testPodChanges{create: []TestPod{pod}}
	case !state.Exists:
		fault.Since = n.now
		return fault, testPodChanges{create: []TestPod{pod}}
	case state.Failed:
		return fault, testPodChanges{remove: []string{pod.Name}}.after(n, state.Created.Add(testPodRetry))
	}
	return fault, testPodChanges{}
}

// removeTestPods returns the changes that delete the test pods of a node that has passed its gate. The test pod of a node that has failed
// stays until the rollout ends, so that people can inspect it.
func removeTestPods(r *run, n *nodeView) (changes testPodChanges) {
	if r.upgrade.Spec.Gate.Skip {
		return changes
	}
	changes.remove = []string{newTestPod(n.progress, firstRound).Name}
	if r.soak() > 0 {
		changes.remove = append(changes.remove, newTestPod(n.progress, finalRound).Name)
	}
	return changes
}
