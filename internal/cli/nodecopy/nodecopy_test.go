//go:build linux

package nodecopy

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ssh"
	"github.com/monok8s/kubectl-monok8s/internal/filecopy"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

type runner func(context.Context, ssh.Session) (int, error)

func (r runner) Run(ctx context.Context, _ string, s ssh.Session) (int, error) { return r(ctx, s) }

// runLocally stands in for an ssh session. It runs the node's side of the copy in the test process, on the local file system.
func runLocally(_ context.Context, s ssh.Session) (int, error) {
	if err := filecopy.Serve(s.Command[3], s.Command[4], s.Command[5], s.In, s.Out, s.Err); err != nil {
		fmt.Fprintln(s.Err, "error:", err)
		return 2, nil
	}
	return 0, nil
}

func copier(shell runner, source, target string) Copy {
	return Copy{Shell: shell, Node: "n", Source: source, Target: target, Recursive: true, Observer: filecopy.Observer{Progress: func(int64, int64) {}, Warn: func(string) {}}}
}

func tree(t *testing.T, dir string) string {
	var all strings.Builder
	Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.ReadFile(path)
		link, _ := os.Readlink(path)
		if path != dir {
			fmt.Fprintf(&all, "%q %v %q %q\n", strings.TrimPrefix(path, dir), info.Mode(), content, link)
		}
		return err
	}))
	return all.String()
}

func sh(t *testing.T, dir, script string) {
	Shell{T: t}.Run("sh", "-ec", `cd "$0"; `+script, dir).Want(0)
}

var ways = map[string]func(Copy, context.Context) error{"to": Copy.ToNode, "from": Copy.FromNode}

func TestBothWaysCopyAsCpWould(t *testing.T) {
	const prepare = `mkdir -p src/sub/empty into/src/sub; echo new >src/sub/file; echo odd >'src/-n $(id) "a"'; ln -s sub/file src/link
		chmod 700 src/sub/empty; echo kept >into/src/kept; echo old >into/src/sub/file; echo old >secret; chmod 600 secret into/src/sub/file; ln -s secret alias`
	for way, run := range ways {
		for _, paths := range [][2]string{
			{"src/sub/file", "fresh"}, {"src/link", "into"}, {"src/sub/file", "alias"}, {`src/-n $(id) "a"`, "into/"}, {"src", "into"}, {"src/", "fresh"}, {"src/.", "into"},
		} {
			ours, cps := t.TempDir(), t.TempDir()
			sh(t, ours, prepare)
			sh(t, cps, prepare+fmt.Sprintf("; cp -RH '%s' '%s'", paths[0], paths[1]))
			Check(t, run(copier(runLocally, ours+"/"+paths[0], ours+"/"+paths[1]), t.Context()))
			Equal(t, fmt.Sprint(way, paths), tree(t, ours), tree(t, cps))
		}
	}
}

func TestACopyThatFailsLeavesTheTargetAsItWas(t *testing.T) {
	cut := func(at int64) runner {
		return func(ctx context.Context, s ssh.Session) (int, error) {
			if s.In != nil {
				s.In = io.LimitReader(s.In, at)
				return runLocally(ctx, s)
			}
			var all bytes.Buffer
			out := s.Out
			s.Out = &all
			_, err := runLocally(ctx, s)
			_, _ = io.CopyN(out, &all, at)
			return 255, err
		}
	}
	for way, run := range ways {
		dir := t.TempDir()
		sh(t, dir, "mkdir -p src into/src; head -c 4096 /dev/zero | tee src/a >src/b; echo old | tee into/src/a >old; mkfifo pipe")
		fails := func(c Copy) string {
			err := run(c, t.Context())
			if err == nil {
				t.Fatalf("%s: copying %s to %s: got no error, want one", way, c.Source, c.Target)
			}
			Equal(t, way+": the files", Shell{T: t}.Run("find", dir, "-name", ".monok8s*", "-o", "-name", "fresh").Want(0), "")
			Equal(t, way+": the old ones", Shell{T: t}.Run("cat", dir+"/old", dir+"/into/src/a").Want(0), "old\nold\n")
			return err.Error()
		}
		for _, at := range []int64{0, 512, 700, 4096} {
			fails(copier(cut(at), dir+"/src/a", dir+"/old"))
		}
		for _, at := range []int64{512, 1024 + 4096, 1024 + 4096 + 11} {
			fails(copier(cut(at), dir+"/src", dir+"/into"))
			fails(copier(cut(at), dir+"/src", dir+"/fresh"))
		}
		plain := copier(runLocally, dir+"/src", dir+"/fresh")
		plain.Recursive = false
		Contains(t, fails(plain), "pass -r")
		Contains(t, fails(copier(runLocally, dir+"/none", dir+"/old")), "no such file")
		Contains(t, fails(copier(runLocally, dir+"/pipe", dir+"/old")), "neither a file nor a folder")
		Contains(t, fails(copier(runLocally, dir+"/src/a", dir+"/pipe")), "not a regular file")
		Contains(t, fails(copier(func(context.Context, ssh.Session) (int, error) { return 0, nil }, dir+"/old", dir+"/fresh")), "forced command")
		fails(copier(runLocally, dir+"/src/a", dir+"/fresh/"))
		fails(copier(runLocally, dir+"/src", dir+"/old"))
	}
}

func TestANodeCannotWriteOutsideTheTarget(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "mkdir -p outside into/src; echo mine >outside/file; ln -s ../../outside into/src/planted")
	before := tree(t, dir+"/outside")
	Contains(t, fmt.Sprint(copier(runLocally, dir+"/into/src/planted", dir+"/into/src").FromNode(t.Context())), "planted is a link")
	link := func(kind byte, name, to string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: to}
	}
	for _, entries := range [][]tar.Header{
		{{Name: "../../../outside/new"}},
		{{Name: dir + "/outside/new"}},
		{link(tar.TypeSymlink, "l", dir+"/outside"), {Name: "l/new"}},
		{link(tar.TypeSymlink, "l", "../../../outside/file"), {Name: "l"}},
		{link(tar.TypeLink, "l", "../../../outside/file")},
		{{Typeflag: tar.TypeDir, Name: "planted"}, {Name: "planted/file"}},
	} {
		err := copier(func(_ context.Context, s ssh.Session) (int, error) {
			archive := tar.NewWriter(s.Out)
			_ = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "item"})
			for _, header := range entries {
				header.Name = "item/" + header.Name
				_ = archive.WriteHeader(&header)
			}
			_ = archive.WriteHeader(&tar.Header{Name: "end"})
			fmt.Fprintln(s.Err, filecopy.DoneLine)
			return 0, archive.Close()
		}, "/src", dir+"/into").FromNode(t.Context())
		if err == nil {
			t.Fatalf("a stream with the entry %q (link target %q): got no error, want a refusal", entries[0].Name, entries[0].Linkname)
		}
		Equal(t, "what is outside", tree(t, dir+"/outside"), before)
	}
}

func TestNothingOutsideTheTargetChanges(t *testing.T) {
	for way, run := range ways {
		dir := t.TempDir()
		sh(t, dir, "mkdir into; echo new | tee file >'other\n'; echo mine | tee outside >into/other; ln -s ../outside into/file")
		Contains(t, fmt.Sprint(run(copier(runLocally, dir+"/file", dir+"/into"), t.Context())), "into/file is a link")
		Check(t, run(copier(runLocally, dir+"/other\n", dir+"/into"), t.Context()))
		Equal(t, way, Shell{T: t}.Run("cat", dir+"/outside", dir+"/into/other", dir+"/into/other\n").Want(0), "mine\nmine\nnew\n")
	}
}

func TestModesAndAttributesAreKeptOrNamed(t *testing.T) {
	for way, run := range ways {
		dir := t.TempDir()
		t.Cleanup(func() { sh(t, dir, "chmod -R u+w .") })
		sh(t, dir, "mkdir -p src/shared src/closed; touch src/file src/closed/file src/tool old; ln src/file src/twin; chmod 664 src/file; chmod 2775 src/shared; chmod 555 src/closed; chmod 4755 src/tool")
		var warnings Buffer
		c := copier(runLocally, dir+"/src", dir+"/fresh")
		c.Warn = func(warning string) { fmt.Fprintln(&warnings, warning) }
		Check(t, run(c, t.Context()))
		Equal(t, way, Shell{T: t}.Run("sh", "-c", `cd "$0"; stat -c %a file shared closed tool; stat -c %h twin`, dir+"/fresh").Want(0), "664\n2775\n555\n755\n2\n")
		Contains(t, warnings.String(), "setuid and setgid bits of "+dir+"/fresh/tool")

		Check(t, unix.Setxattr(dir+"/old", "user.label", []byte("kept"), 0))
		Check(t, run(copier(runLocally, dir+"/src/file", dir+"/old"), t.Context()))
		Equal(t, way+": the attribute's length", Must(unix.Getxattr(dir+"/old", "user.label", nil))(t), len("kept"))
	}
}

func TestAFolderThatDoesNotFitChangesNothing(t *testing.T) {
	for way, run := range ways {
		dir := t.TempDir()
		sh(t, dir, "mkdir -p src into/src/m; echo new | tee src/a src/m >src/z; echo old | tee into/src/a >into/src/z")
		before := tree(t, dir)
		Contains(t, fmt.Sprint(run(copier(runLocally, dir+"/src", dir+"/into"), t.Context())), "src/m is not a regular file", "nothing was copied")
		Equal(t, way, tree(t, dir), before)
	}
}

func TestAFileThatChangesDuringTheCopy(t *testing.T) {
	for _, test := range []struct {
		newSize int64
		want    string
	}{{2 << 20, "log changed during the copy, so the copy (1 MiB) may be incomplete or inconsistent\n<nil>"}, {1000, "log was truncated during the copy"}} {
		dir := t.TempDir()
		sh(t, dir, "mkdir src; head -c 1048576 /dev/zero >src/log")
		var said Buffer
		c := copier(runLocally, dir+"/src", dir+"/fresh")
		c.Warn = func(warning string) { fmt.Fprintln(&said, warning) }
		c.Progress = func(int64, int64) { Check(t, os.Truncate(dir+"/src/log", test.newSize)) }
		err := c.FromNode(t.Context())
		Contains(t, fmt.Sprint(said.String(), err), test.want)
		_, statErr := os.Stat(dir + "/fresh/log")
		if exists, succeeded := statErr == nil, err == nil; exists != succeeded {
			t.Fatalf("got copy error %v and stat error %v, want the file to exist exactly if the copy succeeded", err, statErr)
		}
	}
}

func TestAFileThatMisstatesItsSizeIsCopiedWhole(t *testing.T) {
	target := t.TempDir() + "/version"
	Check(t, copier(runLocally, "/proc/version", target).FromNode(t.Context()))
	Contains(t, string(Must(os.ReadFile(target))(t)), "Linux version")
}
