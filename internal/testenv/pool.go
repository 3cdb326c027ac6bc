package testenv

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// pool reuses control planes, since starting one costs more than most tests.
var pool struct {
	sync.Mutex

	dir           string
	started, idle []*ControlPlane
	// starting is read-locked while one starts.
	starting sync.RWMutex
}

// Main runs a package's tests, and stops what they started. It does so on
// Ctrl-C too, which never reaches a control plane: that has its own process groups.
func Main(m *testing.M) {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	var err error
	if pool.dir, err = os.MkdirTemp("", "monok8s-test-"); err != nil {
		panic(err)
	}
	finish := sync.OnceFunc(func() {
		pool.starting.Lock() // for good
		_ = kube.Each(pool.started, func(_ int, c *ControlPlane) error { return c.Stop() })
		_ = os.RemoveAll(pool.dir)
	})
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-interrupted
		finish()
		os.Exit(1)
	}()
	m.Run()
	finish()
}

// Borrow returns an empty control plane that is the test's alone.
func Borrow(t testing.TB) *ControlPlane {
	t.Helper()
	var c *ControlPlane
	pool.Lock()
	if n := len(pool.idle); n > 0 {
		c, pool.idle = pool.idle[n-1], pool.idle[:n-1]
	}
	pool.Unlock()
	if c == nil {
		c = Must(Start(pool.dir))(t)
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
