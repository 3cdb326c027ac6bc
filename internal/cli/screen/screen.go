// Package screen writes text for a person to read. It escapes control characters, wraps lines, adds color, and redraws progress lines.
package screen

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Color is the parameter of the ANSI escape sequence that sets the color or weight of text.
type Color string

// These are the available colors and styles.
const (
	Plain  Color = ""
	Bold   Color = "1"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Cyan   Color = "36"
)

// Screen writes to stdout or stderr. On a terminal, it can use color and redraw the lines at the bottom.
type Screen struct {
	// Terminal is set if the output is a terminal on which lines can be redrawn.
	Terminal bool
	// Width is the column at which text is wrapped, or 0 for no wrapping.
	Width int
	// Failed, if it is set, is called with the error of each write that fails.
	Failed func(error)
	// ClusterFlags holds flags such as --context. They are added to the kubectl commands that a message suggests, so that a pasted command
	// reaches the same cluster. Only the commands that match the regular expression named suggestion get these flags.
	ClusterFlags string

	colored bool

	mu     sync.Mutex
	writer io.Writer
	// drawn is the number of temporary lines that Redraw has left on the screen. The next write erases them.
	drawn int
}

// New returns a Screen that writes to w. The Screen wraps text only if w is a terminal.
func New(w io.Writer) *Screen {
	s := &Screen{writer: w, Terminal: IsTerminal(w) && os.Getenv("TERM") != "dumb"}
	if s.Terminal {
		s.Width, _ = s.size()
		s.colored = os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// size returns the terminal's width and height in characters, or 80 by 24 if the size is not known.
func (s *Screen) size() (width, height int) {
	if file, ok := s.writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// Paint returns the text with its control characters escaped, except for line breaks and tabs. If color is enabled, it also applies c.
func (s *Screen) Paint(c Color, unsafe string) string {
	safe := text.Block(unsafe)
	if !s.colored || c == Plain {
		return safe
	}
	return "\x1b[" + string(c) + "m" + safe + "\x1b[0m"
}

// Write implements io.Writer, for output that comes from a library. It escapes the characters that could control the terminal.
func (s *Screen) Write(p []byte) (int, error) {
	s.Printf("%s", text.Block(string(p)))
	return len(p), nil
}

// Printf writes text without escaping it. The caller must first escape any untrusted text, with Paint, text.Line or text.Block.
func (s *Screen) Printf(format string, args ...any) {
	s.draw(fmt.Sprintf(format, args...), 0)
}

// Say formats and writes one line. It escapes control characters, and wraps the line if it is too long.
func (s *Screen) Say(format string, args ...any) {
	s.SayAll(s.Fit(fmt.Sprintf(format, args...), 2))
}

// SayAll writes lines that are already laid out. It escapes control characters, but does not wrap the lines.
func (s *Screen) SayAll(lines []string) {
	for _, line := range lines {
		s.Printf("%s\n", text.Line(line))
	}
}

// Announce writes a message of any number of lines after a label such as "error:". It hides the credentials in any URL.
func (s *Screen) Announce(c Color, label, message string) {
	var lines []string
	for line := range strings.SplitSeq(label+" "+text.HideCredentials(message), "\n") {
		lines = append(lines, s.Fit(line, 2+len(line)-len(strings.TrimLeft(line, " ")))...)
	}
	s.Printf("%s%s\n", s.Paint(c, label), text.Block(strings.TrimPrefix(strings.Join(lines, "\n"), label)))
}

// suggestion finds the kubectl commands in a message that need ClusterFlags. It matches the start of the plugin's commands that contact the
// cluster, and of a few of kubectl's built-in commands.
//
// Add a built-in command to this pattern only if --namespace has no effect on that command. ClusterFlags can include --namespace, which
// could send any other command to the wrong namespace.
var suggestion = regexp.MustCompile(`kubectl (monok8s (install|diff|settings|uninstall|status|nodes|probe|ssh|cp|report|upgrade|hook|image load)|get pods --all-namespaces|(label|uncordon) node)\b`)

func (s *Screen) withClusterFlags(message string) string {
	if s.ClusterFlags == "" {
		return message
	}
	return suggestion.ReplaceAllStringFunc(message, func(command string) string {
		program := "kubectl "
		// For a plugin command, the flags must follow the plugin's name, because kubectl rejects flags that come before it.
		if strings.HasPrefix(command, "kubectl monok8s ") {
			program += "monok8s "
		}
		return program + s.ClusterFlags + " " + strings.TrimPrefix(command, program)
	})
}

// Redraw shows temporary lines, which the next write erases. The lines are cut to fit the terminal, because wrapped or scrolled lines
// could not be erased.
func (s *Screen) Redraw(lines []string) {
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

// Erase removes the lines that Redraw showed.
func (s *Screen) Erase() { s.draw("", 0) }

func (s *Screen) draw(content string, transient int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn > 0 {
		content = fmt.Sprintf("\r\x1b[%dA\x1b[J%s", s.drawn, content)
	}
	s.drawn = transient
	if content == "" {
		return
	}
	if _, err := fmt.Fprint(s.writer, content); err != nil && s.Failed != nil {
		s.Failed(err)
	}
}
