package programhook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// process is the folder in /proc of a process on the node. A process may end at any time, so whatever cannot be read is left out.
type process string

// processesOf returns a service's main process and its descendants, other than those in containers.
func (m Machine) processesOf(s service) []process {
	children := map[string][]string{}
	stats, _ := filepath.Glob(filepath.Join(m.Root, "proc/[0-9]*/stat"))
	for _, file := range stats {
		// The state and the parent's ID follow the command's name, which is in parentheses and may hold anything.
		stat, _ := os.ReadFile(file)
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 {
			children[fields[1]] = append(children[fields[1]], filepath.Base(filepath.Dir(file)))
		}
	}
	var found []process
	for queue := []string{s.mainPID}; len(queue) > 0; queue = queue[1:] {
		if p := process(filepath.Join(m.Root, "proc", queue[0])); m.isOnNode(p) {
			found, queue = append(found, p), append(queue, children[queue[0]]...)
		}
	}
	return found
}

// link returns the target of one of the process's links, such as "exe" or "fd/3".
func (p process) link(name string) string {
	target, _ := os.Readlink(filepath.Join(string(p), name))
	return target
}

// isOnNode reports whether a process has the node's root folder, and so is in no container.
func (m Machine) isOnNode(p process) bool {
	theirs, _ := os.Stat(filepath.Join(string(p), "root"))
	ours, _ := os.Stat(m.Root)
	return os.SameFile(theirs, ours)
}

// openFiles returns the paths of a process's open files. A socket appears as "socket:[INODE]".
func (p process) openFiles() (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(string(p), "fd"))
	for _, entry := range entries {
		paths = append(paths, p.link("fd/"+entry.Name()))
	}
	return paths
}

// talksToEtcdPeer reports whether a process has a connection to or from etcd's peer port with another machine.
func (p process) talksToEtcdPeer() bool {
	const peerPort = ":094C" // 2380
	const local, remote, state, inode, established = 1, 2, 3, 9, "01"
	open := p.openFiles()
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		content, _ := os.ReadFile(filepath.Join(string(p), table))
		for line := range strings.Lines(string(content)) {
			columns := strings.Fields(line)
			if len(columns) <= inode || columns[state] != established || !slices.Contains(open, "socket:["+columns[inode]+"]") {
				continue
			}
			from, _, _ := strings.Cut(columns[local], ":")
			to, _, _ := strings.Cut(columns[remote], ":")
			if from != to && (strings.HasSuffix(columns[local], peerPort) || strings.HasSuffix(columns[remote], peerPort)) {
				return true
			}
		}
	}
	return false
}
