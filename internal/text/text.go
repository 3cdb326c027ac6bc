// Package text reads text files in the encodings that editors commonly save, and makes untrusted text safe to display.
package text

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read reads r as UTF-8, or as UTF-16 if it starts with a UTF-16 byte order mark, and returns UTF-8 with "\n" line endings. An invalid byte
// becomes U+FFFD, which Garbled detects. Read rejects input that is longer than limit bytes or contains a NUL character.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", err
	} else if int64(len(data)) > limit {
		return "", fmt.Errorf("the file is larger than the limit of %s", Bytes(limit))
	}
	s, _, err := transform.String(xunicode.BOMOverride(xunicode.UTF8.NewDecoder()), string(data))
	if strings.Contains(s, "\x00") {
		return "", errors.New("the file contains NUL bytes, so it is not a text file: save it as UTF-8")
	}
	// Normalize the line endings. Also remove any Ctrl-Z at the end, which is the end-of-file marker of DOS, and any remaining byte order
	// marks. Such marks appear in the middle of a file that was made by concatenating other files.
	return strings.NewReplacer("\ufeff", "", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(s, "\x1a")), err
}

// Garbled reports whether s contains U+FFFD, which Read substitutes for bytes that it cannot decode.
func Garbled(s string) bool { return strings.ContainsRune(s, utf8.RuneError) }

// Line escapes the characters in s that could control a terminal or start a new line.
func Line(s string) string { return escape(s, "", goEscape) }

// Block is like Line, but keeps line breaks and tabs.
func Block(s string) string { return escape(s, "\n\t", goEscape) }

// JSON takes encoded JSON, and escapes the control characters that encoding/json leaves unescaped, such as bidirectional controls.
func JSON(s string) string {
	return escape(s, "\n", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func escape(s, keep string, as func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			b.WriteString(as(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Clip returns s if it has at most n characters. Otherwise it shortens s to n characters, the last three of which are "...". For an n below
// 3, the shortened result is still "...".
func Clip(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:max(n-3, 0)]) + "..."
	}
	return s
}

// List joins the first five names with commas, and summarizes any others as "and N more".
func List(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Count returns a number followed by a noun in the singular or the plural, such as "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Bytes formats a size in binary units, such as "1.5 KiB".
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[0]
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes s, if necessary, so that a POSIX shell reads it as one word.
func ShellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Time formats a time for a message that people in any time zone may read.
func Time(t time.Time) string { return t.UTC().Format("Mon 2 Jan 15:04:05 MST") }
