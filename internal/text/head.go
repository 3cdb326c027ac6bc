package text

import "strings"

// Head is an io.Writer that keeps the first 2 KiB that are written to it, and discards the rest.
type Head struct{ data []byte }

func (h *Head) Write(p []byte) (int, error) {
	const limit = 2 << 10
	h.data = append(h.data, p[:min(len(p), limit-len(h.data))]...)
	return len(p), nil
}

// String returns the kept output without surrounding white space, and with invalid UTF-8 replaced by U+FFFD. The replacement is needed
// because the output may be written to a resource's status. The API server stores only valid UTF-8, so a status with invalid bytes would
// always differ from its stored copy, and appear to need another write.
func (h *Head) String() string {
	return strings.TrimSpace(strings.ToValidUTF8(string(h.data), "\ufffd"))
}

// Tail is an io.Writer that keeps only the last Limit bytes that are written to it.
type Tail struct {
	// Limit is how many bytes are kept.
	Limit int

	data []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p[max(len(p)-t.Limit, 0):]...)
	t.data = t.data[max(len(t.data)-t.Limit, 0):]
	return len(p), nil
}

// Bytes returns the bytes that were kept.
func (t *Tail) Bytes() []byte { return t.data }
