//go:build !unix

package agent

import "os/exec"

func killWholeGroup(*exec.Cmd) {}
