package policy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/catalog"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// site is a simulated cluster in memory. It runs the real decision code of policies and rollouts, and its nodes reboot instantly.
type site struct {
	World

	t      *testing.T
	random *rand.Rand
	// serve returns the catalog that a fetch would get now, or nil if the catalog's server is unreachable.
	serve func() *catalog.Parsed
	// isBad reports whether an image fails to boot. onBoot is called for each attempt to boot an image.
	isBad  func(version string) bool
	onBoot func(node, from, to string)
	serial int
}

func newSite(t *testing.T, seed uint64, spec v1alpha1.OSUpgradePolicySpec, versions ...string) *site {
	s := &site{t: t, random: rand.New(rand.NewPCG(seed, 1)), isBad: func(string) bool { return false }, onBoot: func(string, string, string) {}}
	s.World = World{World: rollout.World{
		Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), APIServer: "v1.99.0", Build: "test",
		Upgrades: map[string]*v1alpha1.OSUpgrade{}, Progress: map[string]*v1alpha1.OSUpgradeProgress{}, Nodes: map[string]*corev1.Node{}, OSNodes: map[string]*v1alpha1.OSNode{},
	}}
	spec.Template.Gate.Skip, spec.Template.Drain.Skip, spec.Template.Soak = true, true, &metav1.Duration{}
	s.Policies = map[string]*v1alpha1.OSUpgradePolicy{"default": {ObjectMeta: metav1.ObjectMeta{Name: "default", Generation: 1, CreationTimestamp: metav1.NewTime(s.Now)}, Spec: spec}}
	for i, version := range versions {
		s.boot(fmt.Sprint("node-", i), version, "")
	}
	return s
}

func (s *site) policy() *v1alpha1.OSUpgradePolicy { return s.Policies["default"] }

func (s *site) boot(name, version, previous string) {
	s.serial++
	node := Node(name)
	node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: fmt.Sprint(s.serial), KubeletVersion: version}
	if old := s.Nodes[name]; old != nil {
		node.ObjectMeta, node.Spec = old.ObjectMeta, old.Spec
	}
	s.Nodes[name] = node
	s.OSNodes[name] = &v1alpha1.OSNode{Status: v1alpha1.OSNodeStatus{
		BootID: node.Status.NodeInfo.BootID, Version: version, AgentVersion: "test", IdleSlot: &v1alpha1.IdleSlot{Version: previous, Previous: previous != ""},
	}}
}

func (s *site) versions() (versions []string) {
	for _, name := range slices.Sorted(maps.Keys(s.OSNodes)) {
		versions = append(versions, s.OSNodes[name].Status.Version)
	}
	return versions
}

func (s *site) create(u *v1alpha1.OSUpgrade) {
	s.serial++
	u.UID, u.Generation, u.CreationTimestamp = types.UID(fmt.Sprint(s.serial)), 1, metav1.NewTime(s.Now)
	s.Upgrades[u.Name] = u
}

// settle runs the controller and the agents until none of them has anything to do.
func (s *site) settle() {
	for range 500 {
		if !s.stepPolicy() && !s.stepRollouts() && !s.stepAgents() {
			return
		}
	}
	s.t.Fatalf("the site does not settle: %s", s.policy().Status.Message)
}

func (s *site) stepPolicy() (acted bool) {
	switch plan := Decide(s.World, "default"); {
	case plan.NeedsCheck:
		s.Check = &CatalogCheck{At: s.Now, Generation: s.policy().Generation, Jitter: s.random.Float64(), Catalog: s.serve()}
		if s.Check.Catalog == nil {
			s.Check.Problem, s.Check.Unreachable, s.Check.Failures = fmt.Errorf("the catalog: no route to host"), true, 12
		}
	case plan.Status != nil:
		s.Policies["default"] = plan.Status
	case plan.Create != nil:
		s.create(plan.Create)
	case plan.Abort != nil:
		s.Upgrades[plan.Abort.Name] = plan.Abort
	case plan.Delete != nil:
		delete(s.Upgrades, plan.Delete.Name)
		maps.DeleteFunc(s.Progress, func(_ string, p *v1alpha1.OSUpgradeProgress) bool {
			return p.Labels[v1alpha1.UpgradeLabel] == plan.Delete.Name
		})
	default:
		return false
	}
	return true
}

func (s *site) stepRollouts() (acted bool) {
	for _, name := range s.Due() {
		w := s.World.World
		w.Workloads, w.TestPods, w.Resolution = map[string]rollout.Workload{}, map[string]rollout.TestPodState{}, &rollout.Resolution{}
		for node := range s.Nodes {
			w.Workloads[node] = rollout.Workload{}
		}
		plan := rollout.Decide(w, name)
		if u := s.Upgrades[name]; u != nil && u.Spec.Version != "" && (u.Status.StartedAt == nil || s.lacksProgress(u)) {
			w.Resolution.Release = Must(catalog.Resolve(u.Spec.Catalog.Inline, u.Spec.Version))(s.t)
			plan = rollout.Decide(w, name)
		}
		for _, write := range plan.Writes {
			switch o := write.New.(type) {
			case *v1alpha1.OSUpgrade:
				s.Upgrades[o.Name] = o
			case *v1alpha1.OSUpgradeProgress:
				s.Progress[o.Name] = o
			case *corev1.Node:
				s.Nodes[o.Name] = o
			}
			acted = true
		}
	}
	return acted
}

func (s *site) lacksProgress(u *v1alpha1.OSUpgrade) bool {
	return slices.ContainsFunc(u.Status.Nodes, func(node string) bool { return s.Progress[rollout.ProgressName(u, node)] == nil })
}

func (s *site) stepAgents() (acted bool) {
	for _, p := range s.Progress {
		if p.Spec.Step == "" || p.Finished() {
			continue
		}
		node, state := p.Spec.NodeName, v1alpha1.AgentStaged
		from, bootID := s.OSNodes[node].Status.Version, s.OSNodes[node].Status.BootID
		switch action, to := p.Request(); {
		case p.CurrentState() == v1alpha1.AgentTrial && p.Spec.Trial.Confirm:
			state = v1alpha1.AgentBooted
		case p.CurrentState() == "" || p.CurrentState() == v1alpha1.AgentStaged && p.Status.Agent.BootID != bootID:
		case p.CurrentState() == v1alpha1.AgentTrial || p.Spec.Step != v1alpha1.StepReboot:
			continue
		case action == v1alpha1.ActionReboot || s.isBad(to):
			s.onBoot(node, from, to)
			s.boot(node, from, "")
			state = v1alpha1.AgentBooted
		default:
			s.onBoot(node, from, to)
			s.boot(node, to, from)
			state = v1alpha1.AgentTrial
		}
		now := s.OSNodes[node].Status
		p.Status.Agent, acted = &v1alpha1.AgentStatus{State: state, Attempt: p.Spec.Attempt, BootID: now.BootID, RunningVersion: now.Version}, true
	}
	return acted
}

// wait advances the clock by d in increments of step, and calls settle after each increment.
func (s *site) wait(d, step time.Duration) {
	for ; d > 0; d -= step {
		s.Now = s.Now.Add(step)
		s.settle()
	}
}

// published returns a catalog that lists the given versions, and whose stable channel points to the version `stable`. A "!" at the end of a
// version marks that version as withdrawn.
func published(t *testing.T, serial int, stable string, versions ...string) *catalog.Parsed {
	content := fmt.Sprintf("serial: %d\nstable: %s\nimages:\n", serial, stable)
	for _, version := range versions {
		version, withdrawn := strings.CutSuffix(version, "!")
		content += fmt.Sprintf("- {version: %s, url: 'https://os.example/%[1]s', checksum: '%s', withdrawn: %t}\n", version, Checksum([]byte(version)), withdrawn)
	}
	return Must(catalog.Parse(content))(t)
}
