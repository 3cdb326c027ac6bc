// Package portforward connects to a pod's port through the API server's port-forward.
package portforward

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Conn is one connection to a pod.
type Conn struct {
	session httpstream.Connection
	data    httpstream.Stream
	// failure receives the kubelet's error message if the kubelet could not forward the port. The channel is closed when the kubelet's
	// error stream ends.
	failure chan error
}

// Dial opens a connection to a port on the pod's loopback address.
func Dial(ctx context.Context, c *kube.Client, pod *corev1.Pod, port int) (*Conn, error) {
	type result struct {
		conn *Conn
		err  error
	}
	// The client-go dialers take no context, so the dial runs in a goroutine. If ctx ends first, that goroutine is left running, and
	// closes the connection if the dial later succeeds.
	done := make(chan result)
	go func() {
		conn, err := dial(c, pod, port)
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func dial(c *kube.Client, pod *corev1.Pod, port int) (*Conn, error) {
	url := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	url.RawQuery = "" // drop the timeout parameter, which is meant for single requests and not for a long session
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	// If the server refuses the connection, the dialer's error holds only the text of the response. Wrap the transport to record the HTTP
	// status code too, so that callers can recognize errors such as Forbidden.
	var code int
	noting := kube.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
		response, err := transport.RoundTrip(r)
		if err == nil {
			code = response.StatusCode
		}
		return response, err
	})
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: noting}, http.MethodPost, url)
	session, _, err := portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil && code >= http.StatusBadRequest {
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Code: int32(code), Message: err.Error()}}
	} else if err != nil {
		return nil, err
	}

	types := []string{corev1.StreamTypeError, corev1.StreamTypeData}
	streams := make([]httpstream.Stream, len(types))
	for i, streamType := range types {
		header := http.Header{}
		header.Set(corev1.StreamType, streamType)
		header.Set(corev1.PortHeader, strconv.Itoa(port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = session.CreateStream(header); err != nil {
			return nil, errors.Join(err, session.Close())
		}
	}
	conn := &Conn{session: session, data: streams[1], failure: make(chan error, 1)}
	go func() {
		defer close(conn.failure)
		if message, _ := io.ReadAll(io.LimitReader(streams[0], 4096)); len(message) > 0 {
			conn.failure <- errors.New(string(message))
			_ = conn.Close()
		}
	}()
	return conn, nil
}

// Read reads from the pod. If the read fails and the kubelet has given a reason, that reason is the error.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.data.Read(p)
	if err == nil {
		return n, nil
	}
	// If the port-forward failed, the kubelet explains why on the error stream. That message may arrive just after the data stream has
	// ended, so wait briefly for it.
	const reasonWait = 250 * time.Millisecond
	select {
	case failure := <-c.failure:
		return n, cmp.Or(failure, err)
	case <-time.After(reasonWait):
		return n, err
	}
}

func (c *Conn) Write(p []byte) (int, error) { return c.data.Write(p) }

// Close ends the connection in both directions.
func (c *Conn) Close() error {
	// Reset the data stream first, because unread data would block the session's shutdown.
	_ = c.data.Reset()
	return c.session.Close()
}

// Pipe copies data in both directions between the pod and a local peer, until the pod closes the connection.
func (c *Conn) Pipe(from io.Reader, to io.Writer) error {
	go func() {
		// When this copy ends, at EOF or on an error, close the sending half of the stream so that the pod sees EOF. The copy in the other
		// direction continues until the pod closes its half.
		_, _ = io.Copy(c, from)
		_ = c.data.Close()
	}()
	_, err := io.Copy(to, c)
	return err
}
