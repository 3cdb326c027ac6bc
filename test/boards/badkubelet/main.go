//go:build boards

// Command badkubelet is a fake kubelet. It answers --version as a real kubelet does, and otherwise crashes or hangs.
package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// The tests set version and fault at build time, with -ldflags=-X. fault is "exits" or "hangs".
var version, fault string

func main() {
	switch {
	case slices.Contains(os.Args, "--version"):
		fmt.Println("Kubernetes", version) //nolint:forbidigo // this is no part of the plugin
	case fault == "hangs":
		time.Sleep(24 * time.Hour)
	default:
		panic("this kubelet cannot start")
	}
}
