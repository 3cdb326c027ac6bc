//go:build e2e

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const otherUpgraders = `
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: plans.upgrade.cattle.io}, spec: {group: upgrade.cattle.io, scope: Namespaced,
  names: {kind: Plan, plural: plans}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: system-upgrade}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: system-upgrade-controller, namespace: system-upgrade}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {none: none}, containers: [{name: c, image: none}]}}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kured, namespace: kube-system}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {none: none}, containers: [{name: c, image: none}]}}}}`

func TestRunbooksWorkAsTheyAreWritten(t *testing.T) {
	d, shelf := distribution{boards{Live: NewLive(t), t: t}}, t.TempDir()
	site := d.serve(http.FileServer(http.Dir(shelf)))
	d.Feed(otherUpgraders).Run("kubectl", "create", "-f", "-").Want(0)
	d.Plugin("install", "controller", "agent", "--wait=false").Want(0)
	for _, version := range []string{firstK3s, patchK3s} {
		program := File(t, string(d.program(k3sRelease{Version: version, Format: 1})))
		d.Plugin("catalog", "add", shelf+"/catalog.yaml", program, "--version", version, "--stable", "--url", site+"/"+version, "--output", shelf+"/"+version).Want(0)
	}
	d.Run("sh", "-ec", "cd "+shelf+"; minisign -G -W -p minisign.pub -s minisign.key; minisign -S -s minisign.key -m catalog.yaml").Want(0)

	// A key is the start of a command. Its function does what the page asks for before that command.
	before := map[string]func(){
		"kubectl wait --for=create node/node-2": func() {
			d.Cluster("stop", "node-2").Want(0)
			d.Cluster("start", "node-2").Want(0)
		},
		"kubectl monok8s upgrade follow --window": func() {
			d.Cluster("stop", "node-2").Want(0)
			d.Kubectl("delete", "node/node-2").Want(0)
			d.settlesOn("node-1", firstK3s)
		},
		"kubectl monok8s upgrade list": func() {
			d.Kubectl("patch", "osupgradepolicy/default", "--type=merge", `-p={"spec":{"nodeSelector":{"matchLabels":{"none":"none"}}}}`).Want(0)
		},
		"kubectl monok8s uninstall": func() {
			d.Kubectl("delete", "osupgradepolicies", "--all").Want(0)
			d.Feed(d.Plugin("render", "controller", "agent", "--skip-namespace").Want(0)).Run("kubectl", "delete", "-f", "-").Want(0)
		},
	}
	here := strings.NewReplacer("https://os.example", site, "v1.35.2+k3s1", firstK3s, "v1.35.3+k3s1", patchK3s,
		"--window 'Sat 22:00-02:00 Europe/Berlin'", "--interval=5s --soak=0s", "image load", "image load --archive="+filepath.Join(Root(), "dist", "image.tar"))
	for _, step := range readSteps(t, "runbooks.md", here) {
		for start, prepare := range before {
			if strings.HasPrefix(step.command, start) {
				prepare()
				delete(before, start)
			}
		}
		// The API server is away while its node reboots, and a user would run the command again.
		if strings.HasPrefix(step.command, "kubectl wait") {
			d.eventually(func() error { return d.Run("sh", "-c", "timeout 60 "+step.command).Is(0) })
		} else if strings.HasPrefix(step.command, "kubectl monok8s status") {
			d.eventually(func() error { return d.Plugin("status").Is(0) })
		}
		step.run(t, d.Shell, shelf)
	}
	Equal(t, "steps that the page no longer has", len(before), 0)
}
