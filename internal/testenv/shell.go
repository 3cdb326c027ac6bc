package testenv

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Shell runs programs as a user would. The programs inherit the environment of the test process, with Env added.
type Shell struct {
	T     testing.TB
	Env   []string
	Stdin io.Reader
}

// With returns a copy of the shell with additional environment variables, each given as NAME=VALUE.
func (s Shell) With(env ...string) Shell {
	s.Env = slices.Concat(s.Env, env)
	return s
}

// Feed returns a copy of the shell with the given text as its stdin. The text can be read only once, so call Feed for each program.
func (s Shell) Feed(stdin string) Shell {
	s.Stdin = strings.NewReader(stdin)
	return s
}

// Process is a program that has been started.
type Process struct {
	*exec.Cmd

	Out, Err Buffer

	t    testing.TB
	wait func() error
	kill func()
}

// Start starts a program, which is killed when the test ends. Start sets no time limit, so a server or a watch keeps running however slow
// the test is. A time limit begins only when the test waits for the program to exit (see Process.Code).
func (s Shell) Start(program string, args ...string) *Process {
	s.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{Cmd: exec.CommandContext(ctx, program, args...), t: s.T, kill: cancel}
	p.Env, p.Stdin, p.Stdout, p.Stderr, p.WaitDelay = append(os.Environ(), s.Env...), s.Stdin, &p.Out, &p.Err, time.Second
	p.wait = sync.OnceValue(p.Wait)
	s.T.Cleanup(func() { cancel(); _ = p.wait() })
	Check(s.T, p.Start())
	return p
}

// Run starts a program, and waits for it to exit.
func (s Shell) Run(program string, args ...string) *Process {
	s.T.Helper()
	p := s.Start(program, args...)
	p.Code()
	return p
}

// Code waits for the program to end, and returns its exit code. The code is -1 if a signal ended the program. If the program is still
// running after Code has waited for 6 * WaitTimeout, Code kills the program and fails the test.
func (p *Process) Code() int {
	limit := 6 * WaitTimeout
	timeout := time.AfterFunc(limit, p.kill)
	// The error is ignored, because the exit code shows whether the program failed.
	_ = p.wait()
	if killed := !timeout.Stop(); killed {
		p.t.Errorf("%q was killed, because it did not exit within %s", p.Args, limit)
	}
	return p.ProcessState.ExitCode()
}

// Is waits for the program to end, and returns an error unless its exit code equals code and its output (stdout, then stderr) contains each
// of the parts. A part with a leading "!" must be absent instead.
func (p *Process) Is(code int, parts ...string) error {
	got := p.Code()
	output := p.Out.String() + p.Err.String()
	if got != code {
		return fmt.Errorf("%q: exit code %d, want %d:\n%s", p.Args[1:], got, code, output)
	}
	if err := Holds(output, parts...); err != nil {
		return fmt.Errorf("%q: %w", p.Args[1:], err)
	}
	return nil
}

// Want ends the test if p.Is returns an error, and otherwise returns stdout.
func (p *Process) Want(code int, parts ...string) string {
	p.t.Helper()
	Check(p.t, p.Is(code, parts...))
	return p.Out.String()
}

var builds sync.Map

// Plugin returns the path of a plugin binary that is stamped with the given version. Each version is built only once per test process.
func Plugin(t testing.TB, version string) string {
	t.Helper()
	build, _ := builds.LoadOrStore(version, sync.OnceValues(func() (string, error) {
		path := filepath.Join(Root(), "bin", "test", version, "kubectl-monok8s")
		cmd := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-tags=grpcnotrace", "-o", path,
			"-ldflags", "-s -w -X github.com/monok8s/kubectl-monok8s/internal/version.stamp="+version, "./cmd/kubectl-monok8s")
		cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the plugin: %w\n%s", err, out)
		}
		return path, nil
	}))
	return Must(build.(func() (string, error))())(t)
}
