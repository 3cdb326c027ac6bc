package testenv

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

// Noise returns kib KiB of incompressible data, which depends only on the seed.
func Noise(seed byte, kib int) []byte {
	noise := make([]byte, kib<<10)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise)
	return noise
}

// Served is an HTTP handler that serves Content, and supports range requests. It counts the requests, and the bytes in the response bodies.
type Served struct {
	Content         []byte
	Bytes, Requests atomic.Int64
}

func (s *Served) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	http.ServeContent(counting{w, &s.Bytes}, r, "", time.Time{}, bytes.NewReader(s.Content))
}

type counting struct {
	http.ResponseWriter

	bytes *atomic.Int64
}

func (c counting) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

// Relinked returns a copy of an image with the kind of changes that relinking a program makes: a few bytes are inserted at the start, and
// every 200th byte is changed. As a result, the copy shares no chunk with the original.
func Relinked(image []byte) []byte {
	changed := append([]byte("a few new bytes"), image...)
	for i := 100; i < len(changed); i += 200 {
		changed[i] += 0x90
	}
	return changed
}
