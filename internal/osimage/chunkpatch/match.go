package chunkpatch

import (
	"encoding/binary"
	"math/bits"
)

// As in bsdiff, the matcher follows one alignment of the output with the base for as long as most bytes match. In place of bsdiff's
// suffix sort, it finds better alignments through a hash table of short samples of the base.
const (
	// sampleSize bytes are hashed at every sampleStride-th byte of the base.
	sampleSize, sampleStride = 8, 4
	// maxCandidates is how many places with the same hash are tried.
	maxCandidates = 16
	// switchCost is how many more bytes another alignment must match to be chosen. It stands for the size of a copy's control numbers.
	switchCost = 8
	// lookAhead is how far alignments are compared.
	lookAhead = 256
)

// matcher finds data in a base. It is safe for concurrent use.
type matcher struct {
	base []byte
	// newest maps a hash to the last sample that has the hash. earlier maps a sample to the previous sample with the same hash. Samples
	// are numbered from 1, so that 0 ends a chain.
	newest, earlier []uint32
	hashShift       int
}

func newMatcher(base []byte) *matcher {
	samples := max(len(base)-sampleSize+sampleStride, 0) / sampleStride
	hashBits := min(bits.Len(uint(samples)), 26)
	m := &matcher{base: base, newest: make([]uint32, 1<<hashBits), earlier: make([]uint32, samples+1), hashShift: 64 - hashBits}
	lastHash := ^uint64(0)
	for sample := 1; sample <= samples; sample++ {
		// A run of one byte would fill a chain with useless candidates.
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

// find returns the copies that output is best built from, in order.
func (m *matcher) find(output []byte) (matches []match) {
	// The current alignment puts output[i] beside base[i+shift]. It has been followed since start.
	start, shift := 0, len(m.base)
	// finish records the current alignment as a match, which stops where the bytes no longer match well, and no later than end.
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

// betterPlace returns an offset in the base at which data matches clearly better than at the offset current.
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

// boundary returns the offset in output at which the new alignment should replace the old alignment. The old alignment began at the
// offset start, and the new alignment matches from the offset at. Between them, there may be bytes that match neither.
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

// worth returns 1 if the base has the byte b at the offset place, and otherwise -1.
func (m *matcher) worth(b byte, place int) int {
	if m.base[place] == b {
		return 1
	}
	return -1
}

// extent returns the length of the prefix of data that is worth copying from the offset place in the base.
func (m *matcher) extent(data []byte, place int) int {
	length, _ := bestPrefix(data, m.from(place))
	return length
}

// bestPrefix returns the length of the prefix in which equal bytes outnumber unequal bytes by the most, and the size of that lead.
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
