package programhook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/monok8s/kubectl-monok8s/boards"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	unitDir  = "/etc/systemd/system/"
	wantsDir = unitDir + "sysinit.target.wants/"
)

// supportFiles are the files that the hook needs. Each source is a path in boards/, and each target is a path on the node.
var supportFiles = []struct{ source, target string }{
	{"shared/deadline-lib.sh", "/etc/monok8s/deadline-lib.sh"},
	{"shared/monok8s-boot-deadline.service", unitDir + "monok8s-boot-deadline.service"},
	{"shared/monok8s-boot-deadline.timer", unitDir + "monok8s-boot-deadline.timer"},
	{"program/monok8s-program-trial.service", unitDir + "monok8s-program-trial.service"},
	{"program/monok8s-program-watch.service", unitDir + "monok8s-program-watch.service"},
	{"program/distribution-lib.sh", "/etc/monok8s/distribution-lib.sh"},
}

var enabledUnits = []string{"monok8s-boot-deadline.timer", "monok8s-program-trial.service", "monok8s-program-watch.service"}

// installation returns the program to upgrade (such as k3s), and the steps that are still needed to install the hook for it. No step changes
// the program.
func (m Machine) installation(named string) (program string, steps []step, err error) {
	if !m.has("/run/systemd/system") {
		return "", nil, errors.New("the node does not run systemd, which this hook needs")
	}
	if program, err = m.findProgram(named); err != nil {
		return "", nil, err
	}
	if hooked := m.hookedProgram(); hooked != "" && hooked != program {
		return "", nil, fmt.Errorf("the hook is already installed for %s, not for %s: run kubectl monok8s hook remove first", hooked, program)
	}
	if err := m.checkSpace(program); err != nil {
		return "", nil, err
	}

	steps = m.symlinkStep(programLink, program)
	if slots := slotsOf(program); !m.sameFile(program, slots+"/a") && !m.sameFile(program, slots+"/b") {
		steps = append(steps, step{slots, func() error { return m.adopt(program) }})
	}
	return program, append(steps, m.hookFiles()...), nil
}

// hookFiles returns the steps that bring the hook's files up to date. The hook itself is written last, because the node counts as upgradable
// once the hook exists.
func (m Machine) hookFiles() (steps []step) {
	for _, file := range supportFiles {
		steps = append(steps, m.fileStep(file.source, file.target, 0o644)...)
	}
	for _, unit := range enabledUnits {
		steps = append(steps, m.symlinkStep(wantsDir+unit, unitDir+unit)...)
	}
	return append(steps, m.fileStep("program/boot-hook", component.BootHook, 0o755)...)
}

// removal returns the steps that undo an installation, in reverse order. The symbolic link programLink is removed last, because its target
// is needed to find the directory that holds the slots (see slotsOf). If the removal is interrupted, the next run can then still find that
// directory.
func (m Machine) removal() (steps []step) {
	program := m.hookedProgram()
	if program == "" {
		return nil
	}
	paths := []string{component.BootHook}
	for _, unit := range enabledUnits {
		paths = append(paths, wantsDir+unit)
	}
	for _, file := range slices.Backward(supportFiles) {
		paths = append(paths, file.target)
	}
	for _, path := range append(paths, slotsOf(program), programLink) {
		if m.has(path) {
			steps = append(steps, step{path, func() error {
				return cmp.Or(os.RemoveAll(m.resolveParent(path)), syncPath(filepath.Dir(m.resolveParent(path))))
			}})
		}
	}
	return steps
}

// checkSpace fails unless the node has enough writable space both for the hook's files in /etc and for a later upgrade. An upgrade stores
// two copies of the new program: one in /var/lib, and one in the current program's directory. The two directories are usually on the same
// file system, so checkSpace requires room for both copies in each directory.
func (m Machine) checkSpace(program string) error {
	info, err := os.Stat(m.resolve(program))
	if err != nil {
		return err
	}
	for _, need := range []struct {
		dir   string
		bytes int64
	}{{filepath.Dir(program), 2 * info.Size()}, {"/var/lib", 2 * info.Size()}, {"/etc", 1 << 20}} {
		switch space, err := m.Space(m.resolve(need.dir)); {
		case err != nil:
			return err
		case space.ReadOnly:
			return fmt.Errorf("%s is on a read-only file system", need.dir)
		case space.FreeBytes < need.bytes:
			return fmt.Errorf("%s has %s free, but an upgrade needs %s", need.dir, text.Bytes(space.FreeBytes), text.Bytes(need.bytes))
		}
	}
	return nil
}

// adopt creates slot "a" as a hard link to the current program. A slot is a file, named "a" or "b", that holds one version of the program.
// adopt first removes any existing slots, which are out of date if, for example, a package manager has replaced the program.
func (m Machine) adopt(program string) error {
	slots := slotsOf(program)
	if err := os.RemoveAll(m.resolveParent(slots)); err != nil {
		return err
	}
	return m.replace(slots+"/a", func(temporary string) error { return os.Link(m.resolve(program), temporary) })
}

// fileStep returns the step that writes an embedded file to the node, or no step if the node's copy already has the same content and
// mode.
func (m Machine) fileStep(source, target string, mode fs.FileMode) []step {
	content, readErr := boards.Program.ReadFile(source)
	// The error is ignored, because the Stat below detects a missing file.
	old, _ := os.ReadFile(m.resolveParent(target))
	if info, err := os.Stat(m.resolveParent(target)); err == nil && info.Mode() == mode && bytes.Equal(old, content) {
		return nil
	}
	return []step{{target, func() error {
		return m.replace(target, func(temporary string) error {
			return cmp.Or(readErr, os.WriteFile(temporary, content, mode), os.Chmod(temporary, mode), syncPath(temporary))
		})
	}}}
}

// symlinkStep returns the step that creates a symbolic link, or no step if the link already points to target.
func (m Machine) symlinkStep(link, target string) []step {
	if m.readLink(link) == target {
		return nil
	}
	return []step{{link, func() error {
		return m.replace(link, func(temporary string) error { return os.Symlink(target, temporary) })
	}}}
}

// replace creates or replaces the file at path atomically. It calls create to make the new file at a temporary path, and then renames that
// file to path. The temporary name starts with a dot, so that systemd ignores the file.
func (m Machine) replace(path string, create func(temporary string) error) error {
	final := m.resolveParent(path)
	dir := filepath.Dir(final)
	temporary := filepath.Join(dir, ".monok8s-new")
	if err := cmp.Or(os.MkdirAll(dir, 0o755), os.RemoveAll(temporary)); err != nil {
		return err
	}
	if err := create(temporary); err != nil {
		return errors.Join(err, os.RemoveAll(temporary))
	}
	return cmp.Or(os.Rename(temporary, final), syncPath(dir), syncPath(filepath.Dir(dir)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
