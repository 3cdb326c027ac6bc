// Package ssh opens a shell on a node. It finds or starts an sshd on the node, and connects the user's own ssh client to that sshd.
package ssh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/portforward"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
)

// kubeletTimeout limits each request that passes through a kubelet to an existing sshd pod: opening the port-forward, and reading the host
// key from the log.
const kubeletTimeout = 10 * time.Second

// Target identifies a node, and the sshd on that node to which ssh connects.
type Target struct {
	client    *kube.Client
	namespace string
	node      corev1.Node
	// The field pod is the sshd pod to connect to, or nil if there is none yet. The field standing is the pod of the permanently installed
	// sshd on this node, whether or not that pod is ready. It is nil if the node has no such pod.
	pod, standing *corev1.Pod
	hostKey       string
	port          int
	// identity is the private key for logging in to a temporary sshd. It is nil if the installed sshd is used.
	identity []byte
}

// Find looks up a node, and the installed sshd's pod on that node, if any. It fails if the node's kubelet has stopped reporting.
func Find(ctx context.Context, c *kube.Client, namespace, node string) (*Target, error) {
	t := &Target{client: c, namespace: namespace, port: component.SSHPort}
	var pods corev1.PodList
	err := kube.Together(
		func() error { return c.Get(ctx, client.ObjectKey{Name: node}, &t.node) },
		func() error {
			return c.List(ctx, &pods, client.InNamespace(namespace),
				client.MatchingLabels(component.Labels(component.SSHD)), client.MatchingFields{"spec.nodeName": node})
		},
	)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no node %q: see kubectl get nodes", node)
	} else if err != nil {
		return nil, err
	}
	for i := range pods.Items {
		t.standing = &pods.Items[i]
		if kube.PodReady(t.standing) {
			t.pod = t.standing
			break
		}
	}
	// Only Ready=Unknown is an error, because it means that the kubelet has stopped reporting. With Ready=False, the kubelet is running and
	// can still forward a connection to the installed sshd.
	for _, condition := range t.node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown {
			return nil, t.kubeletDownError("has stopped reporting")
		}
	}
	return t, nil
}

// UsesInstalledSSHD reports whether the target uses the installed sshd: its pod on the node is ready, and no temporary sshd has been started.
func (t *Target) UsesInstalledSSHD() bool { return t.pod != nil && t.identity == nil }

// kubeletDownError returns the error for a node whose kubelet is not working. The argument named how describes the symptom, and completes
// the sentence "the kubelet on NODE ...". The error mentions sshd's host port, because connecting to that port is the only way to log in
// without the kubelet.
func (t *Target) kubeletDownError(how string) error {
	address := t.node.Name
	if addresses := t.node.Status.Addresses; len(addresses) > 0 {
		address = addresses[0].Address
	}
	way := "A direct connection is not possible either, because the node has no sshd that was installed with --sshd-host-port"
	if t.standing != nil {
		for _, container := range t.standing.Spec.Containers {
			if container.Name == component.SSHD && len(container.Ports) > 0 && container.Ports[0].HostPort != 0 {
				way = fmt.Sprintf("You may still be able to connect directly, on the host port of the node's sshd: ssh -p %d root@%s", container.Ports[0].HostPort, address)
			}
		}
	}
	return fmt.Errorf("node %s is down, rebooting or disconnected: the kubelet on %[1]s %s, so ssh cannot connect through the API server. %s", t.node.Name, how, way)
}

// readHostKey returns the SSH host key that the pod has printed in its log, or "" if the log does not contain the key.
func (t *Target) readHostKey(ctx context.Context, pod *corev1.Pod) (string, error) {
	container := pod.Labels[component.ComponentLabel]
	log, err := t.client.Typed.CoreV1().Pods(t.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer log.Close()
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		if published, ok := strings.CutPrefix(lines.Text(), component.HostKeyPrefix); ok {
			keys, err := sshkeys.Parse(published)
			return sshkeys.Format(keys), err
		}
	}
	return "", lines.Err()
}

// Dial connects to the sshd.
func (t *Target) Dial(ctx context.Context) (*portforward.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	conn, err := portforward.Dial(ctx, t.client, t.pod, t.port)
	return conn, t.explain(err)
}

// pin sets t.hostKey, the only host key that ssh will trust. It reads the key from the log of the installed sshd's pod, unless the key is
// already known.
func (t *Target) pin(ctx context.Context) (err error) {
	if t.hostKey != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	if t.hostKey, err = t.readHostKey(ctx, t.pod); err == nil && t.hostKey == "" {
		return fmt.Errorf("pod %s has no host key in its log, perhaps because the log was just rotated: try again in 10 minutes, or delete the pod", t.pod.Name)
	}
	return t.explain(err)
}

func (t *Target) explain(err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded), answered && status.ErrStatus.Code >= http.StatusInternalServerError:
		return t.kubeletDownError("does not answer")
	case apierrors.IsNotFound(err), apierrors.IsBadRequest(err):
		return t.kubeletDownError("has not restarted pod " + t.pod.Name + " yet")
	}
	return fmt.Errorf("pod %s: %w", t.pod.Name, err)
}
