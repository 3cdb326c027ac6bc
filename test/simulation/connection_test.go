package simulation

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/control"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// connection implements control.Cluster, as the reconciler does for a real API server.
type connection struct{ *cluster }

func (c connection) Now() time.Time        { return c.wallClock() }
func (c connection) Uptime() time.Duration { return c.cluster.Now.Sub(firstDay) }

func (c connection) World() rollout.World {
	w := c.cache
	w.Now, w.Answers = c.Now(), rollout.Answers{}
	return w
}

// Sync leaves the OSNodes as they are, as the real one does.
func (c connection) Sync(context.Context) error {
	c.cache.Upgrades, c.cache.Progress, c.cache.Nodes, c.cache.Policies = c.Upgrades, c.Progress, c.Nodes, c.Policies
	return nil
}

func (connection) AskVersion(context.Context) error                     { return nil }
func (connection) RecentTestPods() map[string]rollout.TestPodState      { return nil }
func (connection) CheckCronJob(context.Context, string) (string, error) { return "", nil }

func (c connection) LookUp(_ context.Context, lookups rollout.Lookups, into *rollout.Answers) error {
	for _, node := range lookups.NeedsPods {
		if into.Workloads[node] = (rollout.Workload{}); !lookups.Drain.Skip {
			into.Workloads[node] = c.nodes.podsToDrain(node)
		}
	}
	for _, query := range lookups.NeedsLists {
		into.Lists[query] = c.nodes.list(query)
	}
	for _, job := range lookups.NeedsJobs {
		into.Jobs[job.Name] = c.Jobs[job.Name]
	}
	for _, owner := range lookups.NeedsOwners {
		into.Wanted[owner] = c.nodes.wanted(owner)
	}
	for _, node := range lookups.NeedsLeases {
		into.Leases[node] = c.nodes.lease(node)
	}
	for _, pod := range lookups.NeedsWarnings {
		into.Warnings[pod] = ""
	}
	if lookups.NeedsTestPods {
		into.TestPods = c.TestPods
	}
	return nil
}

// inlineCatalogs maps the text of a catalog to its *catalog.Parsed, because parsing would take much of a simulation's time.
var inlineCatalogs sync.Map

func (c connection) Catalog(source v1alpha1.CatalogSource, _ string) control.CatalogReader {
	return func(context.Context) (read control.Reading, _ error) {
		read.Name = "the catalog"
		if source.URL != "" {
			if read.Catalog, read.Problem = c.serve(); read.Catalog == nil && read.Problem == nil {
				read.Problem, read.Unreachable = errors.New("the catalog: no route to host"), true
			}
		} else if parsed, known := inlineCatalogs.Load(source.Inline); known {
			read.Catalog = parsed.(*catalog.Parsed)
		} else if read.Catalog, read.Problem = catalog.Parse(source.Inline); read.Problem == nil {
			inlineCatalogs.Store(source.Inline, read.Catalog)
		}
		return read, nil
	}
}

func (c connection) CarryOut(_ context.Context, name string, plan rollout.Plan) error {
	// A fresh read may lead to new lookups, which the next reconcile makes. Without one, the rounds of lookups must be enough.
	isFresh := len(c.past) == 0
	c.require(!isFresh || !plan.NeedsLookups(), "the controller still has questions after its last round of lookups: %+v", plan.Lookups)
	c.rand.Shuffle(len(plan.Writes), func(i, j int) { plan.Writes[i], plan.Writes[j] = plan.Writes[j], plan.Writes[i] })
	for _, w := range plan.Writes {
		if c.crashes() {
			c.restartController()
			return nil
		}
		c.write(name, w)
	}
	for _, pod := range plan.Evictions {
		c.nodes.evict(pod)
	}
	if plan.CleanUp {
		clear(c.TestPods)
	}
	for _, pod := range plan.NewTestPods {
		if !c.TestPods[pod.Name].Exists {
			c.TestPods[pod.Name] = c.nodes.startTestPod(pod)
		}
	}
	for _, name := range plan.OldTestPods {
		delete(c.TestPods, name)
	}
	for _, job := range plan.NewJobs {
		c.nodes.startJob(name, job)
	}
	return nil
}

func (c connection) CarryOutPolicy(_ context.Context, plan policy.Plan) error {
	if plan.Write.New != nil {
		c.write("", plan.Write)
	}
	if u := plan.Delete; u != nil {
		c.writes++
		delete(c.Upgrades, u.Name)
		maps.DeleteFunc(c.Progress, func(_ string, p progress) bool { return p.Labels[v1alpha1.UpgradeUIDLabel] == string(u.UID) })
	}
	return nil
}
