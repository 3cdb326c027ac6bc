package chunkpatch

import (
	"encoding/binary"
	"math/bits"
)

// An alignment is a fixed distance between offsets in the output and offsets in the base. Like bsdiff, the matcher keeps one alignment
// for as long as most bytes match. To find a better alignment, it uses a hash table of short samples of the base, where bsdiff uses a
// suffix sort.
const (
	// A sample is sampleSize bytes long, and one sample starts every sampleStride bytes in the base.
	sampleSize, sampleStride = 8, 4
	// maxCandidates is how many places with the same hash are tried.
	maxCandidates = 16
	// switchCost is the margin, in matching bytes, by which another alignment must beat the current alignment. It approximates the size
	// of the three numbers that each new copy adds to the control stream.
	switchCost = 8
	// lookAhead is the number of bytes over which two alignments are compared.
	lookAhead = 256
)

// matcher finds data in a base. It is safe for concurrent use.
type matcher struct {
	base []byte
	// The table newest maps a hash to the last sample that has the hash. The table earlier maps a sample to the previous sample with the
	// same hash. Samples are numbered from 1, so that 0 ends a chain.
	newest, earlier []uint32
	hashShift       int
}

func newMatcher(base []byte) *matcher {
	samples := max(len(base)-sampleSize+sampleStride, 0) / sampleStride
	hashBits := min(bits.Len(uint(samples)), 26)
	m := &matcher{base: base, newest: make([]uint32, 1<<hashBits), earlier: make([]uint32, samples+1), hashShift: 64 - hashBits}
	lastHash := ^uint64(0)
	for sample := 1; sample <= samples; sample++ {
		// A sample with the same hash as the sample before is skipped. Otherwise, a long run of one byte value would fill a chain with
		// useless candidates.
		if hash := m.hash(base[(sample-1)*sampleStride:]); hash != lastHash {
			m.earlier[sample], m.newest[hash], lastHash = m.newest[hash], uint32(sample), hash
		}
	}
	return m
}

func (m *matcher) hash(data []byte) uint64 {
	const goldenRatio = 0x9E3779B97F4A7C15 // Fibonacci hashing
	return binary.LittleEndian.Uint64(data) * goldenRatio >> m.hashShift
}

// find returns the approximate copies from the base that best build output, ordered by their offset in output.
func (m *matcher) find(output []byte) (matches []match) {
	// The current alignment pairs output[i] with base[i+shift], and has been in use since output[start].
	start, shift := 0, len(m.base)
	// finish records the current alignment as a match. The match stops where the bytes no longer match well, and at output[end] at the
	// latest.
	finish := func(end int) {
		if length := m.extent(output[start:end], start+shift); length > 0 {
			matches = append(matches, match{start, start + shift, length})
		}
	}
	for at := 0; at+sampleSize <= len(output); {
		if same := commonPrefix(output[at:], m.from(at+shift)); same > 0 {
			at += same
			continue
		}
		place, found := m.betterPlace(output[at:], at+shift)
		if !found {
			at++
			continue
		}
		boundary := m.boundary(output, start, at, shift, place-at)
		finish(boundary)
		start, shift = boundary, place-at
	}
	finish(len(output))
	return matches
}

// from returns the base from an offset on. The result is empty if the offset is beyond the end of the base.
func (m *matcher) from(place int) []byte { return m.base[min(place, len(m.base)):] }

// betterPlace returns an offset in the base at which data matches clearly better than at the current offset.
func (m *matcher) betterPlace(data []byte, current int) (place int, found bool) {
	data = data[:min(len(data), lookAhead)]
	best := -1
	sample := m.newest[m.hash(data)]
	for tries := 0; sample != 0 && tries < maxCandidates; sample, tries = m.earlier[sample], tries+1 {
		candidate := int(sample-1) * sampleStride
		if commonPrefix(data[:sampleSize], m.base[candidate:]) < sampleSize {
			continue
		}
		length, score := bestPrefix(data, m.base[candidate:])
		if score > best && countEqual(data[:length], m.base[candidate:]) > countEqual(data[:length], m.from(current))+switchCost {
			place, best = candidate, score
		}
	}
	return place, best >= 0
}

// boundary returns the offset in output at which the new alignment should replace the old alignment. The old alignment began at
// output[start], and the new alignment matches from output[at]. Some of the bytes in between may match neither alignment.
func (m *matcher) boundary(output []byte, start, at, oldShift, newShift int) int {
	oldEnd := start + m.extent(output[start:at], start+oldShift)
	boundary, best, score := at, 0, 0
	for i := at - 1; i >= max(start, -newShift) && score > best-lookAhead; i-- {
		score += m.worth(output[i], i+newShift)
		if i < oldEnd {
			score -= m.worth(output[i], i+oldShift)
		}
		if score > best {
			boundary, best = i, score
		}
	}
	return boundary
}

// worth returns 1 if base[place] equals b, and otherwise -1.
func (m *matcher) worth(b byte, place int) int {
	if m.base[place] == b {
		return 1
	}
	return -1
}

// extent returns the length of the prefix of data that is worth copying from base[place:].
func (m *matcher) extent(data []byte, place int) int {
	length, _ := bestPrefix(data, m.from(place))
	return length
}

// bestPrefix compares a and b, and scores each prefix as its equal bytes minus its unequal bytes. It returns the length and the score of
// the best prefix.
func bestPrefix(a, b []byte) (length, lead int) {
	score := 0
	for i, n := 0, min(len(a), len(b)); i < n; i, score = i+1, score-1 {
		same := commonPrefix(a[i:], b[i:])
		i, score = i+same, score+same
		if score > lead {
			length, lead = i, score
		}
	}
	return length, lead
}

func countEqual(a, b []byte) (equal int) {
	for i := range min(len(a), len(b)) {
		if a[i] == b[i] {
			equal++
		}
	}
	return equal
}

func commonPrefix(a, b []byte) (n int) {
	end := min(len(a), len(b))
	for ; n+8 <= end; n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < end && a[n] == b[n] {
		n++
	}
	return n
}
