// Package programhook installs and removes boards/program on a node. It runs there, in a temporary pod.
package programhook

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// These are the verbs that the pod on the node accepts.
const (
	VerbInstall = "install"
	VerbRemove  = "remove"
)

// Plan is what a verb does to a node. It travels in a pod's termination message.
type Plan struct {
	Program string `json:"program,omitempty"`
	// Paths are the paths that the verb writes or removes. The list is empty if the node needs no change.
	Paths []string `json:"paths,omitempty"`
	// Problem says why the verb has failed.
	Problem string `json:"problem,omitempty"`
}

// Machine is a node.
type Machine struct {
	// Root is the path of the node's file system.
	Root string
	// Command runs a program on the node, and returns its output.
	Command func(program string, args ...string) (string, error)
	// Space describes the file system that a folder is on.
	Space func(dir string) (Space, error)
}

// Space describes a file system's free space, and whether it is writable.
type Space struct {
	FreeBytes int64
	ReadOnly  bool
}

// boards/program/boot-hook has these names too.
const (
	programLink = "/etc/monok8s/program"
	slotsName   = ".monok8s-slots"
	onTrial     = "/run/monok8s-trial"
	// marker is a line in this project's hook, which distinguishes it from any other hook.
	marker = "This is the monok8s program hook"
)

// step is one atomic change to a node: after a power cut, it is either done or not done.
type step struct {
	path string
	do   func() error
}

// Do carries out a verb or, in a dry run, only plans it. If program is "", Do finds the program itself. All checks run before the
// first change.
func (m Machine) Do(verb, program string, dryRun bool) (plan Plan) {
	var steps []step
	err := m.checkNoOtherHook()
	if err == nil {
		err = m.checkNoTrial()
	}
	if err == nil && verb == VerbRemove {
		plan.Program, steps = m.hookedProgram(), m.removal()
	} else if err == nil {
		plan.Program, steps, err = m.installation(program)
	}
	for _, s := range steps {
		plan.Paths = append(plan.Paths, s.path)
		if !dryRun && err == nil {
			err = s.do()
		}
	}
	if err != nil {
		return Plan{Problem: err.Error()}
	}
	return plan
}

func (m Machine) checkNoOtherHook() error {
	if !m.has(component.BootHook) {
		return nil
	}
	if content, _ := os.ReadFile(m.resolve(component.BootHook)); !strings.Contains(string(content), marker) {
		return errors.New("it has another boot hook at " + component.BootHook + ", which is never replaced or removed")
	}
	return nil
}

func (m Machine) checkNoTrial() error {
	if program := m.hookedProgram(); m.has(onTrial) || (program != "" && m.has(slotsOf(program)+"/armed")) {
		return errors.New("a trial is armed or running on it: wait for the rollout, and see kubectl monok8s upgrade status")
	}
	return nil
}

// hookedProgram returns the program that an earlier install has chosen, or "".
func (m Machine) hookedProgram() string {
	program, _ := os.Readlink(m.resolveParent(programLink)) // there is no link before the first install
	return program
}

func slotsOf(program string) string { return filepath.Join(filepath.Dir(program), slotsName) }

// resolve converts a path on the node to a path under Root, and follows every link.
func (m Machine) resolve(path string) string {
	resolved, err := securejoin.SecureJoin(m.Root, path)
	if err != nil { // whatever opens the path fails with the same cause
		return filepath.Join(m.Root, path)
	}
	return resolved
}

// resolveParent is like resolve, but does not follow the last element of the path if that is a link.
func (m Machine) resolveParent(path string) string {
	return filepath.Join(m.resolve(filepath.Dir(path)), filepath.Base(path))
}

func (m Machine) has(path string) bool {
	_, err := os.Lstat(m.resolveParent(path))
	return !errors.Is(err, fs.ErrNotExist)
}

func (m Machine) sameFile(a, b string) bool {
	first, _ := os.Stat(m.resolve(a)) // SameFile is false if either file is missing
	second, _ := os.Stat(m.resolve(b))
	return os.SameFile(first, second)
}
