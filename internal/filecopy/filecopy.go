// Package filecopy implements both sides of cp: it packs a file or a folder into a stream, and unpacks a stream at its
// destination. The same code runs on the user's machine and in the sshd pod. A receiver trusts nothing in the stream.
//
// The stream is a tar archive. It holds the source under the name "item", and then an empty file "end", which shows that nothing was cut off.
package filecopy

import "errors"

// Protocol is the version of the stream format, and must be raised when the format changes. The plugin passes it to the node's
// side, which may be another build.
const Protocol = "1"

const itemName, endName = "item", "end"

// ErrCutOff says that a stream ended before its last entry.
var ErrCutOff = errors.New("the copy was cut off")

// Observer receives the progress and the warnings of a copy.
type Observer struct {
	// Progress is given the bytes of file content so far. total is 0 for a folder.
	Progress func(done, total int64)
	// Warn is called for anything that is not copied exactly.
	Warn func(string)
}

// meter reports what is written to it as progress.
type meter struct {
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.report(m.done, m.total)
	return len(p), nil
}
