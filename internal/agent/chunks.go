package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/agent/delta"
	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// indexPath is the file that caches the most recent chunk index, so that the agent can reuse the index after a restart and serve it to
// peers. The file holds the image's checksum, followed by the index. The index is verified on every read, so a partly written or lost
// file does no harm.
var indexPath = path.Join(component.AgentStateDir, "index")

// writeChunks stages a chunked image. Before it writes to the idle slot, it verifies the chunk index against the checksum in
// spec.image.index, and checks that the image fits in the slot.
func (r stager) writeChunks(ctx context.Context, idle destination, t *transfer) error {
	t.setActivity("fetching the image's chunk index")
	index, err := r.findIndex(ctx, t.file)
	if err != nil {
		return err
	}
	size := index.Offset(index.Len())
	if err := idle.Holds(size); err != nil {
		return err
	}
	places := delta.Places{Idle: idle.Slot, Server: t.file, Moved: r.moved, SourceFailed: func(err error) { r.sourceFailed(ctx, err) }}
	places.Patches = r.patches(t.file, index)
	for _, peer := range r.object.Spec.Download.Peers {
		r.giveIndex(ctx, peer, index)
		places.Peers = append(places.Peers, r.peerFile(peer, imageRoute))
	}
	if idle.running != "" {
		if running, err := slot.OpenReader(r.host.root, idle.running); err != nil {
			r.Logger.WarnContext(ctx, "cannot open the running slot to copy chunks from it", "error", err)
		} else {
			defer running.Close()
			places.Running = running
		}
	}
	staging, indexBytes := delta.New(index, places), t.file.Received()
	t.setMeasure(func() (v1alpha1.Sources, int64, int64) {
		sources, left := staging.Progress()
		sources.Server += indexBytes
		return sources, index.Frame(index.Len()) + indexBytes, left
	})

	t.setActivity("searching the node's slots for reusable chunks")
	inPlace, err := staging.Scan(ctx)
	if err != nil {
		return err
	}
	r.journal.noteProgress(inPlace)
	if err := idle.beforeWrite(); err != nil {
		return err
	}
	t.setActivity(downloading)
	if err := r.act("slot write", func() error { return errors.Join(staging.Fill(ctx), idle.Sync()) }); err != nil {
		return fmt.Errorf("%w; the chunks that were already written are kept for a retry", err)
	}
	if !idle.takesProgram && osimage.IsProgram(idle) {
		return errors.New("the catalog's entry is a program, but this node's boot hook takes an image of a whole partition")
	}
	t.setActivity(readingBack)
	r.journal.Content, err = idle.ReadBack(ctx, size, staging.Checker(), r.moved)
	return err
}

// findIndex returns the chunk index from the first source that has it: the local cache, then each peer, then the server. It saves a
// downloaded index in the cache.
func (r stager) findIndex(ctx context.Context, server *download.Remote) (index *chunk.Index, err error) {
	image, checksum := r.object.Spec.Image, r.object.Spec.Image.Index
	if index, err = r.host.readIndex(image); err == nil {
		return index, nil
	}
	for _, peer := range r.object.Spec.Download.Peers {
		limited, cancel := context.WithTimeout(ctx, stallTimeout)
		index, err = fetchIndex(limited, r.peerFile(peer, indexRoute), checksum)
		cancel()
		if err == nil {
			break
		}
		r.sourceFailed(ctx, err)
	}
	if index == nil {
		if index, err = fetchIndex(ctx, server, checksum); err != nil {
			return nil, err
		}
	}
	if err := r.host.writeIndex(image, index); err != nil {
		r.Logger.WarnContext(ctx, "cannot cache the chunk index on the node", "error", err)
	}
	return index, nil
}

// fetchIndex downloads the chunk index from the end of a file, and verifies it against checksum.
func fetchIndex(ctx context.Context, file *download.Remote, checksum string) (index *chunk.Index, err error) {
	size, err := file.Size(ctx)
	if err != nil {
		return nil, err
	}
	footer, err := file.ReadRange(ctx, max(size-chunk.FooterSize, 0), size)
	if err != nil {
		return nil, err
	}
	indexSize, err := chunk.IndexSize(footer)
	if err == nil {
		var encoded []byte
		if encoded, err = file.ReadRange(ctx, max(size-indexSize, 0), size); err != nil {
			return nil, err
		}
		index, err = chunk.ParseIndex(encoded, checksum)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the image at %s: %w", download.Redact(file.URL), err)
	}
	return index, nil
}

// readIndex returns the cached index, and fails unless both image.Checksum and image.Index (the index's checksum) match the cached file.
//
// Checking image.Index alone is not enough. A user may copy an older image's catalog entry for a new image, and forget to update the
// index's checksum. The older image's cached index would then be accepted for the new image.
func (h host) readIndex(image v1alpha1.Image) (*chunk.Index, error) {
	path, err := h.path(indexPath)
	if err != nil {
		return nil, err
	}
	kept, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return chunk.ParseIndex(bytes.TrimPrefix(kept, []byte(image.Checksum)), image.Index)
}

func (h host) writeIndex(image v1alpha1.Image, index *chunk.Index) error {
	path, err := h.path(indexPath)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(strings.NewReader(image.Checksum), bytes.NewReader(index.Encoded())))
	return errors.Join(err, file.Sync(), file.Close())
}
