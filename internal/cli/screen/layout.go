package screen

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// minColumn is the narrowest width to which FitTable wraps the last column. If there is less room and a row's last cell does not fit, that
// cell moves to a line of its own.
const minColumn = 24

// Table returns one line for each row, with the cells aligned in columns. It escapes control characters in the cells.
func Table(rows [][]string) []string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, text.Line(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // writing to a strings.Builder cannot fail
	var lines []string
	for line := range strings.Lines(b.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

// Fit wraps a line at spaces to fit the screen's width. The indent argument is the number of spaces before each continuation line. Fit also
// adds s.ClusterFlags to the kubectl commands in the line that need those flags (see withClusterFlags). It does not split a kubectl command
// across lines, so that the user can paste the command.
func (s *Screen) Fit(line string, indent int) (lines []string) {
	line, width := s.withClusterFlags(line), s.Width-1
	margin := strings.Repeat(" ", indent)
	for s.Width > 0 && utf8.RuneCountInString(line) > width {
		start := len(line) - len(strings.TrimLeft(line, " "))
		cut := breakBefore(line, start, width)
		if cut < 0 {
			break
		}
		lines, line = append(lines, strings.TrimRight(line[:cut], " ")), margin+strings.TrimLeft(line[cut:], " ")
	}
	return append(lines, line)
}

// breakBefore returns the index of the space at which to break the line. It considers only the spaces that come after index start and are
// not inside a kubectl command. It picks the last such space whose index is at most width. If there is none, it picks the first such space
// beyond width. If there is none there either, it returns -1.
func breakBefore(line string, start, width int) (cut int) {
	cut = -1
	inCommand := strings.HasPrefix(line[start:], "kubectl ")
	for i := start + 1; i < len(line); i++ {
		if line[i] != ' ' {
			continue
		}
		inCommand = inCommand && !strings.ContainsRune(",;:.", rune(line[i-1]))
		if !inCommand && (i <= width || cut < 0) {
			cut = i
		}
		inCommand = inCommand || strings.HasPrefix(line[i+1:], "kubectl ")
	}
	return cut
}

// FitTable is like Table, but wraps the last column. If the other columns leave too little room, a row's last cell goes on a separate
// line below the row.
func (s *Screen) FitTable(rows [][]string) (lines []string) {
	const marker = "|"
	marked := make([][]string, len(rows))
	for i, row := range rows {
		marked[i] = append(slices.Clone(row[:len(row)-1]), marker)
	}
	for i, start := range Table(marked) {
		start = strings.TrimSuffix(start, marker)
		last, column := text.Line(rows[i][len(rows[i])-1]), utf8.RuneCountInString(start)
		if room := s.Width - 1 - column; s.Width == 0 || room >= min(len(last), minColumn) {
			lines = append(lines, s.Fit(strings.TrimRight(start+last, " "), column)...)
		} else {
			lines = append(append(lines, strings.TrimRight(start, " ")), s.Fit("    "+last, 4)...)
		}
	}
	return lines
}

// SplitTable is like Table, but splits a table that is too wide instead of wrapping its cells, so it suits rows whose cells are all
// short. The columns that do not fit go in another table below, which repeats the first column.
func (s *Screen) SplitTable(rows [][]string) []string {
	tooWide := func(line string) bool { return s.Width > 0 && utf8.RuneCountInString(line) > s.Width }
	for fitting := len(rows[0]); ; fitting-- {
		var left, right [][]string
		for _, row := range rows {
			left = append(left, row[:fitting])
			if rest := slices.Concat(row[:1], row[fitting:]); strings.Join(rest, "") != "" {
				right = append(right, rest)
			}
		}
		switch lines := Table(left); {
		case fitting > 2 && slices.ContainsFunc(lines, tooWide):
		case fitting == len(rows[0]):
			return lines
		default:
			return slices.Concat(lines, []string{""}, s.SplitTable(right))
		}
	}
}
