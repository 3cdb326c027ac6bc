// Command recording turns the lines on its stdin into an animated SVG of a terminal. Long pauses are shortened.
package main

import (
	"bufio"
	"fmt"
	"html"
	"log"
	"os"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
)

const (
	columns, rows         = 104, 24
	cellWidth, cellHeight = 8, 18
	margin                = 12

	longestPause, finalPause = 1200 * time.Millisecond, 10 * time.Second
)

// line is one row of text in the terminal, and the time at which that row appears in the animation.
type line struct {
	text string
	at   time.Duration
}

func main() {
	var lines []line
	var clock time.Duration
	last, terminal := time.Now(), &screen.Screen{Width: columns}
	input := bufio.NewScanner(os.Stdin)
	for input.Scan() {
		clock, last = clock+min(time.Since(last), longestPause), time.Now()
		// Fit never wraps a kubectl command, so a long command would run off the screen. A no-break space after "kubectl" keeps Fit from
		// recognizing the command.
		for _, text := range terminal.Fit(strings.ReplaceAll(input.Text(), "$ kubectl ", "$ kubectl\u00a0"), 2) {
			lines = append(lines, line{text, clock})
		}
	}
	if err := input.Err(); err != nil {
		log.Fatal("cannot read the recording: ", err)
	}
	if len(lines) == 0 {
		log.Fatal("nothing was recorded")
	}
	fmt.Print(svg(lines, clock+finalPause))
}

// svg returns the animated SVG. The SVG holds all the lines from the start, hidden by a rectangle that moves down to reveal one line at a
// time. Once the terminal is full, the text scrolls up.
func svg(lines []line, duration time.Duration) string {
	var texts strings.Builder
	times, scrolls, covers := []string{"0"}, []string{"0 0"}, []string{"0"}
	for i, l := range lines {
		fmt.Fprintf(&texts, "<text y=\"%d\">%s</text>\n", (i+1)*cellHeight-5, html.EscapeString(l.text))
		times = append(times, fmt.Sprintf("%.4f", l.at.Seconds()/duration.Seconds()))
		scrolls = append(scrolls, fmt.Sprintf("0 %d", -max(i+1-rows, 0)*cellHeight))
		covers = append(covers, fmt.Sprint((i+1)*cellHeight))
	}
	const background = "#1e1e1e"
	width, height := columns*cellWidth, rows*cellHeight
	timing := fmt.Sprintf(`calcMode="discrete" dur="%.1fs" repeatCount="indefinite" keyTimes="%s"`, duration.Seconds(), strings.Join(times, ";"))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d">
<rect width="100%%" height="100%%" rx="6" fill="%s"/>
<svg x="%d" y="%[4]d" width="%d" height="%d">
<g font-family="monospace" font-size="13" fill="#e6e6e6" xml:space="preserve" style="white-space:pre">
<animateTransform attributeName="transform" type="translate" %s values="%s"/>
%s<rect y="%[6]d" width="%[5]d" height="%[6]d" fill="%[3]s"><animate attributeName="y" %[7]s values="%[10]s"/></rect>
</g>
</svg>
</svg>
`, width+2*margin, height+2*margin, background, margin, width, height, timing, strings.Join(scrolls, ";"), texts.String(), strings.Join(covers, ";"))
}
