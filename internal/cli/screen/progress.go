package screen

import (
	"bufio"
	"io"
	"sync"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Progress shows the state of several named items, one line for each. On a terminal, the lines are redrawn in place. If the output is not a
// terminal, each change prints a new line.
type Progress struct {
	Screen *Screen

	mu    sync.Mutex
	names []string
	lines map[string]string
}

// Update sets the state of the named item.
func (p *Progress) Update(name, state string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := name + ": " + state
	if p.lines[name] == line {
		return
	}
	if p.lines == nil {
		p.lines = map[string]string{}
	}
	if p.lines[name] == "" {
		p.names = append(p.names, name)
	}
	p.lines[name] = line
	if !p.Screen.Terminal {
		p.Screen.Say("%s", line)
		return
	}
	var lines []string
	for _, name := range p.names {
		lines = append(lines, p.Screen.Fit(p.lines[name], 2)...)
	}
	p.Screen.Redraw(lines)
}

// maxLineBytes is the length at which Prefixed splits a long line.
const maxLineBytes = 64 << 10

// Prefixed returns a writer that prints each line of its input with name as a prefix. To wait until every line has been printed, close
// the writer and call printing.Wait.
func (s *Screen) Prefixed(name string, printing *sync.WaitGroup) io.WriteCloser {
	r, w := io.Pipe()
	printing.Go(func() {
		lines := bufio.NewReaderSize(r, maxLineBytes)
		for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
			s.Printf("%s: %s\n", name, text.Block(string(line)))
		}
	})
	return w
}
