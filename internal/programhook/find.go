package programhook

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// unitPatterns match the systemd services that run Kubernetes: kubelet, k3s, k3s-agent, any k3s-NAME, k0scontroller and k0sworker.
var unitPatterns = []string{"kubelet.service", "k3s*.service", "k0s*.service"}

var (
	execStart = regexp.MustCompile(`(?m)^ExecStart=\{ path=(.*?) ; argv\[\]=(.*?) ; `)
	unitName  = regexp.MustCompile(`(?m)^Id=(.+)$`)
	mainPID   = regexp.MustCompile(`(?m)^MainPID=([0-9]+)$`)
	// programName matches the names under which the makers publish the programs, such as k3s-arm64 and k0s-v1.35.3+k0s.0-amd64.
	programName = regexp.MustCompile(`^(k3s|k0s|kubelet)`)
	inUse       = regexp.MustCompile(`(?m)^(ActiveState=(active|activating|reloading)|UnitFileState=enabled)$`)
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
		if kindOf(named) == "" {
			return "", fmt.Errorf("the name of %s does not begin with k3s, k0s or kubelet, and the hook upgrades no other program", named)
		} else if !slices.Contains(candidates, named) && !m.isRunning(named) {
			return "", fmt.Errorf("no service or process on the node runs %s, so upgrading that file would have no effect", named)
		}
		candidates = []string{named}
	case len(candidates) == 0:
		return "", errors.New("no service that is running or enabled on the node starts a kubelet, k3s or k0s: name the program with --program")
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

// service is a systemd service that runs Kubernetes now, or is enabled for the next boot.
type service struct {
	name, mainPID string
	// program is "" if the service's command line does not show it.
	program string
}

func (m Machine) services() (services []service, err error) {
	shown, err := m.Command("systemctl", append([]string{"show", "--all", "--property=Id,MainPID,ActiveState,UnitFileState,ExecStart"}, unitPatterns...)...)
	if err != nil {
		return nil, fmt.Errorf("cannot list the systemd services: %w", err)
	}
	for unit := range strings.SplitSeq(shown, "\n\n") {
		if started := execStart.FindStringSubmatch(unit); started != nil && inUse.MatchString(unit) {
			services = append(services, service{name: submatch(unitName, unit), mainPID: submatch(mainPID, unit), program: m.programAmong(started[1] + " " + started[2])})
		}
	}
	return services, nil
}

func submatch(pattern *regexp.Regexp, s string) string {
	if match := pattern.FindStringSubmatch(s); match != nil {
		return match[1]
	}
	return ""
}

// programAmong returns the first k3s, k0s or kubelet on a command line, which may begin with a shell or with env.
func (m Machine) programAmong(commandLine string) string {
	for word := range strings.FieldsSeq(commandLine) {
		word = strings.Trim(word, `'"`)
		info, err := os.Stat(m.resolve(word))
		isProgram := err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0
		if isProgram && filepath.IsAbs(word) && kindOf(m.realPath(word)) != "" {
			return m.realPath(word)
		}
	}
	return ""
}

func kindOf(program string) v1alpha1.Program {
	return v1alpha1.Program(programName.FindString(filepath.Base(program)))
}

func (m Machine) startedPrograms() (programs []string, err error) {
	services, err := m.services()
	for _, s := range services {
		if s.program != "" {
			programs = append(programs, s.program)
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), err
}

// realPath resolves every link in a path on the node. Unlike Machine.resolve, it returns the path as the node sees it, without the Root
// prefix.
func (m Machine) realPath(path string) string {
	return filepath.Join("/", strings.TrimPrefix(m.resolve(path), m.Root))
}

// isRunning reports whether any process on the node is running the given program file. k3s never does: it runs a copy that it has unpacked.
func (m Machine) isRunning(program string) bool {
	file, _ := os.Stat(m.resolve(program)) // os.SameFile is false for a file that is missing
	executables, _ := filepath.Glob(filepath.Join(m.Root, "proc/[0-9]*/exe"))
	return file != nil && slices.ContainsFunc(executables, func(link string) bool {
		running, _ := os.Stat(link)
		target, _ := os.Readlink(link)
		return os.SameFile(file, running) || (kindOf(program) == v1alpha1.ProgramK3s && unpackedK3s.MatchString(target))
	})
}
