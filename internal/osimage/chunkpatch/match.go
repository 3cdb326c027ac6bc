package chunkpatch

import (
	"encoding/binary"
	"math/bits"
)

// The output is the new data to encode, and the base is the old data that it can be copied from. An alignment is a fixed distance between
// offsets in the output and offsets in the base. Like bsdiff, the matcher keeps one alignment for as long as most bytes match. To find a
// better alignment, bsdiff uses a suffix sort, but the matcher uses a hash table of short samples of the base.
const (
	// A sample is sampleSize bytes long, and one sample starts every sampleStride bytes in the base.
	sampleSize, sampleStride = 8, 4
	// maxCandidates is the maximum number of samples with the same hash that betterPlace tries.
	maxCandidates = 16
	// switchCost is the cost of changing the alignment, in bytes. A new alignment is used only if it matches more than switchCost extra
	// bytes, compared with the current alignment. Each change starts a new copy, and switchCost is roughly the space that the patch needs to
	// describe that copy (see controlStream).
	switchCost = 8
	// lookAhead limits two searches:
	//   - betterPlace compares two alignments over at most lookAhead bytes.
	//   - matcher.boundary scans backward, and gives each possible boundary a score. The scan stops once the score has fallen lookAhead
	//     points below the best score that the scan has seen.
	lookAhead = 256
)

// matcher finds data in a base. It is safe for concurrent use.
type matcher struct {
	base []byte
	// The fields `newest` and `earlier` form a chained hash table of the base's samples. newest[hash] is the number of the last sample with
	// that hash, and earlier[sample] is the number of the previous sample with the same hash. Samples are numbered from 1, so that 0 ends a
	// chain.
	newest, earlier []uint32
	hashShift       int
}

func newMatcher(base []byte) *matcher {
	samples := max(len(base)-sampleSize+sampleStride, 0) / sampleStride
	hashBits := min(bits.Len(uint(samples)), 26)
	m := &matcher{base: base, newest: make([]uint32, 1<<hashBits), earlier: make([]uint32, samples+1), hashShift: 64 - hashBits}
	lastHash := ^uint64(0)
	for sample := 1; sample <= samples; sample++ {
		// Skip a sample if its hash equals the previous sample's hash. Otherwise, a long run of one byte value would fill a chain with
		// useless candidates.
		if hash := m.hash(base[(sample-1)*sampleStride:]); hash != lastHash {
			m.earlier[sample], m.newest[hash], lastHash = m.newest[hash], uint32(sample), hash
		}
	}
	return m
}

func (m *matcher) hash(data []byte) uint64 {
	// This is the multiplier for Fibonacci hashing: 2^64 divided by the golden ratio.
	const goldenRatio = 0x9E3779B97F4A7C15
	return binary.LittleEndian.Uint64(data) * goldenRatio >> m.hashShift
}

// find returns the parts of output that are worth copying from the base, ordered by their offset in output. Some bytes in such a part may
// differ from the base, because the patch also stores the differences.
func (m *matcher) find(output []byte) (matches []match) {
	// The current alignment pairs output[i] with base[i+shift], and has been in use since output[start]. The first alignment points past
	// the end of the base, so it matches nothing.
	start, shift := 0, len(m.base)
	// finish records a match for the part of output[start:end] that is worth copying with the current alignment, if there is such a part.
	// The match always begins at start.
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

// from returns base[place:], or an empty slice if place is beyond the end of the base.
func (m *matcher) from(place int) []byte { return m.base[min(place, len(m.base)):] }

// betterPlace looks for an offset in the base that matches the start of data better than the offset `current` does. An offset qualifies if
// its count of matching bytes exceeds the count at `current` by more than switchCost. If several offsets qualify, betterPlace returns the
// one with the highest score from bestPrefix.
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

// worth returns the score for copying base[place] where the output has the byte b: 1 if the two bytes are equal, and otherwise -1.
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
