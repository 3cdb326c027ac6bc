package plugin

import (
	"regexp"

	"github.com/spf13/cobra"
)

// These match the part before an object's name, in the form that "kubectl get -o name" prints.
var (
	nodeKind    = regexp.MustCompile(`^(no|nodes?)/`)
	upgradeKind = regexp.MustCompile(`^osupgrades?(\.monok8s\.io)?/`)
	policyKind  = regexp.MustCompile(`^osupgradepolic(y|ies)(\.monok8s\.io)?/`)
)

// dropKinds turns arguments such as node/NAME into NAME, in place.
func dropKinds(cmd *cobra.Command, args []string) {
	var kind *regexp.Regexp
	switch name := cmd.Name(); {
	case name == "unfollow":
		kind = policyKind
	case name == "ssh", name == "nodes", name == "load", cmd.HasParent() && cmd.Parent().Name() == "hook":
		kind = nodeKind
	case cmd.HasParent() && cmd.Parent().Name() == "upgrade":
		kind = upgradeKind
	default:
		return
	}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args = args[:dash]
	}
	for i, arg := range args {
		args[i] = kind.ReplaceAllString(arg, "")
	}
}
