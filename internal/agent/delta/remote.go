package delta

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
)

// Remote is a file on another machine.
type Remote interface {
	Range(ctx context.Context, start, end int64) io.ReadCloser
}

const (
	// inFlight is how many long requests (for more than shortRequest bytes) run concurrently. Concurrent requests keep a high-latency link
	// busy. A single HTTP request for several ranges would also keep the link busy, but few servers support such requests.
	inFlight = 4
	// A request for at most shortRequest bytes, such as one directory block of a file system, spends nearly all its time on latency. Many
	// such requests should therefore run at once, so they have their own, larger pool of workers.
	//
	// The pool starts with one worker, because many simultaneous handshakes would all time out on a very slow link. Each short request that
	// completes within quickAnswer adds a worker, up to shortInFlight workers.
	shortRequest, shortInFlight, quickAnswer = 16 << 10, 28, time.Second
	// maxRequest is the approximate size limit of one request, in bytes. The limit spreads a long run of chunks over the workers, and
	// limits how much of a download is lost in a power cut.
	maxRequest = 2 << 20
	// peerTimeout is how long one request to a peer may take. A peer that takes longer is abandoned as too slow.
	peerTimeout = 30 * time.Second
)

// fetch downloads and writes the wanted chunks. It asks each peer in turn for the chunks that are still missing, then tries a patch, and
// gets the remaining chunks from the server.
func (s *Staging) fetch(ctx context.Context, wanted []int32, patches []Patch) error {
	for _, peer := range s.Peers {
		err := s.request(ctx, wanted, s.index.Offset, func(ctx context.Context, run []int32, buffer []byte) error {
			return s.fromPeer(ctx, peer, run, buffer)
		})
		if _, writeFailed := errors.AsType[writeError](err); writeFailed || ctx.Err() != nil {
			return err
		} else if err != nil {
			s.SourceFailed(err)
		}
		wanted = s.stillWanted(wanted)
	}
	if err := s.fromPatches(ctx, patches, wanted); err != nil {
		return err
	}
	wanted = s.stillWanted(wanted)
	for _, i := range wanted {
		s.left.Add(s.frameSize(i))
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(inFlight), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(chunk.MaxSize))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return s.request(ctx, wanted, s.index.Frame, func(ctx context.Context, run []int32, buffer []byte) error {
		return s.fromServer(ctx, decoder, run, buffer)
	})
}

func (s *Staging) stillWanted(wanted []int32) []int32 {
	return slices.DeleteFunc(wanted, func(i int32) bool { return s.chunks[i].obtained.Load() })
}

// request groups the wanted chunks into runs of adjacent chunks, and calls `get` once for each run. Several calls run concurrently. `start`
// must return a chunk's offset in the remote file.
func (s *Staging) request(ctx context.Context, wanted []int32, start func(int) int64, get func(context.Context, []int32, []byte) error) error {
	group, ctx := errgroup.WithContext(ctx)
	long, short := make(chan []int32, len(wanted)), make(chan []int32, len(wanted))
	for len(wanted) > 0 {
		n := 1
		for n < len(wanted) && wanted[n] == wanted[n-1]+1 && start(int(wanted[n]))-start(int(wanted[0])) < maxRequest {
			n++
		}
		if from, to := span(wanted[:n], start); to-from <= shortRequest {
			short <- wanted[:n]
		} else {
			long <- wanted[:n]
		}
		wanted = wanted[n:]
	}
	close(long)
	close(short)
	var added atomic.Int32
	var work func(runs chan []int32) error
	work = func(runs chan []int32) error {
		var buffer []byte
		for run := range runs {
			for _, i := range run {
				buffer = slices.Grow(buffer, int(s.frameSize(i))+s.index.Key(int(i)).Size())
			}
			began := time.Now()
			if err := get(ctx, run, buffer[:cap(buffer)]); err != nil {
				return err
			}
			if runs == short && time.Since(began) < quickAnswer && added.Add(1) < shortInFlight {
				group.Go(func() error { return work(short) })
			}
		}
		return nil
	}
	group.Go(func() error { return work(short) })
	for range inFlight {
		group.Go(func() error { return work(long) })
	}
	return group.Wait()
}

func span(run []int32, start func(int) int64) (from, to int64) {
	return start(int(run[0])), start(int(run[len(run)-1]) + 1)
}

// fromPeer fetches a run of chunks from a peer. A chunk that does not match the index is skipped, and is not an error: the peer may be
// serving its running slot, parts of which have changed since the image was written.
func (s *Staging) fromPeer(ctx context.Context, peer Remote, run []int32, buffer []byte) error {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	from, to := span(run, s.index.Offset)
	body := peer.Range(ctx, from, to)
	defer body.Close()
	for _, i := range run {
		data := buffer[:s.index.Key(int(i)).Size()]
		if _, err := io.ReadFull(body, data); err != nil {
			return err
		} else if !s.index.Holds(int(i), data) {
			continue
		}
		if err := s.put(i, data, &s.peers); err != nil {
			return err
		}
	}
	return nil
}

func (s *Staging) fromServer(ctx context.Context, decoder *zstd.Decoder, run []int32, buffer []byte) error {
	from, to := span(run, s.index.Frame)
	body := s.Server.Range(ctx, from, to)
	defer body.Close()
	for _, i := range run {
		frame := buffer[:s.frameSize(i)]
		if _, err := io.ReadFull(body, frame); err != nil {
			return err
		}
		data, err := decoder.DecodeAll(frame, buffer[len(frame):][:0])
		if err != nil || !s.index.Holds(int(i), data) {
			return fmt.Errorf("the image is corrupt: the chunk at byte %d of the server's file does not match the chunk index", s.index.Frame(int(i)))
		}
		if err := s.put(i, data, &s.server); err != nil {
			return err
		}
		s.left.Add(-int64(len(frame)))
	}
	return nil
}
