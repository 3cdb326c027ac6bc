package integration

import (
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestWhatFormat1StoredOpensWhole(t *testing.T) {
	r := newCluster(t)
	Install(t, r.Client, "controller")
	apply := []string{"apply", "--server-side", "--field-manager=kubectl-monok8s", "--validate=strict", "-f", "testdata/format-1.yaml"}
	r.kubectl(apply...).Want(0)
	r.kubectl(append(apply, "--subresource=status", "-l", "!app.kubernetes.io/part-of")...).Want(0)
	settings := func() string { return r.kubectl("get", "configmaps", "-o", "jsonpath={..data.settings}").Want(0) }
	before := settings()
	Contains(t, before, "tlsSecret", "hostVar")

	r.install().Want(0, "serviceaccount/since-renamed deleted")
	Equal(t, "settings", settings(), before)
	r.run("upgrade", "status", "stored").Want(1, "v1.35.3", "no controller holds the lease")
	Equal(t, "the order", r.progress("a").Spec.Order.FromVersion+r.progress("a").Status.Agent.BootID, OldVersion+"new")
}

func TestAStoredOSNodeOpensWhole(t *testing.T) {
	r := newRollout(t)
	Check(t, r.Create(t.Context(), Node("a")))
	r.readyAgentPod("a")
	r.kubectl("create", "--validate=strict", "-f", "testdata/osnode-v1alpha1.yaml").Want(0)
	r.run("nodes").Want(0, "a     arm64  v1.35.3+k3s1  v1.34.3+k3s2  no: the agent is from a different build")
}
