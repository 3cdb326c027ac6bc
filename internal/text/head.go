package text

import "strings"

// Head keeps the start of what a program prints.
type Head struct{ data []byte }

func (h *Head) Write(p []byte) (int, error) {
	const limit = 2 << 10
	h.data = append(h.data, p[:min(len(p), limit-len(h.data))]...)
	return len(p), nil
}

// String is valid UTF-8, as the API server would store it, or a status would never seem to have been written.
func (h *Head) String() string {
	return strings.TrimSpace(strings.ToValidUTF8(string(h.data), "\ufffd"))
}

// Tail keeps the end of what is written to it.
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

// Bytes returns what was kept.
func (t *Tail) Bytes() []byte { return t.data }
