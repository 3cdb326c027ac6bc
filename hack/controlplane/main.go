// Command controlplane starts etcd and kube-apiserver, and then replaces itself with the command in its arguments, with KUBECONFIG set to
// the new control plane. Both servers stop when that command exits.
package main

import (
	"errors"
	"log"
	"os"
	"syscall"

	"github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: controlplane PATH [ARGUMENT...]")
	}
	plane, err := testenv.Start()
	if err == nil {
		err = errors.Join(os.Setenv("KUBECONFIG", plane.Kubeconfig), os.Setenv("PATH", plane.Programs+":"+os.Getenv("PATH")))
	}
	if err == nil {
		err = syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	log.Fatal(err)
}
