package screen

import (
	"bufio"
	"io"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Progress shows the state of several named items, one line for each. On a terminal, the lines are redrawn in place. If the output is not a
// terminal, each change prints a new line.
type Progress struct {
	Screen *Screen

	mu    sync.Mutex
	names []string
	lines map[string]string
	// paced is when Pace last showed each item, or first heard of it.
	paced map[string]time.Time
}

// Pace is Update for a state that changes all the time, such as a percentage. Work that ends quickly shows nothing off a terminal.
func (p *Progress) Pace(name, state string) {
	interval := 10 * time.Second
	if p.Screen.Terminal {
		interval = 200 * time.Millisecond
	}
	p.mu.Lock()
	if p.paced == nil {
		p.paced = map[string]time.Time{}
	}
	last, isKnown := p.paced[name]
	isDue := time.Since(last) >= interval
	if isDue {
		p.paced[name] = time.Now()
	}
	p.mu.Unlock()
	if isDue && (isKnown || p.Screen.Terminal) {
		p.Update(name, state)
	}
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
