package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Unreachable reports whether err means that the API server could not be reached, or is temporarily unable to serve.
func Unreachable(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		switch status.ErrStatus.Code {
		case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return true
		}
		// Status 500 with an empty Reason field counts as temporary, because the API server responds that way when its own request to etcd
		// fails.
		return apierrors.IsServerTimeout(err) || (status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == "")
	}
	if _, login := errors.AsType[LoginError](err); login {
		return false
	}
	_, transport := errors.AsType[*url.Error](err)
	return transport || utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// Stale reports whether err is a Conflict, NotFound or AlreadyExists error. For a write, these errors mean that the write was based on an
// outdated read, so a retry after a new read can succeed.
func Stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// Explain turns a failure to connect or to log in into a one-line error, even if err joins the errors of
// many requests. It returns any other error unchanged.
func (c *Client) Explain(err error) error {
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("the API server at %s does not accept your credentials; log in again, or check --context", c.Config.Host)
	}
	if login, ok := errors.AsType[LoginError](err); ok {
		return fmt.Errorf("cannot log in to %s: %w; fix the user's credential plugin in the kubeconfig, or check --context", c.Config.Host, login)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && !errors.Is(err, context.Canceled) {
		if c.link.logins.Load() > 0 {
			return fmt.Errorf("cannot log in to %s: %w", c.Config.Host, errLoginHangs)
		}
		return fmt.Errorf("cannot reach the API server at %s: %w; check the network and --context", c.Config.Host, failed.Err)
	}
	return err
}

// Ping returns an error unless the API server is ready and accepts our credentials. As an exception, a Forbidden response counts as
// success: the server has answered, but does not let this user read /readyz.
func (c *Client) Ping(ctx context.Context) error {
	err := c.Typed.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		return nil
	}
	if apierrors.IsInternalError(err) {
		// Replace the server's error, which is long because it lists every readiness check.
		return errors.New("the API server is not ready")
	}
	return c.Explain(err)
}
