package ssh

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/crypto/ssh"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/nodejob"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Start runs a temporary sshd on the node, and generates a login key pair for this sshd alone. The returned stop function deletes the
// sshd's Job at once, and may be called even after an error. If stop is never called, the cluster deletes the Job later.
func (t *Target) Start(ctx context.Context, settings render.Settings, ttl time.Duration, report func(ready.State)) (stop func(), err error) {
	stop = func() {}
	if settings.AuthorizedKeys, t.identity, err = throwawayKey(whoAmI(ctx, t.client)); err != nil {
		return stop, err
	}
	if err := settings.Validate(); err != nil {
		return stop, err
	}
	t.port = firstPort + rand.IntN(1<<16-firstPort)
	job, err := newJob(t.namespace, t.node.Name, t.port, ttl, settings)
	if err != nil {
		return stop, err
	}
	stop, err = nodejob.Runner{
		Client: t.client, What: "the temporary sshd", Report: report,
		Ready: func(ctx context.Context, pod *corev1.Pod) (done bool, err error) {
			t.pod = pod
			t.hostKey, err = t.readHostKey(ctx, pod)
			return t.hostKey != "", t.explain(err)
		},
	}.Start(ctx, job)
	if errors.Is(err, nodejob.ErrIgnored) {
		err = t.kubeletDownError("does not start new pods")
	}
	return stop, err
}

// firstPort is the lowest port that a temporary sshd may listen on. It is above the default port ranges for NodePort Services and for
// outgoing connections.
const firstPort = 61000

// whoAmI returns a description of the current Kubernetes user. The description becomes the comment of the temporary login key, and so
// identifies the user in sshd's audit log on the node.
func whoAmI(ctx context.Context, c *kube.Client) string {
	review, err := c.Typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "an unknown Kubernetes user"
	}
	return "Kubernetes user " + text.Clip(text.Line(review.Status.UserInfo.Username), 300)
}

func throwawayKey(comment string) (authorized string, private []byte, err error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", nil, err
	}
	sshPublic, err := ssh.NewPublicKey(public)
	if err != nil {
		return "", nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("%s %s\n", bytes.TrimSpace(ssh.MarshalAuthorizedKey(sshPublic)), comment), pem.EncodeToMemory(block), nil
}
