package image

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// dockerArchive returns a Docker archive with a random image for each tag.
func dockerArchive(t *testing.T, system, architecture string, tags ...string) []byte {
	images := map[name.Tag]v1.Image{}
	for _, tag := range tags {
		image := Must(random.Image(8192, 1))(t)
		config := Must(image.ConfigFile())(t)
		config.OS, config.Architecture = system, architecture
		images[Must(name.NewTag(tag))(t)] = Must(mutate.ConfigFile(image, config))(t)
	}
	var archive bytes.Buffer
	Check(t, tarball.MultiWrite(images, &archive))
	return archive.Bytes()
}

func TestABadArchiveIsRefusedByName(t *testing.T) {
	good := dockerArchive(t, "linux", "arm64", "monok8s:v1")
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2] ^= 1
	for want, files := range map[string][][]byte{
		"the file is truncated": {good[:len(good)/2]},
		"the image is damaged":  {flipped},
		"must hold one image":   {dockerArchive(t, "linux", "arm64", "a:1", "b:1")},
		`is for "windows"`:      {dockerArchive(t, "windows", "amd64", "a:1")},
		"are both for arm64":    {good, good},
	} {
		var paths []string
		for _, file := range files {
			paths = append(paths, File(t, string(file)))
		}
		_, err := Open(paths)
		Contains(t, fmt.Sprint(err), want, paths[0])
	}
}

func TestANodeGetsItsOwnArchitectureOrAReason(t *testing.T) {
	archives := Must(Open([]string{File(t, string(dockerArchive(t, "linux", "amd64", "a:1"))), File(t, string(dockerArchive(t, "linux", "arm64", "a:1")))}))(t)
	for want, change := range map[string]func(*corev1.NodeStatus){
		"arm64 docker.io/library/a:1 in pause:3 <nil>": func(*corev1.NodeStatus) {},
		"no image for linux/riscv64":                   func(s *corev1.NodeStatus) { s.NodeInfo.Architecture = "riscv64" },
		`runtime "docker"`:                             func(s *corev1.NodeStatus) { s.NodeInfo.ContainerRuntimeVersion = "docker://28" },
		"--borrow":                                     func(s *corev1.NodeStatus) { s.Images = s.Images[2:] },
		"NotReady":                                     func(s *corev1.NodeStatus) { s.Conditions = nil },
	} {
		node := Node("n")
		node.Status.NodeInfo = corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "arm64", ContainerRuntimeVersion: "containerd://2.1.0"}
		node.Status.Images = []corev1.ContainerImage{{Names: []string{"big:1"}, SizeBytes: 9}, {Names: []string{"pause@sha256:0", "pause:3"}, SizeBytes: 2}, {Names: []string{"workload:1"}, SizeBytes: 1}}
		change(&node.Status)
		target := newTarget(node, archives, "")
		got := fmt.Sprint(target.Problem)
		if target.Archive != nil {
			got = fmt.Sprint(target.Archive.Architecture, " ", target.Archive.Tag, " in ", target.Borrowed, " ", target.Problem)
		}
		Contains(t, got, want)
	}
}

func TestCompressedAndOCIArchivesGiveTheSameImage(t *testing.T) {
	docker, dir := File(t, string(dockerArchive(t, "linux", "arm64", "example.org/a:1"))), t.TempDir()
	want := Must(Open([]string{docker}))(t)[0]
	nested := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: want.image})
	Check(t, Must(layout.Write(dir+"/layout", empty.Index))(t).AppendIndex(nested, layout.WithAnnotations(map[string]string{"io.containerd.image.name": want.Tag})))
	Shell{T: t}.Run("sh", "-ec", `cd "$0"; gzip <"$1" >docker.tar.gz; tar -C layout -cf oci.tar .; gzip <oci.tar >oci.tar.gz`, dir, docker).Want(0)
	for _, file := range []string{"docker.tar.gz", "oci.tar", "oci.tar.gz"} {
		sent := Must(io.ReadAll(Must(Open([]string{dir + "/" + file}))(t)[0].open()))(t)
		got := Must(Open([]string{File(t, string(sent))}))(t)[0]
		Equal(t, "what a node gets of "+file, got.Tag+" "+got.ID, want.Tag+" "+want.ID)
	}
}

func TestAPushedImageHasAnotherIDThanALoadedOne(t *testing.T) {
	loaded := Must(Open([]string{File(t, string(dockerArchive(t, "linux", "arm64", "a:1")))}))(t)[0]
	pushed := Must(withOwnID(loaded.image, Must(name.NewTag("registry.example/monok8s:v1"))(t)))(t)
	Contains(t, Must(pushed.ConfigName())(t).String(), "!"+loaded.ID)
}
