//go:build !unit

package kube_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func TestARefreshSeesEveryPageWithNoWatch(t *testing.T) {
	const nodes = 260
	c, ctx := Must(Start())(t), t.Context()
	t.Cleanup(func() { Check(t, c.Stop()) })
	name := func(i int) string { return fmt.Sprintf("node-%03d", i) }
	Check(t, kube.Each(make([]struct{}, nodes), func(i int, _ struct{}) error { return c.Create(ctx, Node(name(i))) }))
	cache := kube.NewCache(c.Client, kube.CacheOptions[*corev1.Node]{Kind: "Node"})
	Check(t, cache.Load(ctx))

	deleted, last := cache.Snapshot()[name(0)], Node(name(nodes-1))
	Check(t, c.Delete(ctx, Node(deleted.Name)))
	Check(t, Edit(ctx, c, last, func() { last.Spec.Unschedulable = true }))
	Check(t, cache.Refresh(ctx))
	cache.Observe(deleted) // a stale response must not re-add the deleted node

	seen := cache.Snapshot()
	Equal(t, "nodes", len(seen), nodes-1)
	Equal(t, "the deleted node", seen[deleted.Name], nil)
	Equal(t, "spec.unschedulable of the cordoned node on the last page", seen[last.Name].Spec.Unschedulable, true)
}
