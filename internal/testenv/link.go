package testenv

import (
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	xrate "golang.org/x/time/rate"
)

// Link is a TCP proxy that simulates a slow network link with high latency. It counts the connections, and the total bytes in both
// directions.
type Link struct {
	Address            string
	Connections, Bytes atomic.Int64

	open sync.Map
}

// Cut closes all open connections.
func (l *Link) Cut() {
	for conn := range l.open.Range {
		_ = conn.(net.Conn).Close()
		l.open.Delete(conn)
	}
}

// NewLink starts a Link that forwards to the target address. The Link delays each new connection by roundTrip, and delays data by half of
// roundTrip in each direction. The parameter `rate` is the bandwidth of each direction in bytes per second, which all connections share.
// A rate of 0 means no limit.
func NewLink(t testing.TB, target string, roundTrip time.Duration, rate int) *Link {
	listener := Listen(t, "127.0.0.1")
	l := &Link{Address: listener.Addr().String()}
	up, down := xrate.NewLimiter(xrate.Inf, 0), xrate.NewLimiter(xrate.Inf, 0)
	size := 64 << 10
	if rate > 0 {
		size = 1000
		up, down = xrate.NewLimiter(xrate.Limit(rate), size), xrate.NewLimiter(xrate.Limit(rate), size)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.Connections.Add(1)
			go func() {
				time.Sleep(roundTrip)
				if far, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", target); err == nil {
					l.open.Store(far, true)
					go l.carry(near, far, roundTrip/2, down, size)
					l.carry(far, near, roundTrip/2, up, size)
				}
			}()
		}
	}()
	return l
}

func (l *Link) carry(to io.WriteCloser, from io.Reader, delay time.Duration, limit *xrate.Limiter, size int) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 4096)
	go func() {
		defer close(wire)
		buffer := make([]byte, size)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			l.Bytes.Add(int64(n))
			time.Sleep(limit.ReserveN(time.Now(), n).Delay())
			wire <- packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}
