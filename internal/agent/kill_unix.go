//go:build unix

package agent

import (
	"os/exec"
	"syscall"
)

// killWholeGroup makes a timeout kill the hook's child processes too, so that none of them can arm a slot later.
func killWholeGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
