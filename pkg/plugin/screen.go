package plugin

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// colour is an ANSI graphic rendition.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// screen is stdout or stderr. On a terminal it has colour, and lines at the bottom that are redrawn.
type screen struct {
	terminal, coloured bool

	mu     sync.Mutex
	writer io.Writer
	// drawn is how many lines the next write takes back.
	drawn int
	// failed, if set, is told of a write that fails.
	failed func(error)
}

func newScreen(w io.Writer) *screen {
	terminal := isTerminal(w) && os.Getenv("TERM") != "dumb"
	return &screen{writer: w, terminal: terminal, coloured: terminal && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// size returns the terminal's columns and rows.
func (s *screen) size() (width, height int) {
	if file, ok := s.writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// paint makes text safe to show, and colours it.
func (s *screen) paint(c colour, unsafe string) string {
	safe := text.Block(unsafe)
	if !s.coloured || c == plain {
		return safe
	}
	return "\x1b[" + string(c) + "m" + safe + "\x1b[0m"
}

// Write shows text from a library, with anything escaped that could steer the terminal.
func (s *screen) Write(p []byte) (int, error) {
	s.printf("%s", text.Block(string(p)))
	return len(p), nil
}

// printf writes as it is. Text from elsewhere must have been through paint or package text.
func (s *screen) printf(format string, args ...any) {
	s.draw(fmt.Sprintf(format, args...), 0)
}

// say writes one line, escaped.
func (s *screen) say(format string, args ...any) {
	s.printf("%s\n", text.Line(fmt.Sprintf(format, args...)))
}

// redraw shows lines until the next write. They are cut to fit, or they could not be taken back.
func (s *screen) redraw(lines []string) {
	width, height := s.size()
	if len(lines) >= height && height > 2 {
		lines = append(lines[:height-2:height-2], fmt.Sprintf("... and %d more", len(lines)-height+2))
	}
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(text.Clip(text.Line(line), width-1) + "\n")
	}
	s.draw(b.String(), len(lines))
}

// erase takes back whatever redraw showed.
func (s *screen) erase() { s.draw("", 0) }

func (s *screen) draw(content string, transient int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn > 0 {
		content = fmt.Sprintf("\r\x1b[%dA\x1b[J%s", s.drawn, content)
	}
	s.drawn = transient
	if content == "" {
		return
	}
	if _, err := fmt.Fprint(s.writer, content); err != nil && s.failed != nil {
		s.failed(err)
	}
}

// progress shows how several things stand: redrawn on a terminal, and elsewhere a line for each change.
type progress struct {
	screen *screen

	mu    sync.Mutex
	names []string
	lines map[string]string
}

func (p *progress) update(name, state string) {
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
	if p.lines[name] = line; !p.screen.terminal {
		p.screen.say("%s", line)
		return
	}
	width, _ := p.screen.size()
	var lines []string
	for _, name := range p.names {
		lines = append(lines, wrap(p.lines[name], width-1, "  ")...)
	}
	p.screen.redraw(lines)
}

// wrap breaks a line at spaces, and indents all but its first part.
func wrap(line string, width int, indent string) []string {
	var lines []string
	for len(line) > width {
		cut := strings.LastIndex(line[:width+1], " ")
		if cut <= len(indent) {
			break
		}
		lines, line = append(lines, line[:cut]), indent+line[cut+1:]
	}
	return append(lines, line)
}
