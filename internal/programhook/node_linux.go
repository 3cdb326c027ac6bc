package programhook

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/monok8s/kubectl-monok8s/internal/filecopy"
)

// Enter switches this process to the node's file system, and returns a Machine for the node. The process must run in a privileged pod that
// shares the node's PID namespace.
func Enter(ctx context.Context) (Machine, error) {
	if err := filecopy.EnterNode(); err != nil {
		return Machine{}, err
	}
	command := func(program string, args ...string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%w: %s", err, output)
		}
		return string(output), nil
	}
	return Machine{Root: "/", Command: command, Space: SpaceOf}, os.Setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}

// SpaceOf implements Machine.Space.
func SpaceOf(dir string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Space{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return Space{FreeBytes: int64(stat.Bavail) * int64(stat.Bsize), ReadOnly: stat.Flags&unix.ST_RDONLY != 0}, nil //nolint:unconvert // the type of Bsize differs between architectures
}
