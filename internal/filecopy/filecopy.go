// Package filecopy implements both sides of cp: it packs a file or a folder into a stream, and unpacks a stream at its
// destination. The same code runs on the user's machine and in the sshd pod. A receiver trusts nothing in the stream.
//
// The stream is a tar archive. It holds the source under the name "item", followed by an empty file named "end". That last file shows the
// receiver that the stream was not truncated.
package filecopy

import "errors"

// Protocol is the version of the stream format, and must be raised when the format changes. The plugin passes its value of Protocol to the
// program on the node, which may be a different build. That program refuses the copy if its own value differs.
const Protocol = "1"

const itemName, endName = "item", "end"

// ErrCutOff means that a stream ended before its last entry.
var ErrCutOff = errors.New("the copy was interrupted before all data had arrived")

// Observer receives the progress and the warnings of a copy.
type Observer struct {
	// Progress is called with the number of bytes of file content copied so far, and with the total size. The total is 0 if a folder is
	// copied.
	Progress func(done, total int64)
	// Warn is called for a problem that does not stop the copy, such as a skipped file or a setuid bit that is not copied.
	Warn func(string)
}

// meter is an io.Writer that counts the bytes written to it, and reports the count as progress.
type meter struct {
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.report(m.done, m.total)
	return len(p), nil
}
