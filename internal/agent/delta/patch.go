package delta

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunkpatch"
)

const (
	// maxOldChunks limits the size of Staging.oldChunks, and so the memory that Scan uses. The limit covers about 8 GiB of data that is in
	// the running slot but not in the new image.
	maxOldChunks = 1 << 17
	// minPatchedBytes is the smallest download for which patches are tried. If fewer bytes are missing, fetching a patch's index costs too
	// much to be worthwhile.
	minPatchedBytes = 128 << 10
)

// Patch is a patch file on the image's server, in the format of package chunkpatch.
type Patch interface {
	Remote
	Index(ctx context.Context) (*chunkpatch.Index, error)
}

// patchPlan is the part of one patch that is worth fetching.
type patchPlan struct {
	file     Patch
	base     *patchBase
	segments []chunkpatch.Segment
	// saving is how many bytes of download the patch saves.
	saving int64
}

// fromPatches picks the patch that saves the most bytes of download, and uses it to build wanted chunks. A missing or damaged patch is not
// an error, because the chunks can still come from the server. A failed write to the slot is an error, and so is the cancellation of ctx.
func (s *Staging) fromPatches(ctx context.Context, patches []Patch, wanted []int32) error {
	var missingBytes int64
	for _, i := range wanted {
		missingBytes += s.frameSize(i)
	}
	if len(s.oldChunks) == 0 || missingBytes < minPatchedBytes {
		return nil
	}
	var best patchPlan
	for _, patch := range patches {
		var index *chunkpatch.Index
		fetchIndex := func() (progressed bool, err error) {
			index, err = patch.Index(ctx)
			return false, err
		}
		if err := s.retryPatch(ctx, fetchIndex); err != nil {
			return err
		} else if index == nil {
			continue
		}
		if plan := s.planPatch(patch, index, wanted); plan.saving > best.saving {
			best = plan
		}
	}
	if best.saving == 0 {
		return nil
	}

	applier, err := chunkpatch.NewApplier(best.base, best.base.size())
	if err != nil {
		return err
	}
	defer applier.Close()
	// s.left counts the bytes that are left to download. While the patch is in use, it counts only the patch's segments. Reset it on
	// return, because an abandoned patch leaves segments that will never be fetched. The caller, Staging.fetch, then adds the size of the
	// chunks that are still missing.
	defer s.left.Store(0)
	for _, segment := range best.segments {
		s.left.Add(segment.End - segment.Start)
	}
	return s.retryPatch(ctx, func() (progressed bool, err error) {
		before := len(best.segments)
		for len(best.segments) > 0 && err == nil {
			err = s.applyRun(ctx, &best, applier)
		}
		return len(best.segments) < before, err
	})
}

// retryPatch calls `try` until a call succeeds or the patch is abandoned. Abandoning a patch is not an error: retryPatch fails only if a
// write to the slot has failed or ctx is done.
//
// A failed call may mean that the server is down, or that the patch is missing or damaged. To tell these cases apart, retryPatch requests
// one byte of the image before it calls `try` again. If the server is down, that request blocks until the server is back. The patch is
// abandoned in two cases:
//   - The request for one byte fails.
//   - That request succeeds, but the next call of `try` fails without making progress.
func (s *Staging) retryPatch(ctx context.Context, try func() (progressed bool, err error)) error {
	for serverIsUp := false; ; serverIsUp = true {
		progressed, err := try()
		if _, writeFailed := errors.AsType[writeError](err); writeFailed || err == nil || ctx.Err() != nil {
			return err
		}
		if (serverIsUp && !progressed) || !s.awaitServer(ctx) {
			s.SourceFailed(fmt.Errorf("cannot fetch the patch: %w", err))
			return nil
		}
	}
}

func (s *Staging) awaitServer(ctx context.Context) (answered bool) {
	body := s.Server.Range(ctx, 0, 1)
	defer body.Close()
	_, err := io.ReadFull(body, make([]byte, 1))
	return err == nil
}

// planPatch selects the segments that are worth fetching. A segment is a part of a patch that builds some chunks from the running slot's
// content. Fetching a segment is worthwhile if that costs fewer bytes than downloading the wanted chunks that the segment can build.
func (s *Staging) planPatch(file Patch, index *chunkpatch.Index, wanted []int32) patchPlan {
	plan := patchPlan{file: file, base: s.locate(index.Bases)}
	for _, segment := range index.Segments {
		saving := segment.Start - segment.End
		for _, target := range segment.Targets {
			_, isWanted := slices.BinarySearch(wanted, s.chunks[target.Chunk].first)
			if isWanted && !slices.ContainsFunc(target.Needs, plan.base.lacks) {
				saving += s.frameSize(target.Chunk)
			}
		}
		if saving > 0 {
			plan.segments, plan.saving = append(plan.segments, segment), plan.saving+saving
		}
	}
	return plan
}

// applyRun fetches the first run of adjacent segments in the plan with one request, and applies those segments. Each segment is removed
// from the plan as soon as it has arrived, so that a retry does not fetch it again.
func (s *Staging) applyRun(ctx context.Context, plan *patchPlan, applier *chunkpatch.Applier) error {
	count := 1
	for count < len(plan.segments) && plan.segments[count].Start == plan.segments[count-1].End {
		count++
	}
	body := plan.file.Range(ctx, plan.segments[0].Start, plan.segments[count-1].End)
	defer body.Close()
	var encoded, output []byte
	for _, segment := range plan.segments[:count] {
		size := int(segment.End - segment.Start)
		encoded = slices.Grow(encoded[:0], size)[:size]
		if _, err := io.ReadFull(body, encoded); err != nil {
			return err
		}
		plan.segments = plan.segments[1:]
		s.left.Add(-int64(size))
		s.server.Add(int64(size))

		outputSize := 0
		for _, target := range segment.Targets {
			outputSize += s.index.Key(int(target.Chunk)).Size()
		}
		output = slices.Grow(output[:0], outputSize)[:outputSize]
		if err := applier.Apply(encoded, output); err != nil {
			s.SourceFailed(fmt.Errorf("cannot apply the patch segment at byte %d: %w", segment.Start, err))
		} else if err := s.putTargets(segment, output); err != nil {
			return err
		}
	}
	return nil
}

// putTargets writes the chunks that a segment has built. It skips a chunk that does not match the image's index, and a chunk that Scan
// has found in a slot.
func (s *Staging) putTargets(segment chunkpatch.Segment, output []byte) error {
	var built atomic.Int64
	for _, target := range segment.Targets {
		data := output[:s.index.Key(int(target.Chunk)).Size()]
		output = output[len(data):]
		if s.chunks[s.chunks[target.Chunk].first].where != nowhere || !s.index.Holds(int(target.Chunk), data) {
			continue
		}
		if err := s.put(target.Chunk, data, &built); err != nil {
			return err
		}
	}
	// The segment's size has already been counted as downloaded from the server. So credit the running slot only with the saving, which is
	// the compressed size of the built chunks minus the size of the segment.
	s.runningSlot.Add(max(built.Load()-(segment.End-segment.Start), 0))
	return nil
}

// patchBase reads a patch's base out of the running slot. The base is the concatenation of the old chunks that the patch copies from.
type patchBase struct {
	slot io.ReaderAt
	// `starts` holds each chunk's offset in the base, and its last element is the size of the base. `places` holds each chunk's offset in
	// the slot, or -1 if the slot lacks the chunk.
	starts, places []int64
}

func (s *Staging) locate(keys []chunk.Key) *patchBase {
	base := &patchBase{slot: s.Running, starts: make([]int64, len(keys)+1), places: make([]int64, len(keys))}
	for i, key := range keys {
		place, found := s.oldChunks[key]
		if !found {
			place = -1
		}
		base.starts[i+1], base.places[i] = base.starts[i]+int64(key.Size()), place
	}
	return base
}

func (b *patchBase) size() int64 { return b.starts[len(b.places)] }

func (b *patchBase) lacks(i int32) bool { return b.places[i] < 0 }

// ReadAt reads a range that must lie within the base. It never fails: where the slot lacks a chunk or cannot be read, that part of p is
// left unchanged.
func (b *patchBase) ReadAt(p []byte, offset int64) (int, error) {
	next, _ := slices.BinarySearch(b.starts, offset+1)
	for rest := p; len(rest) > 0; next++ {
		part := rest[:min(int64(len(rest)), b.starts[next]-offset)]
		if place := b.places[next-1]; place >= 0 {
			// A read error can be ignored, because putTargets verifies every chunk that is built from this data.
			_, _ = b.slot.ReadAt(part, place+offset-b.starts[next-1])
		}
		rest, offset = rest[len(part):], offset+int64(len(part))
	}
	return len(p), nil
}
