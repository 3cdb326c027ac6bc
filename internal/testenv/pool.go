package testenv

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// pool holds idle control planes for reuse, because starting a control plane takes longer than most tests do.
var pool struct {
	sync.Mutex

	idle []*ControlPlane
}

// Main runs a package's tests, and then stops the control planes that Borrow started.
func Main(m *testing.M) {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	m.Run()
	_ = kube.Each(pool.idle, func(_ int, c *ControlPlane) error { return c.Stop() })
}

// Borrow returns an empty control plane that no other test uses until this test ends.
func Borrow(t testing.TB) *ControlPlane {
	t.Helper()
	var c *ControlPlane
	pool.Lock()
	if n := len(pool.idle); n > 0 {
		c, pool.idle = pool.idle[n-1], pool.idle[:n-1]
	}
	pool.Unlock()
	if c == nil {
		c = Must(Start())(t)
	}
	t.Cleanup(func() {
		if err := c.Empty(context.Background()); err != nil {
			t.Errorf("emptying the cluster: %v", errors.Join(err, c.Stop()))
			return
		}
		pool.Lock()
		defer pool.Unlock()
		pool.idle = append(pool.idle, c)
	})
	return c
}
