// Package filecopy is both ends of cp: it packs a file or a folder into a stream, and puts a stream in its place.
// The same code runs on the laptop and in the sshd pod. A receiver trusts nothing in the stream.
//
// The stream is a tar archive. It holds the source under the name "item", and then an empty file "end", which shows that nothing was cut off.
package filecopy

import "errors"

// Protocol is raised when the stream changes. The plugin passes it to the node's end, which may be another build.
const Protocol = "1"

const itemName, endName = "item", "end"

// ErrCutOff says that a stream ended before its last entry.
var ErrCutOff = errors.New("the copy was cut off")

// Observer is told how a copy goes.
type Observer struct {
	// Progress is given the bytes of file content so far. total is 0 for a folder.
	Progress func(done, total int64)
	// Warn is told of whatever is not copied as it is.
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
