package probe

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/portforward"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// maxControlBytes is the size limit of a response from a pod's control port. That port serves metrics and an agent's saved boot logs (see
// Evidence) over HTTPS.
const maxControlBytes = 4 << 20

// Evidence returns the logs that an agent has saved from a boot that failed its trial. The map's keys are file names.
func Evidence(ctx context.Context, c *kube.Client, agent *corev1.Pod) (files map[string]string, err error) {
	token, err := borrowToken(ctx, c, agent.Namespace, component.EvidenceReader)
	if err != nil {
		return nil, err
	}
	body, err := getFromControlPort(ctx, c, agent, token, component.EvidencePath)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(body, &files)
	return files, err
}

// borrowToken returns a short-lived token for one of our service accounts, with which to authenticate to a pod's control port. The user's
// own credentials are not used, for two reasons: they may be a client certificate, which cannot be sent as a token, and they must never
// reach a node.
func borrowToken(ctx context.Context, c *kube.Client, namespace, account string) (string, error) {
	// 600 seconds is the shortest token lifetime that Kubernetes allows.
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(600))}}
	token, err := c.Typed.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return "", fmt.Errorf("serviceaccount %s is missing: run kubectl monok8s install", account)
	} else if err != nil {
		return "", err
	}
	return token.Status.Token, nil
}

// getFromControlPort sends a GET request to a pod's control port through a port-forward, and returns the response body.
func getFromControlPort(ctx context.Context, c *kube.Client, pod *corev1.Pod, token, path string) (_ []byte, err error) {
	port, declared := portOf(pod, component.ControlPortName)
	if !declared {
		return nil, errors.New("the pod does not declare the HTTPS port that this command connects to: run kubectl monok8s install to update the pod")
	}
	conn, err := portforward.Dial(ctx, c, pod, port)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	var relay sync.WaitGroup
	var relayErr error
	relay.Go(func() { relayErr = conn.Pipe(far, far); _ = far.Close() })
	defer func() {
		_, _ = near.Close(), conn.Close()
		relay.Wait()
		if errors.Is(err, io.EOF) && relayErr != nil { // the port-forward's error explains more than a bare EOF
			err = relayErr
		}
	}()
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil },
		// The certificate is not verified: it may be self-signed, and the API server's port-forward already guarantees which
		// pod answers.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the pod responded with HTTP %d: see kubectl monok8s status", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxControlBytes))
}
