package rollout

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Answer says whether a node can take an action.
type Answer int

// NotYet is expected to turn into Yes by itself, or once the node or its agent is back. No lasts until someone changes the node.
const (
	Yes Answer = iota
	NotYet
	No
)

// Obstacle is the kind of thing that keeps a node from taking an action.
type Obstacle int

// These are the obstacles.
const (
	Unmanaged Obstacle = iota + 1
	NodeDown
	// NoAgent means that no agent has ever reported from the node. AgentStarting means that none has since the node booted.
	NoAgent
	AgentStarting
	OtherBuild
	OnTrial
	// Unfit means that the boot hook, the slots or the journal do not allow the action.
	Unfit
)

// Fitness is the result of CanTake. Obstacle and Reason are set unless the answer is Yes.
type Fitness struct {
	Answer   Answer
	Obstacle Obstacle
	Reason   string
}

var ofOtherBuild = Fitness{NotYet, OtherBuild, "the agent is from a different build than the controller: run kubectl monok8s install"}

// CanTake says whether a node can be upgraded, rolled back or rebooted now.
func CanTake(node *corev1.Node, running Running, action v1alpha1.Action) Fitness {
	action = action.OrDefault()
	upgradable := running.Upgradable()
	isUnfit := upgradable != nil && upgradable.Status != metav1.ConditionTrue && !running.Unconfirmed()
	lacksPrevious := running.OSNode != nil && !running.Unconfirmed() && running.Previous() == ""
	switch {
	case !component.ManagedNode(node.Labels):
		return Fitness{No, Unmanaged, fmt.Sprintf("the node lacks the label %s=true", component.ManagedNodeLabel)}
	// A reboot needs no hook and no slots, but it does need the journal.
	case isUnfit && (action != v1alpha1.ActionReboot || upgradable.Reason == v1alpha1.ReasonBadJournal):
		return Fitness{No, Unfit, cmp.Or(upgradable.Message, upgradable.Reason)}
	case action == v1alpha1.ActionRollback && lacksPrevious:
		return Fitness{No, Unfit, "the idle slot holds no previous image: either the node has not been upgraded yet, or the slot has been overwritten since the last upgrade"}
	case !component.NodeReady(node):
		return Fitness{NotYet, NodeDown, "the node is NotReady"}
	case running.Stale:
		return Fitness{NotYet, AgentStarting, "the agent has not reported since the node booted"}
	case running.OSNode == nil:
		return Fitness{NotYet, NoAgent, "no agent has reported from the node: run kubectl monok8s install controller agent"}
	case running.OtherBuild:
		return ofOtherBuild
	case running.Unconfirmed():
		return Fitness{NotYet, OnTrial, "the running slot is on trial, and is not confirmed yet"}
	}
	return Fitness{}
}

// fitness says whether the node can carry out its current request. The Node must exist.
func (n *nodeView) fitness() Fitness {
	action, _ := n.progress.Request()
	return CanTake(n.node, n.running, action)
}
