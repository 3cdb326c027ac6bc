package chunkpatch

import "encoding/binary"

// reader decodes numbers and bytes from data that may be damaged. After the first error it returns only zero values, so the caller
// needs to check failed only once.
type reader struct {
	rest   []byte
	failed bool
}

// count returns an unsigned varint that is at most limit.
func (r *reader) count(limit int) int {
	value, size := binary.Uvarint(r.rest)
	inRange := limit >= 0 && value <= uint64(limit)
	if r.failed || size <= 0 || !inRange {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return int(value)
}

// signed returns a signed varint whose magnitude is at most limit.
func (r *reader) signed(limit int64) int64 {
	value, size := binary.Varint(r.rest)
	inRange := -limit <= value && value <= limit
	if r.failed || size <= 0 || !inRange {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

// take returns the next n bytes, or nil.
func (r *reader) take(n int) []byte {
	if r.failed || n > len(r.rest) {
		r.failed = true
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// ascending returns n ascending numbers below end. Each number is stored as the count of numbers skipped since the previous number.
func (r *reader) ascending(n, end int) (numbers []int32) {
	for last := -1; len(numbers) < n && !r.failed; {
		last += 1 + r.count(end-last-2)
		numbers = append(numbers, int32(last))
	}
	return numbers
}
