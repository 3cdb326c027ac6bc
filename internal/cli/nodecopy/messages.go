package nodecopy

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/filecopy"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const maxLineBytes = 64 << 10

// messages is an io.Writer that parses the stderr of the copy command on the node. It passes each warning to the warn callback, sets done
// when it sees the line that marks success, and keeps the beginning of all other output for use in an error message.
type messages struct {
	warn func(string)
	done bool

	pending []byte
	other   text.Head
}

func (m *messages) Write(p []byte) (int, error) {
	m.pending = append(m.pending, p...)
	for {
		line, rest, whole := bytes.Cut(m.pending, []byte("\n"))
		if !whole && len(line) < maxLineBytes {
			return len(p), nil
		}
		m.take(string(line))
		m.pending = rest
	}
}

func (m *messages) take(line string) {
	quoted, isWarning := strings.CutPrefix(line, filecopy.WarningPrefix)
	if warning, err := strconv.Unquote(quoted); isWarning && err == nil {
		m.warn(warning)
	} else if line == filecopy.DoneLine {
		m.done = true
	} else {
		_, _ = m.other.Write([]byte(strings.TrimPrefix(line, "error: ") + "\n"))
	}
}

// failure returns the output that was neither a warning nor the line that marks success.
func (m *messages) failure() string {
	return strings.TrimSpace(m.other.String() + "\n" + string(m.pending))
}

// isFromAnotherBuild reports whether the copy failed because the sshd pod runs a build of monok8s that lacks the copy command. It looks for
// either of two errors on stderr: one that has the copy command's name in quotes, or one in which the shell says that it cannot find the
// kubectl-monok8s program.
func (m *messages) isFromAnotherBuild() bool {
	return strings.Contains(m.failure(), `"`+component.CopyCommand+`"`) || strings.Contains(m.failure(), component.Program+": not found")
}
