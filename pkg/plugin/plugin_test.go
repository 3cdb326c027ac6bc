package plugin

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func run(t *testing.T, program string, args ...string) (code int, output string) {
	t.Helper()
	var out bytes.Buffer
	code = Run(t.Context(), append([]string{program}, args...), genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &out})
	return code, out.String()
}

func withoutCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	withoutCluster(t)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a request for %s", r.URL) }))
	defer server.Close()
	private := File(t, "-----BEGIN OPENSSH PRIVATE KEY-----\n")
	start := "upgrade start stable --catalog=" + File(t, Catalog("file:///image", nil))
	for line, want := range map[string]string{
		"install --image=Not/An:Image:":                           "--image",
		"install --image=":                                        "--image is empty",
		"install --tls-secret=":                                   "--tls-secret is empty",
		"install sshd --sshd-node=":                               "--sshd-node is empty",
		"install --proxy=http://localhost:3128":                   "no pod can reach",
		"render --proxy=http://user:secret@proxy":                 "--proxy-secret",
		"upgrade reboot --selector=":                              "--selector is empty",
		"upgrade retry --node=":                                   "--node is empty",
		"upgrade reboot --skip-node=a --skip-node=":               "--skip-node is empty",
		"uninstall --context=":                                    "--context is empty",
		"upgrade start stable --catalog=ftp://user:secret@host/x": "neither a file's path nor",
		start + " --catalog-key=":                                 "--catalog-key is empty",
		"install --label=novalue":                                 "K=V",
		"install --label=app.kubernetes.io/name=x":                "own labels",
		"install --label=app.kubernetes.io/name-":                 "own labels",
		"install --node-selector=a/b/c=d":                         "--node-selector",
		"install --namespace=":                                    "namespace is empty",
		"install --replicas=0":                                    "--replicas",
		"install --timeout=-1s":                                   "--timeout",
		"install controler":                                       `unknown component "controler"`,
		"install controller --host-var=/var":                      "a setting of sshd",
		"install sshd --host-var=var":                             "absolute path",
		"install sshd --sshd-host-port=70000":                     "--sshd-host-port",
		"diff -n Not_Valid":                                       `namespace "Not_Valid"`,
		"diff --authorized-keys=" + private:                       "line 1: this is a private key",
		"diff --authorized-keys=-":                                "no public key",
		"diff --authorized-keys=/no/such/file":                    "no such file",
		"diff --authorized-keys=/dev/zero":                        "limit of 256 KiB",
		"install --toleration=a=b:Sometimes":                      "choose NoSchedule",
		"install --toleration==b":                                 "is not KEY[=VALUE][:EFFECT]",
		"install --proxy=user:secret@proxy":                       "--proxy is not an address",
		"install --no-proxy=$(id)":                                "--no-proxy",
		"install sshd --proxy=http://p":                           "a setting of controller and agent",
		"install --replicas=many":                                 `--replicas "many"`,
		"install -v=loud":                                         "give a number",
		"image load --archive=/no/such.tar":                       "archive /no/such.tar: no such file",
		"image load --archive=" + private:                         "neither a Docker nor an OCI archive",
		"image load":                                              "no image came with this plugin",
		"image load --borrow=A:B:":                                "--borrow",
		"render sshd":                                             "--authorized-keys",
		"render -o xml":                                           "choose json, yaml or jsonpath",
		"uninstall everything":                                    "unknown component",
		"probe --url=ftp://x":                                     "--url",
		"instal":                                                  "Did you mean",
		"upgrade stop":                                            "unknown command",
		"upgrade skip":                                            "--node",
		"upgrade start stable":                                    "--catalog",
		strings.Replace(start, "stable", "1.35", 1):               "not a version",
		strings.Replace(start, "stable", "v1.36.0", 1):            "no image for v1.36.0",
		start + " --max-unavailable=0":                            "--max-unavailable",
		start + " --window=22-02":                                 "--window",
		start + " --node-timeout=1d":                              "--node-timeout",
		start + " --ca-file=" + private:                           "--ca-file",
		start + " --selector=a=(":                                 "--selector",
		"install --image-pull-secret=" + "\x1b[2Jsomething":       `\x1b`,
	} {
		code, output := run(t, "kubectl-monok8s", append(strings.Fields(line), "--server="+server.URL)...)
		if err := Holds(output, want, "!\x1b", "!secret@"); code != exitFailed || err != nil {
			t.Errorf("%s: exit code %d, %v", line, code, err)
		}
	}
}

func TestNoKubeconfigDialsNothing(t *testing.T) {
	withoutCluster(t)
	for _, line := range []string{"diff", "install --request-timeout=5s", "uninstall", "status", "probe", "serve", "upgrade status"} {
		code, output := run(t, "kubectl-monok8s", strings.Fields(line)...)
		Equal(t, line, output, "error: no kubeconfig was found: set KUBECONFIG, or pass --kubeconfig\n")
		Equal(t, line, code, exitFailed)
	}
	for _, line := range []string{"render", "version", "help install", "completion zsh", "upgrade start stable --dry-run -o yaml --catalog=" + File(t, Catalog("file:///image", nil))} {
		code, output := run(t, "kubectl-monok8s", strings.Fields(line)...)
		Equal(t, output, code, 0)
	}
	code, _ := run(t, "kubectl-monok8s", "ssh", "--", "-oProxyCommand=x")
	Equal(t, "exit code of ssh", code, exitSSH)
}

func TestTheCompleterNameCompletes(t *testing.T) {
	t.Setenv("KUBECONFIG", File(t, `{"apiVersion":"v1","kind":"Config","contexts":[{"name":"far"},{"name":"near"}]}`))
	for line, want := range map[string]string{
		"un":               "uninstall\t",
		"install --sshd-h": "--sshd-host-port\t",
		"diff controller ": "sshd\nagent\n:4",
		"diff --context f": "far\n:4",
		"upgrade re":       "resume\t",
	} {
		_, output := run(t, "/bin/"+completerName, strings.Split(line, " ")...)
		Contains(t, output, want)
	}
}

func TestAnEmptyArgumentIsRefused(t *testing.T) {
	withoutCluster(t)
	for _, verb := range []string{"abort", "rollback"} {
		Contains(t, want(t, exitFailed, "upgrade", verb, ""), "an argument is empty")
	}
}

func TestOutputThatCannotBeWrittenIsAnError(t *testing.T) {
	var messages bytes.Buffer
	closed, output := io.Pipe()
	Check(t, closed.Close())
	Equal(t, "the exit code", Run(t.Context(), []string{"kubectl-monok8s", "version"}, genericiooptions.IOStreams{Out: output, ErrOut: &messages}), exitFailed)
	Contains(t, messages.String(), "the output cannot be written")
}
