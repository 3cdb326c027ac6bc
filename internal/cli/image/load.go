package image

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/monok8s/kubectl-monok8s/internal/cli/nodejob"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// stallLimit is how long a load may go without progress before it fails. The limit is long enough for a slow node to unpack the image.
const stallLimit = 5 * time.Minute

// Loader streams images through the API server into the nodes' container runtimes.
type Loader struct {
	Client    *kube.Client
	Namespace string
}

// Target is a node, and the image archive to load on it.
type Target struct {
	Node    string
	Archive *Archive
	// Problem says why the image cannot be loaded on the node. Caveat is a warning to show after a successful load.
	Problem error
	Caveat  string

	// Borrowed is the container image of the loading pod, the temporary pod that receives the archive on the node. The pod cannot use the
	// image that it loads, because the node may not have that image yet.
	Borrowed string

	runtime string
	managed bool
}

// Targets returns a target for each node that matches the selector and, if names is not empty, is listed in names. The borrow argument
// names the image that the loading pod runs in. If it is "", an image that is already on the node is chosen.
func (l Loader) Targets(ctx context.Context, names []string, selector labels.Selector, archives []*Archive, borrow string) ([]Target, error) {
	nodes, err := nodejob.SelectNodes(ctx, l.Client, names, selector)
	targets := make([]Target, len(nodes))
	for i := range nodes {
		targets[i] = newTarget(&nodes[i], archives, borrow)
	}
	return targets, err
}

func newTarget(node *corev1.Node, archives []*Archive, borrow string) Target {
	t, info := Target{Node: node.Name, Borrowed: cmp.Or(borrow, borrowable(node)), managed: component.ManagedNode(node.Labels)}, node.Status.NodeInfo
	t.runtime, _, _ = strings.Cut(info.ContainerRuntimeVersion, "://")
	if i := slices.IndexFunc(archives, func(a *Archive) bool { return a.Architecture == info.Architecture }); i >= 0 {
		t.Archive = archives[i]
	}
	switch {
	case !component.NodeReady(node):
		t.Problem = errors.New("the node is NotReady: run the command again once the node is Ready")
	case info.OperatingSystem != "linux":
		t.Problem = fmt.Errorf("the node's operating system is %q, but monok8s runs only on Linux nodes", info.OperatingSystem)
	case t.Archive == nil:
		t.Problem = fmt.Errorf("there is no image for %s/%s: pass one with --archive", info.OperatingSystem, info.Architecture)
	case t.runtime != "containerd" && t.runtime != "cri-o":
		t.Problem = fmt.Errorf("the node's container runtime %q is neither containerd nor CRI-O: use kubectl monok8s image push", t.runtime)
	case t.Borrowed == "":
		t.Problem = errors.New("the privileged loading pod needs an image that is already on the node, but the node lists no pause image: use --borrow to name an image that you trust")
	case t.runtime == "cri-o":
		t.Caveat = "CRI-O may garbage-collect the image while no pod uses it: add the image to pinned_images in crio.conf"
	}
	return t
}

// Load delivers the image to one node, checks that a pod can start from the image, and adds the managed-node label to the node. It
// reports whether the image had to be sent.
func (l Loader) Load(ctx context.Context, t Target, progress func(state string)) (sent bool, err error) {
	if t.Problem != nil {
		return false, t.Problem
	}
	if sent, err = l.send(ctx, t, progress); err != nil {
		return sent, err
	}
	progress("checking that the image starts")
	if err := nodejob.Run(ctx, l.Client, "the pod that tests the image", newCheck(l.Namespace, t)); err != nil && t.runtime == "cri-o" {
		return sent, fmt.Errorf("%w; loading an archive into CRI-O works only if the node has a podman that shares CRI-O's image store; if the node has none, use kubectl monok8s image push", err)
	} else if err != nil || t.managed {
		return sent, err
	}
	return sent, nodejob.LabelAsManaged(ctx, l.Client, t.Node)
}

// send starts the loading pod, and sends the archive to it. Nothing is sent if the node already has the image, or has no program that can
// import the image. If the pod cannot mount one of the node's directories, send tries once more without mounting /lib64, which some
// distributions lack.
func (l Loader) send(ctx context.Context, t Target, progress func(state string)) (sent bool, err error) {
	var pod *corev1.Pod
	runner := nodejob.Runner{
		Client: l.Client, What: "the loading pod",
		Ready:  func(_ context.Context, running *corev1.Pod) (bool, error) { pod = running; return true, nil },
		Report: func(ready.State) { progress("starting the loading pod") },
	}
	stop, err := runner.Start(ctx, newJob(l.Namespace, t, true))
	if stuck, ok := errors.AsType[*ready.Error](err); ok && stuck.Cause.Reason == ready.FailedMount {
		stop()
		stop, err = runner.Start(ctx, newJob(l.Namespace, t, false))
	}
	defer stop()
	if err != nil {
		return false, err
	}
	return l.stream(ctx, pod, t.Archive, progress)
}

// stream implements the client side of the protocol in load.sh. The transfer can safely be interrupted at any point, because a container
// runtime tags an image only once the image is complete.
func (l Loader) stream(ctx context.Context, pod *corev1.Pod, archive *Archive, progress func(string)) (sent bool, err error) {
	file := archive.open()
	defer file.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("the transfer has made no progress for %s", stallLimit)) })
	defer watchdog.Stop()

	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	var stderr strings.Builder
	attached := make(chan error, 1)
	go func() {
		attached <- l.attach(ctx, pod, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		// Once the attach call has ended, close the pipes, so that the reads and writes below do not block forever.
		_, _ = stdin.Close(), stdout.Close()
	}()
	_, _ = io.WriteString(input, "\n")
	done := false
	for lines := bufio.NewScanner(output); lines.Scan(); {
		done = lines.Text() == "done"
		if lines.Text() == "send" {
			sent = true
			copyInTenths(input, file, archive.Size, func(tenths int) {
				progress(fmt.Sprintf("sending, %d%% of %s", 10*tenths, text.Bytes(archive.Size)))
			}, func() { watchdog.Reset(stallLimit) })
			_ = input.Close()
		}
	}
	_ = output.Close()
	switch err := <-attached; {
	case done:
		return sent, nil
	case ctx.Err() != nil:
		return sent, context.Cause(ctx)
	case err != nil:
		return sent, fmt.Errorf("attaching to pod %s: %w", pod.Name, err)
	}
	return sent, errors.New(cmp.Or(text.Clip(strings.TrimSpace(stderr.String()), 1024), "the connection broke during the transfer: run the command again"))
}

// copyInTenths copies a stream in blocks of 32 KiB. Before each block, it calls reached(n), where n is how many tenths of size it has
// copied, from 0 to 10. After each full block, it calls moved(). It stops at any error without returning the error, because the loading pod
// or the attach call reports the cause more precisely.
func copyInTenths(to io.Writer, from io.Reader, size int64, reached func(tenths int), moved func()) {
	for copied := int64(0); ; moved() {
		reached(int(10 * copied / size))
		n, err := io.CopyN(to, from, 32<<10)
		copied += n
		if err != nil {
			return
		}
	}
}

func (l Loader) attach(ctx context.Context, pod *corev1.Pod, streams remotecommand.StreamOptions) error {
	url := l.Client.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("attach").
		VersionedParams(&corev1.PodAttachOptions{Stdin: true, Stdout: true, Stderr: true}, scheme.ParameterCodec).Timeout(0).URL()
	// SPDY is tried before WebSocket, because on a slow link a WebSocket heartbeat is queued behind the image's data, and times out.
	plain, err := remotecommand.NewSPDYExecutor(l.Client.Config, http.MethodPost, url)
	if err != nil {
		return err
	}
	websocket, err := remotecommand.NewWebSocketExecutor(l.Client.Config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	// A proxy may block SPDY, and the resulting error cannot be recognized by its type. So any error causes a fallback to WebSocket,
	// provided that no data has been sent yet.
	stdin := &readTracker{Reader: streams.Stdin}
	streams.Stdin = stdin
	executor, err := remotecommand.NewFallbackExecutor(plain, websocket, func(error) bool { return !stdin.read.Load() && ctx.Err() == nil })
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// readTracker records whether a stream has been read from.
type readTracker struct {
	io.Reader

	read atomic.Bool
}

func (r *readTracker) Read(p []byte) (int, error) {
	r.read.Store(true)
	return r.Reader.Read(p)
}
