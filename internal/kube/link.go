package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// silenceLimit is how long a request waits while no data arrives from the server. It must be less than 30 seconds, because client-go
	// sends an HTTP/2 ping after 30 seconds of silence. With a longer limit, the replies to the pings would count as data, and a stuck
	// request would never be canceled.
	silenceLimit = 25 * time.Second
	// loginLimit leaves a person time to log in with a browser.
	loginLimit = 3 * time.Minute
)

var (
	errSilence    = fmt.Errorf("nothing has arrived for %s", silenceLimit)
	errLoginHangs = errors.New("the credential plugin has not answered in time")
)

// LoginError means that no credentials could be obtained, so the request was not sent.
type LoginError struct{ error }

func (e LoginError) Unwrap() error { return e.error }

// link is a transport for slow networks. If many requests start together, the first logs in (obtains credentials, for example from a
// credential plugin) and connects while the others wait, so that this work is done only once. A link does not limit the total time of a
// request. Instead, it cancels a request when no data has arrived on any of the link's connections for silenceLimit.
type link struct {
	next http.RoundTripper
	// lastRead is the time at which a read from any connection last returned, in nanoseconds since l.epoch.
	lastRead atomic.Int64
	epoch    time.Time
	// connections counts the connections that have been opened.
	connections atomic.Int64
	// logins counts the requests that wait for credentials, including those that their callers have given up.
	logins atomic.Int32

	mu sync.Mutex
	// first is the initial connection attempt, which all other requests wait for. The field is reset to nil if the attempt fails.
	first *attempt
}

type attempt struct {
	done chan struct{}
	err  error
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// trackReads returns a dialer whose connections update l.lastRead.
func (l *link) trackReads(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		l.connections.Add(1)
		return trackedConn{conn, l}, nil
	}
}

type trackedConn struct {
	net.Conn

	link *link
}

func (c trackedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.link.lastRead.Store(int64(time.Since(c.link.epoch)))
	return n, err
}

// WrappedRoundTripper returns the underlying transport, so that client-go can close that transport's idle connections.
func (l *link) WrappedRoundTripper() http.RoundTripper { return l.next }

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	connected, err := l.awaitTurn(r.Context())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must always close the body
		}
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	// Start the silenceLimit timer only after the login, because a credential plugin may wait for the user to log in with a browser. The
	// transport asks for a connection only once the login is done, so the GetConn and GotConn hooks below start the timer.
	var loggedIn atomic.Bool
	watching, stopWatching := context.WithCancel(ctx)
	startClock := func() {
		if loggedIn.CompareAndSwap(false, true) {
			l.logins.Add(-1)
			go l.watch(watching, cancel)
		}
	}
	l.logins.Add(1)
	patience := time.AfterFunc(loginLimit, func() {
		if !loggedIn.Load() {
			cancel(errLoginHangs)
		}
	})
	defer patience.Stop()
	response, err := l.send(r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { startClock() },
		GotConn: func(httptrace.GotConnInfo) { startClock(); connected(nil) },
	})), &loggedIn)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		if ctx.Err() == nil && !loggedIn.Load() {
			err = LoginError{err}
		}
		stopWatching()
		cancel(nil)
		connected(err)
		return nil, err
	}
	connected(nil)
	// A healthy Kubernetes watch can be silent for a long time, so silenceLimit does not apply to its response body.
	if r.URL.Query().Has("watch") {
		stopWatching()
	}
	response.Body = body{response.Body, func() { stopWatching(); cancel(nil) }}
	return response, nil
}

// send returns when the request's context ends, even during a login. client-go would wait for a credential plugin for ever.
func (l *link) send(r *http.Request, loggedIn *atomic.Bool) (*http.Response, error) {
	var response *http.Response
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if response, err = l.next.RoundTrip(r); !loggedIn.Load() { //nolint:bodyclose // the caller closes it, or the end of the context does
			l.logins.Add(-1)
		}
	}()
	select {
	case <-done:
	case <-r.Context().Done():
		if !loggedIn.Load() {
			return nil, r.Context().Err()
		}
		<-done
	}
	return response, err
}

// awaitTurn lets the first request proceed at once, and blocks every other request until the first has connected. If the first request
// fails to connect, the blocked requests get the same error. If it is canceled, one of them becomes the first request instead.
//
// Each caller must pass the result of its connection attempt to the returned function. For the first request, that function unblocks the
// other requests. For the other requests, it does nothing.
func (l *link) awaitTurn(ctx context.Context) (connected func(error), err error) {
	l.mu.Lock()
	first := l.first
	if first == nil {
		first = &attempt{done: make(chan struct{})}
		l.first = first
		l.mu.Unlock()
		var once sync.Once
		return func(err error) { once.Do(func() { l.finish(first, err) }) }, nil
	}
	l.mu.Unlock()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-first.done:
	}
	// If the first request was canceled, connecting may still work, so try again. The current request may now become the first.
	if errors.Is(first.err, context.Canceled) {
		return l.awaitTurn(ctx)
	}
	return func(error) {}, first.err
}

// finish passes the first request's result to the requests that wait in awaitTurn. After a failure, the next request tries to connect
// again. The exception is a failed login, which is remembered for 2 seconds, so that requests that start slightly later share the error,
// and do not each run the login again.
func (l *link) finish(first *attempt, err error) {
	forget := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.first = nil
	}
	if _, login := errors.AsType[LoginError](err); login {
		time.AfterFunc(2*time.Second, forget)
	} else if err != nil {
		forget()
	}
	first.err = err
	close(first.done)
}

// watch cancels a request once nothing has arrived on any connection for silenceLimit, unless ctx ends first.
func (l *link) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	for left := silenceLimit; left > 0; left = silenceLimit - (time.Since(l.epoch) - time.Duration(l.lastRead.Load())) {
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
	cancel(errSilence)
}

// body wraps a response body. Closing it stops the request's link.watch goroutine, and releases the request's context.
type body struct {
	io.ReadCloser

	done func()
}

func (b body) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}
