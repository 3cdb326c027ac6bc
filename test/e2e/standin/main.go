//go:build e2e

// Command standin is a small Kubernetes distribution for the tests. It does to a node what k3s does:
//   - It unpacks itself into DATA/data/HASH, and runs that copy. It points data/current and data/cni at a version only when it unpacks it.
//   - A server works in DATA/server, stamps its datastore, and exits if a newer version has stamped it, as etcd does.
//   - A server rewrites its add-ons at every start.
//
// Kubernetes itself is the scripts in /etc/stand-in, which hack/cluster writes. The JSON after the file's last zero byte describes the
// release, so that a test makes a release by appending to one build.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type release struct {
	Version string
	// Format is the datastore's format.
	Format int
	AddOns string
	// Dies makes a server exit once it has stamped its datastore.
	Dies bool
}

func main() {
	if filepath.Base(os.Args[0]) == "kubectl" {
		check(syscall.Exec("/etc/stand-in/kubectl", os.Args, os.Environ()))
	}
	self := must(os.ReadFile("/proc/self/exe"))
	var r release
	check(json.Unmarshal(self[bytes.LastIndexByte(self, 0)+1:], &r))
	if len(os.Args) != 4 {
		log.New(os.Stdout, "", 0).Println("k3s version", r.Version, "(stand-in)")
		return
	}
	role, data := os.Args[1], os.Args[3]
	if unpacked := unpack(self, data); must(os.Executable()) != unpacked {
		check(syscall.Exec(unpacked, os.Args, os.Environ()))
	}
	log.Println("the stand-in", r.Version, "starts")
	if role == "server" {
		openDatastore(r, data)
		go rewriteAddOns(r)
	}
	ended := make(chan error)
	for _, script := range must(filepath.Glob("/etc/stand-in/*.sh")) {
		go func() { ended <- fmt.Errorf("%s has ended: %w", script, command(script).Run()) }()
	}
	log.Fatal(<-ended)
}

func unpack(self []byte, data string) (program string) {
	folder := fmt.Sprintf("%s/data/%x", data, sha256.Sum256(self))
	if _, err := os.Stat(folder); err == nil {
		return folder + "/bin/k3s"
	}
	check(os.RemoveAll(folder + "-tmp"))
	check(os.MkdirAll(folder+"-tmp/bin", 0o755))
	check(os.WriteFile(folder+"-tmp/bin/k3s", self, 0o755))
	check(os.Symlink("k3s", folder+"-tmp/bin/kubectl"))
	check(os.Symlink("k3s", folder+"-tmp/bin/cni"))
	check(os.Rename(folder+"-tmp", folder))
	check(os.MkdirAll(data+"/data/cni", 0o755))
	for link, target := range map[string]string{"current": folder, "cni/bridge": folder + "/bin/cni"} {
		check(os.RemoveAll(data + "/data/" + link))
		check(os.Symlink(target, data+"/data/"+link))
	}
	return folder + "/bin/k3s"
}

func openDatastore(r release, data string) {
	const stamp = "db/etcd/member/format"
	check(os.MkdirAll(filepath.Join(data, "server", filepath.Dir(stamp)), 0o700))
	check(os.Chdir(data + "/server"))
	check(os.MkdirAll("cred", 0o700))
	check(os.WriteFile("cred/admin.kubeconfig", must(os.ReadFile("/etc/stand-in/admin.kubeconfig")), 0o600))
	stamped, _ := os.ReadFile(stamp) // a new datastore has none
	if format, _ := strconv.Atoi(string(stamped)); format > r.Format {
		log.Fatalf("%s cannot open a datastore of format %d", r.Version, format)
	}
	check(os.WriteFile(stamp, []byte(strconv.Itoa(r.Format)), 0o600))
	if r.Dies {
		log.Fatalf("%s has migrated the datastore, and dies", r.Version)
	}
}

func rewriteAddOns(r release) {
	for r.AddOns != "" {
		time.Sleep(3 * time.Second)
		apply := command("/etc/stand-in/kubectl", "--kubeconfig=cred/admin.kubeconfig", "apply", "--validate=false", "--filename=-")
		if apply.Stdin = strings.NewReader(r.AddOns); apply.Run() == nil {
			return
		}
	}
}

func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...) //nolint:noctx // it ends with this process
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
