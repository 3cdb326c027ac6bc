//go:build e2e

package e2e

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"aead.dev/minisign"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestRolloutOverAThinLinkFetchesASignedImageOnce(t *testing.T) {
	b, dir := newBareBoards(t, "node-1", "node-2"), t.TempDir()
	var askers sync.Map
	server := &httptest.Server{Listener: Listen(t, Gateway), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer t0ken" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if host, _, _ := strings.Cut(r.RemoteAddr, ":"); r.URL.Path == "/os.zst" {
			askers.Store(host, true)
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	b.Plugin("install", "controller", "agent", "--image", b.Image, "--download-secret=login", "--wait=false").Want(0)
	b.Kubectl("create", "secret", "generic", "login", "--from-literal=token=t0ken", "--from-literal=host="+server.Listener.Addr().String()).Want(0)
	t.Cleanup(func() { b.Kubectl("delete", "secret", "login").Want(0) })
	b.Plugin("install").Want(0, "agent is ready")

	catalog := filepath.Join(dir, "catalog.yaml")
	b.Plugin("catalog", "add", catalog, File(t, NewVersion+"\n\n\x00"+string(Noise(1, 8<<10))), "--version", NewVersion, "--url", server.URL+"/os.zst", "--output", filepath.Join(dir, "os.zst")).Want(0)
	public, private, err := minisign.GenerateKey(rand.Reader)
	Check(t, err)
	sign := func(content []byte) {
		Check(t, os.WriteFile(catalog+".minisig", minisign.Sign(private, content), 0o600))
	}
	start := func() *Process {
		return b.Start("kubectl", "monok8s", "upgrade", "start", NewVersion, "--yes", "--timeout=5m", "--limit-rate=20k", "--soak=0s",
			"--catalog", server.URL+"/catalog.yaml", "--catalog-key", File(t, public.String()))
	}

	sign([]byte("another catalog"))
	start().Want(1, "requires a login, so only the controller will check it", "sign the catalog again", "No node was touched")
	sign(Must(os.ReadFile(catalog))(t))
	following := start()
	following.Err.Await(t, "KiB/s, about", "node-2: Pending: the node will copy the image from a peer, such as node node-1")
	b.Plugin("upgrade", "limit-rate", "0").Want(0)
	following.Want(0, "2 of 2 nodes upgraded", "8 MiB from peers")
	t.Log(&following.Err, &following.Out)
	var nodes int
	for range askers.Range {
		nodes++
	}
	Equal(t, "nodes that went to the server", nodes, 1)
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), NewVersion+"|"+NewVersion)
}

func TestLinkCarriesNoImageForANodeWhoseNeighbourRunsIt(t *testing.T) {
	b, dir := newBoards(t, "node-1", "node-2"), t.TempDir()
	image, catalog, file := NewVersion+"\n\n\x00"+string(Noise(1, 8<<10)), filepath.Join(dir, "catalog.yaml"), &Served{}
	Check(t, os.WriteFile(filepath.Join(b.Dir, "flashed"), []byte(image), 0o600))
	b.On("node-1", "dd conv=notrunc of=/data/board/slot-a <"+b.Dir+"/flashed")
	Eventually(t, func() error { return Holds(b.Get("{.status.version}", "osnode/node-1"), NewVersion) })
	b.Plugin("catalog", "add", catalog, File(t, image), "--version", NewVersion, "--stable", "--url", b.serve(file)+"/os.zst", "--output", dir+"/os.zst").Want(0)
	file.Content = Must(os.ReadFile(dir + "/os.zst"))(t)
	b.start(string(Must(os.ReadFile(catalog))(t))).Want(0, "already runs", "8 MiB from peers")
	Equal(t, "the server's bytes, in whole tenths of the image", int(file.Bytes.Load()*10)/len(image), 0)
	Equal(t, "finalizers", b.Get("{..finalizers}", "osupgradeprogresses"), "")
}
