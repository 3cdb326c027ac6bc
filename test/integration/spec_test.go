package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestTheAPIServerRefusesABadSpec(t *testing.T) {
	r := newRollout(t)
	const good = "version: stable, catalog: {inline: x}, "
	for spec, field := range map[string]string{
		"catalog: {inline: x}":                                                     "spec.version",
		"version: stable":                                                          "spec.catalog",
		"action: Reboot, version: stable":                                          "spec.version",
		"action: Rollback, ifRequired: true":                                       "spec.ifRequired",
		good + "undo: u":                                                           "spec.undo",
		good + "canary: -1":                                                        "spec.canary",
		good + "gate: {onFailure: Shrug}":                                          "spec.gate.onFailure",
		good + "beforeNode: Not_A_Name":                                            "spec.beforeNode",
		"version: the latest, catalog: {inline: x}":                                "spec.version",
		"version: stable, catalog: {}":                                             "spec.catalog",
		"version: stable, catalog: {inline: x, url: 'http://a'}":                   "spec.catalog",
		good + "nodeTimeout: 1d":                                                   "spec.nodeTimeout",
		good + "soak: -1s":                                                         "spec.soak",
		good + "drain: {timeout: soon}":                                            "spec.drain.timeout",
		good + "maxUnavailable: 0":                                                 "spec.maxUnavailable",
		good + "maxUnavailable: 101%":                                              "spec.maxUnavailable",
		good + "windows: [{start: '25:00', end: '02:00'}]":                         "spec.windows[0].start",
		good + "windows: [{days: [Caturday], start: '01:00', end: '02:00'}]":       "spec.windows[0].days[0]",
		good + "windows: [{start: '01:00', end: '02:00', timeZone: Mars/Olympus}]": "spec.windows[0].timeZone",
	} {
		r.createUpgrade("u", spec).Want(1, field)
	}
	r.createUpgrade("u", good+"abort: true, windows: [{days: [Mon-Fri], start: '01:00', end: '02:00', timeZone: Europe/Berlin}]").Want(0)
	for patch, field := range map[string]string{`"version":"v1.2.3"`: "spec.version", `"catalog":{"inline":"y"}`: "spec.catalog", `"abort":false`: "spec.abort", `"action":"Reboot"`: "spec.action"} {
		r.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"spec":{`+patch+`}}`).Want(1, field)
	}
}

func TestCatalogsComeFromConfigMapsAndURLs(t *testing.T) {
	r := newRollout(t, "a")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/good":
			fmt.Fprint(w, "\ufeff"+strings.ReplaceAll(catalog, "\n", "\r\n"))
		case "/huge":
			fmt.Fprint(w, strings.Repeat("#", 1<<20+1))
		case "/hangs":
			<-req.Context().Done()
		default:
			http.NotFound(w, req)
		}
	}))
	t.Cleanup(web.Close)
	url := strings.Replace(web.URL, "//", "//user:secret@", 1)
	s := r.serve()

	bad := map[string][2]string{
		"missing":   {"url: '" + url + "/missing'", "HTTP 404"},
		"huge":      {"url: '" + url + "/huge'", "limit of 1 MiB"},
		"twice":     {fmt.Sprintf("inline: %q", catalog+"- {version: "+NewVersion[1:]+"}"), NewVersion + " is listed twice"},
		"configmap": {"configMapRef: {name: images}", `"images" not found`},
	}
	for name, test := range bad {
		r.createUpgrade(name, "version: stable, catalog: {"+test[0]+"}").Want(0)
	}
	r.createUpgrade("hangs", "version: stable, catalog: {url: '"+url+"/hangs'}").Want(0)
	r.await("hangs", "Queued", "did not arrive", "!secret")
	r.run("upgrade", "abort", "hangs").Want(0)
	for name, test := range bad {
		r.await(name, "Failed", test[1], "!secret")
	}
	r.run("probe", "--url", s.log.Address(t, "health")).Want(0)

	r.kubectl("create", "configmap", "images", "--from-literal=any-key="+catalog).Want(0)
	r.run("upgrade", "retry", "configmap").Want(0)
	r.await("configmap", "Succeeded a=Succeeded")
	r.createUpgrade("url", "version: stable, reinstall: true, catalog: {url: '"+url+"/good'}").Want(0)
	r.await("url", "Succeeded a=Succeeded")
	Contains(t, s.log.String(), "!secret", "!reconcile failed")
}

// After a reboot, an agent reports its status before its pod is ready. A script may start the next upgrade in that gap, so "upgrade start"
// must wait for the pod instead of refusing the node.
func TestUpgradeStartWaitsForAnAgentThatIsStarting(t *testing.T) {
	r := newRollout(t, "down", "late", "never")
	setReady := func(pod *corev1.Pod, status corev1.ConditionStatus) *corev1.Pod {
		Check(t, EditStatus(t.Context(), r.Client, pod, func() { pod.Status.Conditions[0].Status = status }))
		return pod
	}
	start := func(skip string) *Process {
		return r.shell.Start(Plugin(t, version), "upgrade", "start", "stable", "--dry-run", "--catalog", File(t, catalog), "--skip-node", skip)
	}
	late := setReady(r.readyAgentPod("late"), corev1.ConditionFalse)
	setReady(r.readyAgentPod("never"), corev1.ConditionFalse)
	setReady(r.readyAgentPod("down"), corev1.ConditionFalse)
	r.setReady("down", corev1.ConditionUnknown)
	start("late,never").Want(2, "down: the node is NotReady", "!waiting")

	patient, refused := start("down,never"), start("down")
	patient.Err.Await(t, "waiting for the agent on late to be ready")
	refused.Err.Await(t, "waiting for the agent on late, never to be ready")
	setReady(late, corev1.ConditionTrue)
	patient.Want(0, "(dry run)")
	refused.Want(2, "never: the node's agent is not ready", "!late:")
}

func TestUpgradeStartChecksAsksAndFollows(t *testing.T) {
	r := newRollout(t, "a", "master")
	r.serve()
	start := func(stdin, version string, args ...string) *Process {
		_, entry, _ := strings.Cut(catalog, "images:\n")
		file := File(t, catalog+strings.ReplaceAll(entry, NewVersion, "v1.37.0")+strings.ReplaceAll(entry, NewVersion, "v1.35.0"))
		return r.shell.Feed(stdin).Start(Plugin(t, "v1.2.0"), append([]string{"upgrade", "start", version, "--soak=0s", "--catalog", file}, args...)...)
	}
	r.writesNothing(func() {
		r.run("upgrade", "status").Want(1, "there is no upgrade")
		start("", "stable").Want(2, "a, master: no agent runs on the node", "!waiting")
		r.readyAgentPod("a")
		r.readyAgentPod("master")
		start("", "1.37.0").Want(2, "skips a minor version", "--allow-skew")
		start("", "1.35.0", "-l", "!node-role.kubernetes.io/control-plane").Want(2, "ahead of control-plane node master")
		start("", "stable", "-l", "a!=b,c=d").Want(2, "no node is selected")
		start("", "stable", "--dry-run").Want(0, "context test", "1  a       worker", "2  master  control plane  arm64", "(dry run)")
		start("n\n", "stable").Want(2, `the answer was not "yes"`)
	})

	r.faults.Store("a", stopsBefore("Booted"))
	following := start("y\n", "stable", "--name=u")
	following.Err.Await(t, "a: Rebooting")
	r.proxy.Outage()
	following.Err.Await(t, "the API server does not answer")
	r.faults.Clear()
	r.proxy.Meddle(nil)
	following.Want(0, "osupgrade/u created", "2 of 2 nodes upgraded")

	view := decode[upgrade.View](t, r.run("upgrade", "status", "-o", "json").Want(0))
	Equal(t, "view", fmt.Sprint(view.Phase, view.Succeeded, view.Nodes[0].Version), "Succeeded2"+NewVersion)
	r.run("status").Want(1, "u is Succeeded")
	r.run("upgrade", "pause").Want(2, "already ended")
	r.shell.Run(Plugin(t, version), "upgrade", "start", OldVersion, "--catalog", File(t, strings.ReplaceAll(catalog, NewVersion, OldVersion))).Want(2, "downgrade")
}
