//go:build !unit

package kube_test

import (
	"fmt"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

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

func TestACacheListsAgainOnANewConnection(t *testing.T) {
	c := Borrow(t)
	config := rest.CopyConfig(c.Config)
	link := NewLink(t, Must(url.Parse(config.Host))(t).Host, 0, 0)
	config.Host = "https://" + link.Address
	cache := kube.NewCache(Must(kube.New(config))(t), kube.CacheOptions[*corev1.Node]{Kind: "Node"})
	Background(t, cache.Run)
	Eventually(t, cache.Err)
	// A watch that has had an event is resumed after a break, however short it was.
	Check(t, c.Create(t.Context(), Node("a")))
	Eventually(t, func() error { return Holds(fmt.Sprint("nodes: ", len(cache.Snapshot())), "nodes: 1") })
	first := cache.ListedAt()
	link.Cut()
	Eventually(t, func() error { return Holds(fmt.Sprint("listed again: ", cache.ListedAt().After(first)), "true") })
}
