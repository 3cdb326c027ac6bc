package simulation

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// follower is a site with a policy named "default", which a test drives step by step.
type follower struct {
	*site

	t *testing.T
}

// newFollower returns a site whose nodes run the given versions, reboot in no time, and have no gate.
func newFollower(t *testing.T, seed uint64, spec v1alpha1.OSUpgradePolicySpec, versions ...string) *follower {
	s := &follower{newSite(seed, 0), t}
	for i, version := range versions {
		s.addBoard(fmt.Sprint("node-", i), version)
	}
	spec.Template.Gate.Skip, spec.Template.Drain.Skip, spec.Template.Soak = true, true, &metav1.Duration{}
	s.follow("default", spec)
	return s
}

func (s *site) follow(name string, spec v1alpha1.OSUpgradePolicySpec) {
	if s.APIServer = "v1.99.0"; spec.Version != "" {
		spec.Catalog.URL = "https://os.example/catalog.yaml"
	}
	s.store(&v1alpha1.OSUpgradePolicy{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(s.id()), Generation: 1, CreationTimestamp: metav1.NewTime(s.Now)}, Spec: spec})
}

func (s *site) policy() *v1alpha1.OSUpgradePolicy { return s.Policies["default"] }

// settle runs the controller and the agents until none of them has anything to do.
func (s *follower) settle() {
	s.t.Helper()
	for i := 0; !s.step(0); i++ {
		s.require(i < 500, "the site does not settle")
		Equal(s.t, "the violation", s.violation, "")
	}
}

// wait advances the clock by d in increments of step, and calls settle after each increment.
func (s *follower) wait(d, step time.Duration) {
	s.t.Helper()
	for ; d > 0; d -= step {
		s.Now = s.Now.Add(step)
		s.settle()
	}
}

func following(t *testing.T, delay time.Duration, versions ...string) *follower {
	return newFollower(t, 1, v1alpha1.OSUpgradePolicySpec{Version: catalog.Stable, Delay: &metav1.Duration{Duration: delay}}, versions...)
}

// publish replaces the catalog that is served, and advances the clock far enough for the policy to read the new catalog.
func (s *follower) publish(serial int, stable string, versions ...string) {
	c := published(s.t, serial, stable, versions...)
	s.serve = func() (*catalog.Parsed, error) { return c, nil }
	s.wait(2*time.Hour, time.Hour)
}

// is asserts the state of the site. The argument `want` holds the nodes' versions, and the type and reason of the policy's True condition,
// as in "[v1.34.2 v1.34.2] Ready/UpToDate". The policy's status.message must contain each string in `message`.
func (s *follower) is(want string, message ...string) {
	s.t.Helper()
	got := fmt.Sprint(s.versions())
	for _, c := range s.policy().Status.Conditions {
		if c.Status == metav1.ConditionTrue {
			got += " " + c.Type + "/" + c.Reason
		}
	}
	Equal(s.t, "the site, whose policy says "+s.policy().Status.Message, got, want)
	Contains(s.t, s.policy().Status.Message, message...)
}

func (s *follower) editPolicy(change func(*v1alpha1.OSUpgradePolicySpec)) {
	s.editSpec(change)
	s.settle()
}
