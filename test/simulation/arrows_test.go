package simulation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// rareArrow takes one arrow of the diagram of a node's states, which few seeds of the random simulations take.
type rareArrow struct {
	arrow stateMove
	play  func(single)
}

var rareArrows = []rareArrow{
	{stateMove{"Finished", "Lost"}, loseAndRetry},
	{stateMove{"Lost", "Finished"}, loseAndRetry},
	{stateMove{"Finished", "LeftCordoned"}, retryAfterAHang},
	{stateMove{"LeftCordoned", "Pending"}, retryAfterAHang},
	{stateMove{"Verifying", "Staging"}, undoInReboot},
	{stateMove{"Pending", "UpToDate"}, upgradeByHand},
}

func (r rareArrow) run() single {
	s := newSingle(0)
	s.states, s.stateMoves = map[string]string{}, map[stateMove]bool{}
	r.play(s)
	return s
}

func (s single) beginReboot() {
	for s.after(0); s.node().CurrentState() != v1alpha1.AgentRebooting; s.after(0) {
		s.live("n0")
	}
}

// undoInReboot also takes the node from the phase Rebooting straight to the phase Pending.
func undoInReboot(s single) {
	s.hadFaults = true
	delete(s.Nodes["n0"].Labels, "node-role.kubernetes.io/control-plane")
	delete(s.Nodes["n0"].Labels, "node-role.kubernetes.io/etcd")
	s.machines["n0"].quorum = false
	s.beginReboot()
	s.create(&v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "back"}, Spec: v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionRollback, Undo: "first"}})
	s.after(0)
	s.live("n0")
	s.kubelet("n0", true)
	s.after(0)
}

// hangInReboot leaves the node failed and cordoned, because it has not come back from its reboot.
func (s single) hangInReboot() {
	s.beginReboot()
	s.after(time.Hour)
}

// upgradeByHand gives the node the new version while the rollout waits for that node to be Ready.
func upgradeByHand(s single) {
	s.kubelet("n0", false)
	s.after(0)
	m := s.machines["n0"]
	m.version = newVersion
	s.powerCycle(m)
	s.kubelet("n0", true)
	s.describe("n0")
	s.after(0)
}

func loseAndRetry(s single) {
	s.hangInReboot()
	delete(s.Nodes, "n0")
	s.after(0)
	s.store(rollout.Retried(s.node()))
	s.after(0)
}

func retryAfterAHang(s single) {
	s.hangInReboot()
	m := s.machines["n0"]
	m.rebootingTo = ""
	s.powerCycle(m)
	s.kubelet("n0", true)
	s.describe("n0")
	s.store(rollout.Retried(s.node()))
	s.after(0)
}

func TestRareArrowsAreTaken(t *testing.T) {
	for _, rare := range rareArrows {
		if s := rare.run(); !s.stateMoves[rare.arrow] || s.violation != "" {
			t.Errorf("got the moves %v and the violation %q, want the move %v", s.stateMoves, s.violation, rare.arrow)
		}
	}
}
