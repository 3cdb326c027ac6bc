package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestThePlanCountsAPatchOncePerSiteAndAPolicyPassesItOn(t *testing.T) {
	r, dir, old := newRollout(t, "a", "b"), t.TempDir(), Noise(1, 1<<10)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	file := filepath.Join(dir, "catalog.yaml")
	add := func(version string, image []byte, flags ...string) {
		r.run(append([]string{"catalog", "add", file, File(t, string(image)), "--version", version, "--url", server.URL + "/" + version, "--output", filepath.Join(dir, version)}, flags...)...).Want(0)
	}
	plan := func(want string, flags ...string) {
		t.Helper()
		r.run(append([]string{"upgrade", "start", NewVersion, "--dry-run", "--catalog", file}, flags...)...).Want(0, want)
	}
	r.readyAgentPod("a")
	r.readyAgentPod("b")
	add(OldVersion, old)
	add(NewVersion, Relinked(old))
	plan("at most 2 MiB from the server")
	r.kubectl("label", "nodes", "--all", "topology.kubernetes.io/zone=quarry").Want(0)
	plan("at most 1 MiB from the server")
	plan("at most 2 MiB from the server", "--no-peers")
	add(NewVersion, Relinked(old), "--stable", "--from", filepath.Join(dir, OldVersion))
	plan("KiB from the server")

	publisher := NewPublisher(t, "127.0.0.1")
	publisher.Publish(string(Must(os.ReadFile(file))(t)))
	r.follow(publisher).Want(0)
	r.serve()
	Eventually(t, func() error { return r.kubectl("get", "osupgrade/default-1").Is(0, "Succeeded") })
	Equal(t, "the patch in a node's request", r.progress("b").Spec.Image.Patches[0].From, OldVersion)
}
