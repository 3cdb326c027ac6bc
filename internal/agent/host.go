package agent

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// HostRoot is the path of the host's file system in a pod that shares the host's PID namespace.
const HostRoot = "/proc/1/root"

// host gives access to the node's files and its boot hook.
type host struct {
	root        string
	hookTimeout time.Duration
}

func (h host) path(path string) (string, error) { return securejoin.SecureJoin(h.root, path) }

func (h host) has(path string) bool {
	path, err := h.path(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

func (h host) bootID() (string, error) {
	id, err := os.ReadFile(filepath.Join(h.root, "proc/sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id)), err
}
