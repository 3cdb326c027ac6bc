package image

import (
	"fmt"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestAnotherArchiveIsSuggestedOnlyForALinuxNode(t *testing.T) {
	for operatingSystem, want := range map[string][]string{
		"linux":   {"there is no image for linux/riscv64", "--archive"},
		"windows": {`operating system is "windows"`, "!--archive"},
	} {
		node := Node("a")
		node.Status.NodeInfo.OperatingSystem, node.Status.NodeInfo.Architecture = operatingSystem, "riscv64"
		Contains(t, fmt.Sprint(newTarget(node, nil, "").Problem), want...)
	}
}
