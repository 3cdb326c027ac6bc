//go:build boards

// Command badkubelet gives a kubelet's version, and does none of a kubelet's work.
package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// The linker sets these. fault is "exits" or "hangs".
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
