package gate

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// An add-on is a workload in kube-system. A new k3s or k0s rewrites its add-ons when it starts, so an add-on is followed by its name, across
// its revisions, and an edit never excuses it. A server's rewrite reaches every node, so a server's gate watches the add-ons everywhere.

func (r *reader) addOnPods(node string, everywhere bool) []Pod {
	query := Query{Node: node}
	if everywhere {
		query = Query{Namespace: metav1.NamespaceSystem}
	}
	pods, _ := r.list(query)
	return slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return pod.Owner.Namespace != metav1.NamespaceSystem || pod.Agent })
}

// expectAddOns records each add-on that has a working pod. What an earlier baseline expected is still expected.
func (r *reader) expectAddOns(node string, earlier v1alpha1.ExpectedAddOns) v1alpha1.ExpectedAddOns {
	expected := v1alpha1.ExpectedAddOns{Everywhere: r.IsServer(node)}
	pods := r.addOnPods(node, expected.Everywhere)
	r.Flaky = r.Flaky.With(r.flakyAmong(pods))
	unready := map[string]int32{}
	for _, pod := range pods {
		if !r.works(pod) {
			unready[pod.Workload]++
		}
	}
	for _, pod := range pods {
		count := unready[pod.Workload]
		if before, found := earlier.Unready[pod.Workload]; found {
			count = min(count, before)
		} else if !r.works(pod) {
			continue
		}
		if expected.Unready == nil {
			expected.Unready = map[string]int32{}
		}
		expected.Unready[pod.Workload] = count
	}
	return expected
}

// checkAddOns finds an add-on that has more unready pods than before, or whose pod has restarted in the soak. Wherever that pod runs, the
// fault counts against the node that is being checked.
func (k *checker) checkAddOns(expected *v1alpha1.GateStatus, soaking bool) {
	if len(expected.AddOns.Unready) == 0 {
		return
	}
	unready := map[string]int32{}
	for _, pod := range k.addOnPods(k.node, expected.AddOns.Everywhere) {
		allowed, isWatched := expected.AddOns.Unready[pod.Workload]
		var fails bool
		switch {
		case !isWatched:
		case !k.isReady(pod):
			unready[pod.Workload]++
			fails = unready[pod.Workload] > allowed
		case allowed == 0:
			k.onNewImage = append(k.onNewImage, pod)
			fails = soaking && pod.Restarts > expected.Restarts[pod.Name] && !k.restartsAsUsual(pod)
		}
		if fails && k.addOnFault.None() {
			k.addOnFault = Fault{Message: pod.ailment(k.node), Pod: pod.Name, Nodes: []string{k.node}, Since: pod.Created, Ran: pod.LastRun.length()}
			if pod.CannotPull || k.mayBeFlakiness(pod) {
				k.addOnFault.Cause = v1alpha1.CauseSite
			}
		}
	}
	if expected.AddOns.Everywhere {
		k.checkAddOnsAreReplaced(expected.AddOns)
	}
}

// checkAddOnsAreReplaced finds a rewritten add-on whose new pods do not exist yet. Its pods alone look well until then, because the old ones
// are still ready, or are gone.
func (k *checker) checkAddOnsAreReplaced(expected v1alpha1.ExpectedAddOns) {
	for _, workload := range slices.Sorted(maps.Keys(expected.Unready)) {
		kind, name, _ := strings.Cut(workload, " "+metav1.NamespaceSystem+"/")
		owner := v1alpha1.PodOwner{Kind: map[string]string{"daemonset": KindDaemonSet, "deployment": KindDeployment}[kind], Namespace: metav1.NamespaceSystem, Name: name}
		// A pod that was already failing, such as one on a dead node, can hold up the replacement for ever.
		if owner.Kind == "" || expected.Unready[workload] > 0 {
			continue
		}
		if k.wanted(owner) > 0 && k.addOnFault.None() {
			k.addOnFault = Fault{Message: workload + " lacks pods of its newest revision", Nodes: []string{k.node}}
		}
	}
}
