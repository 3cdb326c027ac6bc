//go:build unix

package agent

import (
	"os/exec"
	"syscall"
)

// killWholeGroup makes a timeout end a hook's children too, lest one of them arm a slot later.
func killWholeGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
