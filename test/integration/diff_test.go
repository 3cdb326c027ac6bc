package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestDiffOnAnEmptyClusterShowsEveryObjectInFull(t *testing.T) {
	c := newCluster(t)
	c.writesNothing(func() {
		diff := c.run("diff", "--image", image).Want(1, "18 to create, 0 to update", "!\x1b")
		for line := range strings.Lines(c.run("render", "--image", image).Want(0)) {
			if line != "---\n" {
				Contains(t, diff, "\n+"+line)
			}
		}
		c.install("--image", image, "--dry-run").Want(0, deployment+" created (dry run)")
	})
}

func TestDiffExitCodes(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	c.inSync()
	c.run("diff", "--replicas=2").Want(1, "-  replicas: 1", "+  replicas: 2", "!resourceVersion", "!managedFields", "!generation")
	c.run("diff", "--imge=x").Want(2, "unknown flag: --imge")
	c.run("diff", "--context=nowhere").Want(2, `context "nowhere"`)
	c.shell.With("PATH=").Run(Plugin(t, version), "diff", "--replicas=2").Want(1, "+  replicas: 2")

	closed := Listen(t, "127.0.0.1")
	Check(t, closed.Close())
	down := c.run("diff", "--server=https://"+closed.Addr().String())
	down.Want(2, "cannot reach the API server", "connection refused")
	Equal(t, "lines of the error", strings.Count(down.Err.String(), "\n"), 1)
}

func TestDiffUsesTheExternalProgram(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image).Want(0)
	script := File(t, "#!/bin/sh\necho flag=$1; grep -h ' replicas:' $2/deployment* $3/deployment*; exit 1\n")
	Check(t, os.Chmod(script, 0o700))
	c.shell.With("KUBECTL_EXTERNAL_DIFF=sh "+script+" -u").Run(Plugin(t, version), "diff", "--replicas=3").
		Want(1, "flag=-u\n  replicas: 1\n  replicas: 3\n", "!+++")
	c.shell.With("KUBECTL_EXTERNAL_DIFF=/no/such/program").Run(Plugin(t, version), "diff", "--replicas=3").Want(2, "KUBECTL_EXTERNAL_DIFF")
}

func TestReadOnlyDiffSeesDriftAndRemovals(t *testing.T) {
	c := newCluster(t)
	c.install("controller", "sshd", "agent", "--image", image, "--label=team=a", "--replicas=2", "--tls-secret=tls",
		"--authorized-keys", keysFile(t, "one"), "--sshd-node=a,b", "--sshd-host-port=2222").Want(0)
	c.inSync()
	reader := c.user("reader", everything("get", "list"))
	c.run("diff", reader, "--server-side=false", "--label=team-").Want(1, "-    team: a")
	c.kubectl("set", "image", deployment, "controller=other:1").Want(0)
	c.run("diff", reader, "--server-side=false").Want(1, "-        image: other:1", "0 to create, 1 to update")
}

func TestNoDiscoveryIsNeeded(t *testing.T) {
	c := newCluster(t)
	c.proxy.Meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if path := r.URL.Path; path == "/api" || path == "/apis" || strings.HasPrefix(path, "/openapi") || strings.HasSuffix(path, "/v1") {
			t.Errorf("asked for %s", path)
		}
		next.ServeHTTP(w, r)
	})
	c.install("--image", image).Want(0)
	c.inSync()
	c.run("uninstall", "--yes").Want(0)
}

func TestKeysAreShownByFingerprint(t *testing.T) {
	c := newCluster(t)
	line, first := PublicKey("first@laptop")
	_, second := PublicKey("second $(reboot)\x1b[2J")
	c.install("--image", image, "--authorized-keys", keysFile(t, "first@laptop")).Want(0, first+" first@laptop")
	c.install().Want(0, "Who has root access", first)
	c.run("diff", "--authorized-keys", keysFile(t, "second $(reboot)\x1b[2J")).
		Want(1, "-    ssh-ed25519 "+first, "+    ssh-ed25519 "+second+" second $(reboot)", "!"+strings.Fields(line)[1], "!\x1b")
	c.writesNothing(func() {
		c.install("--authorized-keys", File(t, line+"ssh-ed25519 AAAAC3Nz")).Want(2, "line 2", "cut off")
	})
}
