// Package text reads files as people save them, and makes foreign text safe to show.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	xunicode "golang.org/x/text/encoding/unicode"
)

// Read returns what r holds as Decode gives it, and refuses more than limit bytes.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("it is larger than the limit of %s", Bytes(limit))
	}
	return Decode(data)
}

// Decode turns UTF-8, UTF-16 or Windows-1252, with any line ends, into UTF-8
// with "\n". It drops every byte order mark, as joined files have several.
func Decode(data []byte) (string, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return "", err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file")
	}
	s := strings.TrimSuffix(string(data), "\x1a") // the end-of-file mark of DOS
	return strings.NewReplacer("\ufeff", "", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(s), nil
}

func encodingOf(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return xunicode.UTF16(xunicode.LittleEndian, xunicode.IgnoreBOM)
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return xunicode.UTF16(xunicode.BigEndian, xunicode.IgnoreBOM)
	}
	if utf8.Valid(data) {
		return encoding.Nop
	}
	return charmap.Windows1252
}

// Line escapes whatever in s could steer a terminal or start a new line.
func Line(s string) string { return escape(s, "", goEscape) }

// Block is Line for text that may hold line breaks and tabs.
func Block(s string) string { return escape(s, "\n\t", goEscape) }

// JSON escapes, in encoded JSON, the control characters that its encoder lets through.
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

// Clip shortens s to at most n characters.
func Clip(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:max(n-3, 0)]) + "..."
	}
	return s
}

// List joins names, and gives only a count of those past the first few.
func List(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Bytes returns a size in binary units.
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[0]
}
