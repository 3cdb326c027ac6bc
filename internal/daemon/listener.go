package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Off is the address that turns a listener off.
const Off = "0"

// Listener is a bound port. A nil Listener stands for a listener that is turned off.
type Listener struct {
	net.Listener

	name string
}

// Listen binds a TCP address, or returns a nil Listener if the address is Off. The argument `name` identifies the listener in logs. Error
// messages refer to the address by its flag, which is assumed to be --NAME-addr, such as --health-addr.
func Listen(ctx context.Context, name, address string) (*Listener, error) {
	if address == Off {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("--%s-addr %q is not HOST:PORT, :PORT or %s (which turns the listener off)", name, address, Off)
	}
	l, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s-addr %s: %w", name, address, err)
	}
	return &Listener{l, name}, nil
}

// Release closes the listener, whether or not Serve was called for it. It does nothing if l is nil.
func (l *Listener) Release() {
	if l != nil {
		_ = l.Close()
	}
}

// Serve adds a task that serves HTTP on l, unless l is turned off. timeout limits the reading of a
// request, and also the writing of its response.
func (tasks Tasks) Serve(l *Listener, handler http.Handler, timeout time.Duration, log *slog.Logger) {
	if l == nil {
		return
	}
	tasks[l.name+" listener"] = func(ctx context.Context) error {
		server := &http.Server{
			Handler:           handler,
			ReadHeaderTimeout: 10 * time.Second,
			ReadTimeout:       timeout,
			WriteTimeout:      timeout,
			IdleTimeout:       90 * time.Second,
			MaxHeaderBytes:    1 << 20,
			// Any client can make the server log an error, for example by failing a TLS handshake, so these errors go to the debug level.
			ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelDebug),
			BaseContext: func(net.Listener) context.Context { return ctx },
		}
		log.InfoContext(ctx, "listener started", "listener", l.name, "address", l.Addr().String())
		defer log.InfoContext(ctx, "listener stopped", "listener", l.name, "address", l.Addr().String())

		served := make(chan error, 1)
		go func() { served <- server.Serve(l) }()
		select {
		case err := <-served:
			return errors.Join(err, server.Close())
		case <-ctx.Done():
		}
		// Handlers return when ctx ends, so only a slow client can make Shutdown time out. In that case the client's connection is closed, and
		// the task still succeeds.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
		<-served
		return nil
	}
}
