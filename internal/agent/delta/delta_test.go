package delta

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// memory is an in-memory slot or remote file.
type memory struct {
	mu       sync.Mutex
	data     []byte
	written  int
	requests atomic.Int64
	// failAfter is how many bytes may be written before writes fail. 0 means no limit.
	failAfter int
}

func (m *memory) ReadAt(p []byte, offset int64) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.NewReader(m.data).ReadAt(p, offset)
}

func (m *memory) WriteAt(p []byte, offset int64) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.written += len(p)
	if m.failAfter > 0 && m.written > m.failAfter {
		copy(m.data[offset:], p[:len(p)/2])
		return 0, errors.New("the power is cut")
	}
	return copy(m.data[offset:], p), nil
}

func (m *memory) Range(_ context.Context, start, end int64) io.ReadCloser {
	m.requests.Add(1)
	return io.NopCloser(io.NewSectionReader(m, start, end-start))
}

func slot(content ...[]byte) *memory {
	m := &memory{data: bytes.Repeat([]byte{0xa5}, 8<<20)}
	copy(m.data, slices.Concat(content...))
	return m
}

type packed struct {
	image []byte
	file  *memory
	index *chunk.Index
}

func pack(t *testing.T, content ...[]byte) packed {
	t.Helper()
	var file bytes.Buffer
	image := slices.Concat(content...)
	sum := Must(chunk.Pack(&file, bytes.NewReader(image)))(t)
	size := Must(chunk.IndexSize(file.Bytes()[file.Len()-chunk.FooterSize:]))(t)
	return packed{image, &memory{data: file.Bytes()}, Must(chunk.ParseIndex(file.Bytes()[file.Len()-int(size):], sum))(t)}
}

// stage writes the image to idle, and returns how many KiB came from the server. If staging succeeds, stage also checks the slot's content
// and the byte counts.
func (p packed) stage(t *testing.T, idle *memory, places Places) (int, error) {
	t.Helper()
	places.Idle, places.Server, places.Moved, places.SourceFailed = idle, cmp.Or[Remote](places.Server, p.file), func() {}, func(error) {}
	s := New(p.index, places)
	Must(s.Scan(t.Context()))(t)
	err := s.Fill(t.Context())
	from, left := s.Progress()
	if err == nil {
		p.wantImageIn(t, idle)
		Equal(t, "bytes accounted for", from.IdleSlot+from.RunningSlot+from.Peers+from.Server+left, p.index.Frame(p.index.Len()))
		Must(s.Checker().Write(idle.data))(t)
	}
	return int(from.Server >> 10), err
}

// wantImageIn fails the test unless the slot's content begins with the image.
func (p packed) wantImageIn(t *testing.T, idle *memory) {
	t.Helper()
	if got := idle.data[:len(p.image)]; !bytes.Equal(got, p.image) {
		t.Fatalf("the image in the slot: got %s, want %s", Checksum(got), Checksum(p.image))
	}
}

var a, b, c, zeros = Noise(1, 2<<10), Noise(2, 2<<10), Noise(3, 1<<10), make([]byte, 1<<20)

func TestEachChunkComesFromTheNearestPlace(t *testing.T) {
	p := pack(t, a, zeros, b, a[:1<<20])
	damaged := slot(p.image)
	damaged.data[3<<20+5]++
	// The image above is a concatenation of parts (a, zeros, b and the start of a). A chunk that spans two parts may be in neither slot,
	// and must then be downloaded. seams is how many KiB of download the test allows for such chunks.
	const seams = 700
	for name, test := range map[string]struct {
		idle     *memory
		places   Places
		min, max int
	}{
		"nowhere, and twins once": {slot(), Places{}, 4096, 4096 + seams},
		"in place":                {slot(p.image), Places{}, 0, 0},
		"lower in the idle slot":  {slot(a[8192:], zeros, b), Places{}, 8, seams},
		"higher in the idle slot": {slot(c[:8192], p.image), Places{}, 0, seams},
		"in the running slot":     {slot(), Places{Running: slot(c, b, a)}, 0, seams},
		"half in each":            {slot(a), Places{Running: slot(c, b)}, 0, seams},
		"a changed running slot":  {slot(), Places{Running: damaged}, 4, seams},
		"a peer":                  {slot(), Places{Peers: []Remote{slot(p.image)}}, 0, 0},
		"a wrong and a dead peer": {slot(), Places{Peers: []Remote{slot(c), &memory{}, damaged}}, 4, 256},
	} {
		if kib := Must(p.stage(t, test.idle, test.places))(t); kib < test.min || kib > test.max {
			t.Errorf("%s: %d KiB came from the server, want %d to %d", name, kib, test.min, test.max)
		}
	}
}

type silentPeer struct{}

func (silentPeer) Range(ctx context.Context, _, _ int64) io.ReadCloser {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	return r
}

func TestASilentPeerCostsOnlyItsTimeout(t *testing.T) {
	p := pack(t, a, b)
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		Must(p.stage(t, slot(), Places{Peers: []Remote{silentPeer{}}}))(t)
		Equal(t, "the wait", time.Since(began), peerTimeout)
	})
}

// farServer simulates a server with high latency. It delays each request, and records the highest number of concurrent requests.
type farServer struct {
	*memory

	delay      time.Duration
	open, most int
}

func (f *farServer) Range(ctx context.Context, start, end int64) io.ReadCloser {
	f.mu.Lock()
	f.open++
	f.most = max(f.most, f.open)
	f.mu.Unlock()
	time.Sleep(f.delay)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open--
	return f.memory.Range(ctx, start, end)
}

func TestShortRequestsGoSideBySideOnlyWhileAnswersAreQuick(t *testing.T) {
	image := func(build string) (blocks [][]byte) {
		for i := range 100 {
			directory := fmt.Appendf(make([]byte, 4084), "\x00\x00\x00\x00\x0c\x00\x00\xde%s%03d", build, i)
			blocks = append(blocks, a[i<<12:][:1<<12], directory)
		}
		return blocks
	}
	p := pack(t, image("b")...)
	for delay, want := range map[time.Duration]int{100 * time.Millisecond: shortInFlight, 5 * time.Second: 1} {
		synctest.Test(t, func(t *testing.T) {
			server := &farServer{memory: p.file, delay: delay}
			Must(p.stage(t, slot(image("a")...), Places{Server: server}))(t)
			Equal(t, "requests at once", server.most, want)
		})
	}
}

func TestWhatIsInPlaceIsNotWrittenAndNeighboursShareARequest(t *testing.T) {
	p, idle := pack(t, a, b, zeros), slot(a, c, c, zeros)
	Must(p.stage(t, idle, Places{}))(t)
	if limit := len(b) + 2*chunk.MaxSize; idle.written > limit {
		t.Fatalf("bytes written: got %d, want at most %d", idle.written, limit)
	}
	if requests := p.file.requests.Load(); requests > 2 {
		t.Fatalf("requests: got %d, want at most 2", requests)
	}
}

func TestAWrongChunkIsNeverTaken(t *testing.T) {
	p := pack(t, a, b)
	p.file.data[len(p.file.data)/2]++
	_, err := p.stage(t, slot(), Places{})
	Contains(t, fmt.Sprint(err), "the image is corrupt")

	// Both slots are modified between Scan and Fill, and one of the changes is inside a run of duplicate chunks. Fill must still produce
	// the correct image.
	p, idle, running := pack(t, a, zeros, b), slot(a, zeros), slot(b)
	s := New(p.index, Places{Idle: idle, Running: running, Server: p.file, Moved: func() {}})
	Must(s.Scan(t.Context()))(t)
	idle.data[1<<20]++
	idle.data[len(a)+len(zeros)/2]++
	running.data[1<<20]++
	Check(t, s.Fill(t.Context()))
	p.wantImageIn(t, idle)
	idle.data[100]++
	_, err = s.Checker().Write(idle.data)
	Contains(t, fmt.Sprint(err), "differs from the data that was written")
}

func TestAnyMixOfSlotsAndCutsEndsInTheImage(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		mix := func() (content [][]byte) {
			for range 1 + random.IntN(6) {
				part := [][]byte{a, b, c, zeros}[random.IntN(4)]
				content = append(content, part[random.IntN(64)<<12:][:(1+random.IntN(128))<<12])
			}
			return content
		}
		p, idle, running := pack(t, append(mix(), a[:random.IntN(5000)])...), slot(mix()...), slot(mix()...)
		for range 3 {
			idle.written, idle.failAfter = 0, 1+random.IntN(len(p.image))
			_, _ = p.stage(t, idle, Places{Running: running})
		}
		idle.failAfter = 0
		Must(p.stage(t, idle, Places{Running: running}))(t)
		Equal(t, "KiB fetched once it is whole", Must(p.stage(t, idle, Places{}))(t), 0)
	}
}

func TestAPeerGivesNothingButTheImage(t *testing.T) {
	p := pack(t, a, []byte("end"))
	changed := slot(p.image, []byte("a password"))
	Equal(t, "the image", Checksum(Must(io.ReadAll(Image(p.index, changed)))(t)), Checksum(p.image))
	copy(changed.data[1<<20:], "a password")
	Equal(t, "the offset of the node's own data in what is sent", bytes.Index(Must(io.ReadAll(Image(p.index, changed)))(t), []byte("a password")), -1)
}
