package plugin

import (
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestEverySpellingOfASettingsFileRendersTheSame(t *testing.T) {
	const clean = "controller:\n  replicas: 2\n  labels: {version: \"1.10\"}\nagent:\n  labels: {version: \"1.10\"}\n"
	_, want := run(t, "kubectl-monok8s", "render", "-f", File(t, clean))
	Contains(t, want, `version: "1.10"`, "replicas: 2", "kind: DaemonSet")
	for name, file := range map[string]string{
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"no quotes":      strings.ReplaceAll(clean, `"`, ""),
		"JSON":           `{"agent": {"labels": {"version": "1.10"}}, "controller": {"replicas": 2, "labels": {"version": "1.10"}}}`,
		"anchors":        "---\nagent: &both\n  labels: {version: 1.10}\ncontroller: {<<: *both, replicas: 2}\n---\n",
	} {
		if _, got := run(t, "kubectl-monok8s", "render", "-f", File(t, file)); got != want {
			t.Errorf("%s: got %.200s, want %.200s", name, got, want)
		}
	}
}

func TestABadSettingsFileOrPatchIsRefusedByLineOrByName(t *testing.T) {
	const controller = "kind: Deployment\nmetadata: {name: monok8s-controller}\n"
	for _, test := range []struct{ flag, file, want string }{
		{"-f", "", "the file is empty"},
		{"-f", "- controller", "not a mapping"},
		{"-f", "agent:\ncontroler:\n  replicas: 2", `line 2: "controler" is not a component`},
		{"-f", "controller:\n  image: a\n  label:\n    a: b", `line 3: "label" is not a setting of controller`},
		{"-f", "agent:\n  replicas: 2", `line 2: "replicas" is not a setting of agent`},
		{"-f", "controller: 2", "line 1: the value must be a mapping"},
		{"-f", "controller:\n  replicas: 2\n  replicas: 3", `line 3: mapping key "replicas" already defined`},
		{"-f", "controller:\n  replicas: two", "line 2: replicas"},
		{"-f", "controller:\n  replicas: \"2\"", "line 2: replicas: the value must be a whole number, without quotes"},
		{"-f", "controller:\n  labels: [a]", "line 2: labels: the value must be a mapping"},
		{"-f", "controller:\n  tolerations: [{key: [a]}]", "line 2: tolerations: key must be text"},
		{"-f", "controller:\n  replicas: 1.5", "line 2: replicas: 1.5 is not a whole number"},
		{"-f", "controller:\n  replicas: 0", "line 2: replicas: 0 is less than 1"},
		{"-f", "controller:\n\n  image: Not/Lower", "line 3: image"},
		{"-f", "controller:\n  tolerations: [{kye: a}]", `line 2: tolerations: unknown field "[0].kye"`},
		{"-f", "sshd:\n  authorizedKeys: |\n    -----BEGIN OPENSSH PRIVATE KEY-----", "line 2: authorizedKeys: line 1: this is a private key"},
		{"-f", "agent:\n  patches: [{kind: Deployment, metadata: {name: monok8s-controller}}]", "line 2: patches: the patch for deployment/monok8s-controller is in the wrong section of the file: it belongs under controller"},
		{"-f", "controller: {}\n---\nagent: {}", "a second document starts on line 3"},
		{"-f", strings.Repeat("#", maxSettingsBytes+1), "limit of 1 MiB"},
		{"--patch", controller + "spec: {template: {spec: {containers: [{name: controller, env: [" + strings.Repeat("{name: A},", 12000) + "]}]}}}", "12001 list items in all, and the limit is 1000"},
		{"--patch", "# nothing", "the file is empty"},
		{"--patch", "- {op: add, path: /a}", "line 1: the document is not a strategic merge patch"},
		{"--patch", controller + "---\nspec: {replicas: 2}", "line 4: --patch needs a kind and a metadata.name"},
		{"--patch", "{kind: Deployment, metadata: {name: web}}", "deployment/web matches nothing"},
		{"--patch", "{kind: StatefulSet, metadata: {name: monok8s-controller}, spec: {}}", "statefulset/monok8s-controller matches nothing"},
		{"--patch", "{kind: DaemonSet, metadata: {name: monok8s-agent}, spec: {}}", "is a setting of agent, but this command covers only controller"},
		{"--patch", "{kind: ConfigMap, metadata: {name: monok8s-controller-settings}, data: {format: '9'}}", "matches nothing"},
		{"--patch", controller + "spec: {replica: 2}", `unknown field "spec.replica"`},
		{"--patch", controller + "spec: {selector: {matchLabels: {a: b}}}", "the patch changes spec.selector"},
		{"--patch", controller + "spec: {template: {metadata: {labels: {app.kubernetes.io/part-of: null}}}}", "the patch changes spec.template.metadata.labels.app.kubernetes.io/part-of"},
		{"--patch", controller + "$patch: delete", "must not delete or rename the object"},
		{"--patch", "{kind: Service, metadata: {name: monok8s-controller, namespace: other}, spec: {}}", "names namespace other"},
		{"--patch", "{kind: Job, metadata: {name: monok8s-ssh}, spec: {backoffLimit: never}}", "the patch for job/monok8s-ssh"},
	} {
		code, output := run(t, "kubectl-monok8s", "render", test.flag, File(t, test.file))
		if code != exitFailed || !strings.Contains(output, test.want) {
			t.Errorf("%.60q: exit code %d and %.300q, want %q", test.file, code, output, test.want)
		}
	}
}

func TestFluxSubstitutesVariablesOnlyInPatches(t *testing.T) {
	key, _ := PublicKey("${USER}")
	for document := range strings.SplitSeq(want(t, 0, "render", "controller", "sshd", "agent", "--authorized-keys", File(t, key)), "\n---\n") {
		if strings.Contains(document, "${") || strings.Contains(document, "$$") {
			Contains(t, document, "kustomize.toolkit.fluxcd.io/substitute: disabled")
		}
	}
	patch := File(t, `{kind: Deployment, metadata: {name: monok8s-controller, annotations: {site: "${site}"}}}`)
	Contains(t, want(t, 0, "render", "--patch", patch), "${site}", "!substitute")
}
