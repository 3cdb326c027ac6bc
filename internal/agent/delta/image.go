package delta

import (
	"io"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
)

// Image returns a reader of the image in a slot, to be served to a peer. The reader returns zeros for a chunk that no longer matches the
// index. This avoids leaking private data that the node may have written to that part of its running slot.
func Image(index *chunk.Index, slot io.ReaderAt) io.ReadSeeker {
	return io.NewSectionReader(&checkedImage{index: index, slot: slot, held: -1, buffer: make([]byte, chunk.MaxSize)}, 0, index.Offset(index.Len()))
}

type checkedImage struct {
	index *chunk.Index
	slot  io.ReaderAt
	// held is the number of the chunk that buffer holds, or -1 before the first read.
	held   int
	buffer []byte
}

func (c *checkedImage) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		at := offset + int64(n)
		i := c.index.At(at)
		data := c.buffer[:c.index.Key(i).Size()]
		if i != c.held {
			if got, _ := c.slot.ReadAt(data, c.index.Offset(i)); !c.index.Holds(i, data[:got]) {
				clear(data)
			}
			c.held = i
		}
		n += copy(p[n:], data[at-c.index.Offset(i):])
	}
	return n, nil
}
