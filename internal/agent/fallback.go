package agent

import (
	"cmp"
	"strings"
)

// fallbackReason explains why the node fell back. If the board's health check has failed, the result describes that failure. If the node
// fell back from a trial for any other reason, the result says how far the new image got, such as whether it started the kubelet or the
// agent. In all other cases, the result is "".
func (r *reconciliation) fallbackReason() string {
	j := r.journal
	switch {
	case j.Unhealthy != "":
		return "the board's health check failed: " + j.Unhealthy
	// The journal records how far the new image got only if the attempt has a trial. Trial.Timeout is 0 if there is no trial.
	case !j.FellBack || j.Trial.Timeout == 0:
		return ""
	case j.Trial.Ready:
		return cmp.Or(j.Trial.Abandoned, "the node rebooted during its trial, because of a power cut, a crash or the board's deadline")
	case j.Trial.BootID != "":
		return "the new image started the agent, but one of these then happened: the node was not Ready, the API server was unreachable, or the boot hook failed"
	}
	switch strings.TrimSpace(r.host.evidence()[deadlineNote]) {
	case "kubelet absent":
		return "the new image booted, but its kubelet was not running at the board's deadline"
	case "kubelet running":
		return "the new image booted and ran its kubelet, but had not started the agent by the board's deadline"
	}
	return "the new image never started the agent and left no logs; likely causes are a kernel panic, an early boot hang or a power cut"
}
