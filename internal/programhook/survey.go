package programhook

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A data folder can be moved by a flag, a variable, a configuration file, a link or a mount. So nothing here reads a configuration: the
// running processes show where everything is.

// unpackedK3s matches the program that k3s unpacks and then runs.
var unpackedK3s = regexp.MustCompile(`^(/.*/data/[0-9a-f]{64})/bin/k3s[^/]*$`)

// adminKubeconfigs are relative to the working directory of a k3s server, and to that of the programs that a k0s controller starts.
var adminKubeconfigs = []string{"cred/admin.kubeconfig", "pki/admin.conf"}

// Survey is what Maintain has found out about the hook's program.
type Survey struct {
	// Program is "" if the node does not have this hook.
	Program   v1alpha1.Program
	Datastore v1alpha1.Datastore
	// WorkerService names the systemd service of a k3s or k0s that is no server.
	WorkerService string
}

// Maintain brings the hook's files up to date, and leaves the hook links to what it must look after in a trial. It changes nothing on a node
// with another hook, and fails during a trial.
func (m Machine) Maintain() (survey Survey, err error) {
	program := m.hookedProgram()
	if program == "" || !m.hasOurHook() {
		return survey, nil
	}
	survey.Program = kindOf(program)
	if err := m.checkNoTrial(); err != nil {
		return survey, err
	}
	if err := carryOut(m.hookFiles()); err != nil {
		return survey, fmt.Errorf("the boot hook is from an earlier build, and cannot be replaced: %w", err)
	}
	if !survey.Program.IsDistribution() {
		return survey, nil
	}
	services, err := m.services()
	if err != nil {
		return survey, err
	}
	for _, s := range services {
		if processes := m.processesOf(s); len(processes) > 0 && cmp.Or(s.program, program) == program {
			return survey, m.surveyService(&survey, s, processes)
		}
	}
	return survey, nil
}

func (m Machine) surveyService(survey *Survey, s service, processes []process) error {
	slots := slotsOf(m.hookedProgram())
	if err := m.linkUnpacked(processes); err != nil {
		return err
	}
	kubeconfig := m.findKubeconfig(processes)
	if kubeconfig == "" {
		survey.WorkerService = s.name
	} else if kubeconfig != m.readLink(slots+"/kubeconfig") && !m.serves(kubeconfig) {
		// The hook acts when this test fails. So it must not rely on a test that has never been seen to pass.
		kubeconfig = ""
	}
	var err error
	if kubeconfig != "" {
		survey.Datastore, err = m.findDatastore(processes)
	}
	return errors.Join(err, m.setLink(slots+"/kubeconfig", kubeconfig), m.setLink(slots+"/datastore", survey.Datastore.Path))
}

func (m Machine) serves(kubeconfig string) bool {
	_, err := m.Command(component.BootHook, "serves", kubeconfig)
	return err == nil
}

func (m Machine) linkUnpacked(processes []process) error {
	program := m.hookedProgram()
	running, idle := slotsOf(program)+"/a", slotsOf(program)+"/b"
	if m.sameFile(program, idle) {
		running, idle = idle, running
	}
	for _, p := range processes {
		folder := submatch(unpackedK3s, p.link("exe"))
		if folder == "" || !m.sameFile(program, running) {
			continue
		}
		// The data folder may have been moved since the idle slot ran.
		other := m.readLink(idle + ".unpacked")
		if other != "" {
			other = filepath.Join(filepath.Dir(folder), filepath.Base(other))
		}
		return errors.Join(m.setLink(running+".unpacked", folder), m.setLink(idle+".unpacked", other))
	}
	return nil
}

func (m Machine) findKubeconfig(processes []process) string {
	for _, p := range processes {
		for _, name := range adminKubeconfigs {
			if path := filepath.Join(p.link("cwd"), name); filepath.IsAbs(path) && m.has(path) {
				return path
			}
		}
	}
	return ""
}

// findDatastore returns the zero Datastore unless the processes have exactly one datastore open, and all of it is in one place.
func (m Machine) findDatastore(processes []process) (datastore v1alpha1.Datastore, err error) {
	var paths []string
	for _, p := range processes {
		open := p.openFiles()
		for _, file := range open {
			folder, isEtcd := strings.CutSuffix(file, "/snap/db")
			hasItsLog := slices.ContainsFunc(open, func(other string) bool { return strings.HasPrefix(other, folder+"/wal/") })
			switch {
			case isEtcd && filepath.Base(folder) == "member" && hasItsLog:
				paths, datastore.Shared = append(paths, folder), datastore.Shared || p.talksToEtcdPeer()
			case slices.Contains(open, file+"-wal"): // kine runs SQLite with a write-ahead log
				paths = append(paths, file)
			}
		}
	}
	slices.Sort(paths)
	if paths = slices.Compact(paths); len(paths) != 1 || !m.has(paths[0]) {
		return v1alpha1.Datastore{}, nil
	}
	datastore.Path = paths[0]
	datastore.NoRoom, err = m.whyNoRoomToCopy(datastore.Path)
	return datastore, err
}

// whyNoRoomToCopy asks for twice the datastore's size, because the new version must still be able to write after the copy is made.
func (m Machine) whyNoRoomToCopy(datastore string) (string, error) {
	const roundTo = 16 << 20 // so that the message does not change with every write to the datastore
	var size int64
	for _, part := range []string{datastore, datastore + "-wal"} {
		// Files come and go while the server runs.
		_ = filepath.WalkDir(m.resolve(part), func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Lstat(path); err == nil {
				size += info.Size()
			}
			return nil
		})
	}
	needed := (2*size/roundTo + 1) * roundTo
	space, err := m.Space(m.resolve(filepath.Dir(datastore)))
	if err != nil || space.FreeBytes >= needed {
		return "", err
	}
	return fmt.Sprintf("a copy of the datastore needs %s of free space in %s", text.Bytes(needed), filepath.Dir(datastore)), nil
}

// setLink removes the link if target is "".
func (m Machine) setLink(link, target string) error {
	if target == "" {
		return os.RemoveAll(m.resolveParent(link))
	}
	return carryOut(m.symlinkStep(link, target))
}

func carryOut(steps []step) error {
	for _, s := range steps {
		if err := s.do(); err != nil {
			return err
		}
	}
	return nil
}
