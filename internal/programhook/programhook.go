// Package programhook installs and removes the boot hook that upgrades a single program, such as the kubelet or k3s. The hook's source is
// in boards/program. The package runs on the node: in a temporary pod, and in the agent, which keeps the hook up to date.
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

// Plan describes what an installation or removal of the hook does to a node. The pod on the node returns the Plan to the CLI as its
// container's termination message.
type Plan struct {
	Program string `json:"program,omitempty"`
	// Paths are the paths that the verb writes or removes. The list is empty if the node needs no change.
	Paths []string `json:"paths,omitempty"`
	// Problem says why the verb has failed, and is empty on success.
	Problem string `json:"problem,omitempty"`
}

// Machine gives access to a node's files and programs.
type Machine struct {
	// Root is the directory in which this process sees the node's root file system. It is "/" except in tests.
	Root string
	// Command runs a program on the node, and returns its output.
	Command func(program string, args ...string) (string, error)
	// Space returns the free space and the read-only flag of the file system that holds dir.
	Space func(dir string) (Space, error)
}

// Space describes a file system's free space, and whether it is writable.
type Space struct {
	FreeBytes int64
	ReadOnly  bool
}

// These values must match the values in the script boards/program/boot-hook.
const (
	programLink = "/etc/monok8s/program"
	slotsName   = ".monok8s-slots"
	onTrial     = "/run/monok8s-trial"
	// marker is text that appears in this project's hook, and distinguishes that hook from any other boot hook.
	marker = "This is the monok8s program hook"
)

// step is one change to a node. If a power cut interrupts a step, the next run of the same verb plans the step again.
type step struct {
	path string
	do   func() error
}

// Do carries out VerbInstall or VerbRemove, and returns the Plan. In a dry run, Do changes nothing. All checks run before the first change.
// For VerbInstall, `program` is the path of the program that runs Kubernetes, or "" to detect that path. VerbRemove ignores `program`.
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
	if m.has(component.BootHook) && !m.hasOurHook() {
		return errors.New("the node has another boot hook at " + component.BootHook + ", which this command will not replace or remove")
	}
	return nil
}

func (m Machine) hasOurHook() bool {
	content, _ := os.ReadFile(m.resolve(component.BootHook)) // a hook that cannot be read is not ours
	return strings.Contains(string(content), marker)
}

func (m Machine) checkNoTrial() error {
	if program := m.hookedProgram(); m.has(onTrial) || m.note("restore") != "" || (program != "" && m.has(slotsOf(program)+"/armed")) {
		return errors.New("a trial boot is scheduled or running on the node: wait for the rollout to finish; see kubectl monok8s upgrade status")
	}
	return nil
}

// hookedProgram returns the path of the program that the hook was installed for, or "" if the hook is not installed.
func (m Machine) hookedProgram() string { return m.readLink(programLink) }

// readLink returns the target of a symbolic link, or "" if there is no such link.
func (m Machine) readLink(link string) string {
	target, _ := os.Readlink(m.resolveParent(link))
	return target
}

func slotsOf(program string) string { return filepath.Join(filepath.Dir(program), slotsName) }

// resolve converts a path on the node to a path under Root, and follows every link.
func (m Machine) resolve(path string) string {
	resolved, err := securejoin.SecureJoin(m.Root, path)
	if err != nil {
		// The error need not be returned, because the caller gets the same error when it opens the unresolved path.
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
	// The errors are ignored, because os.SameFile returns false if either Stat has failed.
	first, _ := os.Stat(m.resolve(a))
	second, _ := os.Stat(m.resolve(b))
	return os.SameFile(first, second)
}
