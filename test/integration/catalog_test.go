package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestCatalogAddsThatRunAtOnceKeepEveryEntry(t *testing.T) {
	dir, plugin := t.TempDir(), Plugin(t, version)
	var runs []*Process
	for i := range byte(8) {
		name := fmt.Sprint("v1.35.", i)
		runs = append(runs, Shell{T: t}.Start(plugin, "catalog", "add", dir+"/catalog.yaml", File(t, string(Noise(i, 8))), "--version", name, "--url=https://os.example/"+name, "--output", dir+"/"+name))
	}
	for _, run := range runs {
		run.Want(0)
	}
	Equal(t, "entries", strings.Count(string(Must(os.ReadFile(dir+"/catalog.yaml"))(t)), "- version"), len(runs))
}

func TestAHangUpInCatalogAddLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	run := Shell{T: t}.Start("env", "--default-signal=HUP", Plugin(t, version), "catalog", "add", dir+"/catalog.yaml", "/dev/zero", "--version=v1.35.3", "--url=https://os.example/os", "--output", dir+"/os")
	files := func() string { return fmt.Sprint(Must(os.ReadDir(dir))(t)) }
	Eventually(t, func() error { return Holds(files(), ".monok8s-") })
	Check(t, run.Process.Signal(syscall.SIGHUP))
	run.Want(2, "interrupted")
	Equal(t, "the files", files(), "[]")
}
