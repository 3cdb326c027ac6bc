package programhook

import (
	"debug/elf"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// unitPatterns match the systemd services that run Kubernetes: kubelet, k3s, k3s-agent, any k3s-NAME, k0scontroller and k0sworker.
var unitPatterns = []string{"kubelet.service", "k3s*.service", "k0s*.service"}

var (
	execStart = regexp.MustCompile(`(?m)^ExecStart=\{ path=(.*?) ; `)
	inUse     = regexp.MustCompile(`(?m)^(ActiveState=(active|activating|reloading)|UnitFileState=enabled)$`)
	// plainPath matches absolute paths without spaces or other special characters. The boot hook looks for the program's path in the
	// kernel's list of mounts. The kernel escapes some special characters in that list, so the hook would not find a path that has them.
	plainPath = regexp.MustCompile(`^/[\w./+@-]+$`)
)

// findProgram returns the path of the program that runs Kubernetes, with any symbolic links resolved. The parameter `named` is the value of
// --program. If it is not empty, findProgram verifies that path instead of detecting the program.
func (m Machine) findProgram(named string) (string, error) {
	candidates, err := m.startedPrograms()
	if err != nil {
		return "", err
	}
	switch {
	case named != "":
		named = m.realPath(named)
		if !slices.Contains(candidates, named) && !m.isRunning(named) {
			return "", fmt.Errorf("no service or process on the node runs %s, so upgrading that file would have no effect", named)
		}
		candidates = []string{named}
	case len(candidates) == 0:
		return "", errors.New("no kubelet, k3s or k0s service is running or enabled on the node: name the program with --program")
	case len(candidates) > 1:
		return "", fmt.Errorf("the node has several Kubernetes services, which start %s: choose one of these programs with --program", strings.Join(candidates, " and "))
	}

	program := candidates[0]
	if !plainPath.MatchString(program) {
		return "", fmt.Errorf("the path %q has a space or another character that this hook cannot handle", program)
	}
	file, err := elf.Open(m.resolve(program))
	if err != nil {
		return "", fmt.Errorf("%s is not a compiled program (%w): if the file is a wrapper script, name the real program with --program", program, err)
	}
	return program, file.Close()
}

// startedPrograms returns the programs of the Kubernetes services that are running now, or are enabled for the next boot.
func (m Machine) startedPrograms() (programs []string, err error) {
	shown, err := m.Command("systemctl", append([]string{"show", "--all", "--property=ActiveState,UnitFileState,ExecStart"}, unitPatterns...)...)
	if err != nil {
		return nil, fmt.Errorf("cannot list the systemd services: %w", err)
	}
	for unit := range strings.SplitSeq(shown, "\n\n") {
		if started := execStart.FindStringSubmatch(unit); started != nil && inUse.MatchString(unit) {
			programs = append(programs, m.realPath(started[1]))
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), nil
}

// realPath resolves every link in a path on the node. Unlike Machine.resolve, it returns the path as the node sees it, without the Root
// prefix.
func (m Machine) realPath(path string) string {
	return filepath.Join("/", strings.TrimPrefix(m.resolve(path), m.Root))
}

// isRunning reports whether any process on the node is running the given program file.
func (m Machine) isRunning(program string) bool {
	executables, _ := filepath.Glob(filepath.Join(m.Root, "proc/[0-9]*/exe"))
	return slices.ContainsFunc(executables, func(link string) bool { return m.sameFile(program, strings.TrimPrefix(link, m.Root)) })
}
