package chunkpatch

import "encoding/binary"

// reader takes numbers and bytes from data that may be damaged. After the first fault it gives only zeros, so its caller need check failed only once.
type reader struct {
	rest   []byte
	failed bool
}

// count returns an unsigned varint that is at most limit.
func (r *reader) count(limit int) int {
	value, size := binary.Uvarint(r.rest)
	if r.failed = r.failed || size <= 0 || limit < 0 || value > uint64(limit); r.failed {
		return 0
	}
	r.rest = r.rest[size:]
	return int(value)
}

// signed returns a signed varint whose magnitude is at most limit.
func (r *reader) signed(limit int64) int64 {
	value, size := binary.Varint(r.rest)
	if r.failed = r.failed || size <= 0 || value > limit || value < -limit; r.failed {
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

// take returns the next n bytes, or nil.
func (r *reader) take(n int) []byte {
	if r.failed = r.failed || n > len(r.rest); r.failed {
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// ascending returns n rising numbers below end. Each is stored as how many numbers it skips.
func (r *reader) ascending(n, end int) (numbers []int32) {
	for last := -1; len(numbers) < n && !r.failed; {
		last += 1 + r.count(end-last-2)
		numbers = append(numbers, int32(last))
	}
	return numbers
}
