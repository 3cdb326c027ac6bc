package testenv

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Root returns the root folder of the repository, which it finds by going up from the test's working directory.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "krew.yaml")); err == nil {
			break
		}
	}
	return dir
})

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is like Check, for a call that also returns a value. For example: value := Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Equal ends the test if the two values differ. The parameter `what` names the value in the failure message.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Contains ends the test unless s contains each of the parts. A leading "!" negates a part: "!foo" means that s must not contain "foo".
func Contains(t testing.TB, s string, parts ...string) {
	t.Helper()
	Check(t, Holds(s, parts...))
}

// Holds is like Contains, but returns an error instead of ending the test. Use it inside Eventually.
func Holds(s string, parts ...string) error {
	for _, part := range parts {
		if unwanted, ok := strings.CutPrefix(part, "!"); ok && strings.Contains(s, unwanted) {
			return fmt.Errorf("found %q in:\n%s", unwanted, s)
		} else if !ok && !strings.Contains(s, part) {
			return fmt.Errorf("missing %q in:\n%s", part, s)
		}
	}
	return nil
}

// WaitTimeout is the default timeout for waiting on a condition. A long timeout does not slow down a passing test, because the wait ends as
// soon as the condition holds.
var WaitTimeout = 100 * time.Second

// Eventually calls check repeatedly until it returns nil. It ends the test if that takes longer than WaitTimeout.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, WaitTimeout, check)
}

// EventuallyWithin is like Eventually, but with the given timeout instead of WaitTimeout.
func EventuallyWithin(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	pause := 10 * time.Millisecond
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
		pause = min(2*pause, 200*time.Millisecond)
	}
}

// Throughout calls the function check every 100 ms for the duration d, and ends the test on the first error.
func Throughout(t testing.TB, d time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		Check(t, check())
	}
}

// File writes a temporary file that lasts as long as the test, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Listen listens on a free TCP port of host until the test ends.
func Listen(t testing.TB, host string) net.Listener {
	t.Helper()
	l := Must((&net.ListenConfig{}).Listen(context.Background(), "tcp", host+":0"))(t)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// Buffer collects output. It is safe to read while another goroutine writes to it.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Await waits until the output contains each of the parts. As in Contains, a part with a leading "!" must be absent.
func (b *Buffer) Await(t testing.TB, parts ...string) {
	t.Helper()
	Eventually(t, func() error { return Holds(b.String(), parts...) })
}

// Address waits until the output contains the line that a daemon logs when it starts the named listener, and returns the address in that
// line.
func (b *Buffer) Address(t testing.TB, listener string) string {
	t.Helper()
	mark := "listener=" + listener + " address="
	b.Await(t, mark)
	_, rest, _ := strings.Cut(b.String(), mark)
	return strings.Fields(rest)[0]
}

// Background runs f in a goroutine, and cancels f's context when stop is called or the test ends. The function stop waits for f to return,
// and returns f's error.
func Background(t testing.TB, f func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = stop() })
	return stop
}
