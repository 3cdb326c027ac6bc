package gate

import (
	"slices"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Testimony is how one workload fares on the nodes that run the old image.
type Testimony struct {
	Working, Failing int
	// Unscheduled counts the pods that have no node yet.
	Unscheduled int
	// Fault describes one of the failing pods.
	Fault Fault
}

// Clears reports whether the workload fails on the old image too. One pod that has always been broken does not clear a new image that
// breaks all the others.
func (t Testimony) Clears() bool { return t.Failing > 0 && t.Failing >= t.Working }

// OnOldImage looks at a workload's pods on the nodes that run the old image. The zero Query has no such pods.
func (c Cluster) OnOldImage(workload Query) (t Testimony, _ Missing) {
	if workload.Owner == "" {
		return t, Missing{}
	}
	r := &reader{Cluster: c}
	pods, _ := r.list(workload)
	for _, pod := range pods {
		switch {
		case pod.Node == "":
			t.Unscheduled++
		case !c.isOnOldImage(pod):
		case c.works(pod), c.hasRecoveredOnOldImage(pod):
			t.Working++
		default:
			t.Failing++
			t.Fault = Fault{Message: pod.ailment(""), Pod: pod.Name, Nodes: []string{pod.Node}, Since: pod.Created, Workload: workload}
		}
	}
	return t, r.missing
}

func (c Cluster) isOnOldImage(pod Pod) bool {
	_, isOld := c.OldImageSince(pod.Node)
	return isOld
}

// hasRecoveredOnOldImage reports whether a pod is ready, and last crashed before its node came back to the old image.
func (c Cluster) hasRecoveredOnOldImage(pod Pod) bool {
	since, isOld := c.OldImageSince(pod.Node)
	return isOld && pod.Ready && pod.LastRun.Ended.Before(since)
}

// Compare gives a fault its Cause, from what the nodes with the old image show now. CauseImage is only a suspicion until the failing node
// has itself been seen to work on the old image.
func (c Cluster) Compare(fault Fault) (Fault, Missing) {
	switch {
	case fault.Cause != "":
		return fault, Missing{}
	case len(fault.Suspects) == 0:
		fault.Cause = v1alpha1.CauseImage
		return fault, Missing{}
	}
	var missing Missing
	testimonies := make([]Testimony, len(fault.Suspects))
	for i, workload := range fault.Suspects {
		var lacking Missing
		testimonies[i], lacking = c.OnOldImage(workload)
		missing.Lists = append(missing.Lists, lacking.Lists...)
	}
	// An app fails on every node if the image breaks its database. So one workload that fails only on the new image is enough.
	if i := slices.IndexFunc(testimonies, func(t Testimony) bool { return !t.Clears() }); i >= 0 {
		fault.Cause, fault.Workload, fault.WorksOnOldImage = v1alpha1.CauseImage, fault.Suspects[i], testimonies[i].Working > 0
		return fault, missing
	}
	fault.Cause = v1alpha1.CauseSite
	fault.Message += "; on the old image too, " + testimonies[0].Fault.Message
	return fault, missing
}

// accuse records which of the failing pods, all of which run on the new image, may be failing because of that image.
func (c Cluster) accuse(fault *Fault, failing []Pod) {
	for _, pod := range failing {
		switch fault.Ran = max(fault.Ran, pod.LastRun.length()); {
		case pod.CannotPull:
			// Any of the other pods may be failing only for want of this one.
			fault.Cause = v1alpha1.CauseSite
			return
		case c.mayBeFlakiness(pod):
		case !slices.Contains(fault.Suspects, pod.Siblings()):
			fault.Suspects = append(fault.Suspects, pod.Siblings())
		}
	}
	if len(fault.Suspects) == 0 {
		fault.Cause = v1alpha1.CauseSite
	}
}
