package chunkpatch

import "encoding/binary"

// reader decodes numbers and bytes from data that may be damaged. An error sets the field `failed`, and every later read then returns a
// zero value. The caller therefore needs to check for an error only once, at the end.
type reader struct {
	rest   []byte
	failed bool
}

// count reads an unsigned varint. A value above limit is an error.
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

// signed reads a signed varint. A value whose magnitude is above limit is an error.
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

// take returns the next n bytes. If fewer remain, that is an error, and the result is nil.
func (r *reader) take(n int) []byte {
	if r.failed || n > len(r.rest) {
		r.failed = true
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// ascending reads n strictly ascending numbers, each of which must be less than end. Each number is stored as the count of numbers skipped
// since the previous number. For example, 2, 3, 7 is stored as 2, 0, 3.
func (r *reader) ascending(n, end int) (numbers []int32) {
	for last := -1; len(numbers) < n && !r.failed; {
		last += 1 + r.count(end-last-2)
		numbers = append(numbers, int32(last))
	}
	return numbers
}
