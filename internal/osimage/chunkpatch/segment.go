package chunkpatch

import (
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/zstd"
)

// A segment is the part of a patch that builds a group of new chunks, which are called the segment's targets. The segment's output is the
// content of those targets, concatenated. As in bsdiff, the output is encoded as approximate copies from the base (the old data), the
// differences between each copy and the output, and the literal bytes between the copies. These kinds of data are kept in separate streams,
// because each kind compresses better by itself.
const (
	// controlStream has three numbers for each copy: the count of literal bytes before the copy, the copy's length, and how much its
	// alignment (base offset minus output offset) differs from that of the previous copy. The stream ends with a copy of length 0, which
	// has no third number.
	controlStream = iota
	// A difference is the value that addDifference adds to a copied byte of the base to get the output byte. differenceStream holds only the
	// nonzero differences. For each of them, gapStream holds the number of zero differences since the previous nonzero difference.
	gapStream
	differenceStream
	literalStream
	streamCount
)

// match is an approximate copy of `length` bytes. The field `base` is its offset in the old data, and `output` is its offset in the new data.
type match struct{ output, base, length int }

// addDifference adds a difference and a carry to a byte of the base. It returns the resulting output byte, and the carry into the next byte.
//
// The carry makes patches smaller. Between two builds of a program, many multi-byte addresses change by the same amount. Adding that amount
// overflows a byte in only some of the addresses, so without a carry their difference bytes would vary. With a carry, all those addresses
// get the same difference bytes, which compress well.
func addDifference(base, difference byte, carry int) (output byte, nextCarry int) {
	sum := int(base) + int(int8(difference)) + carry
	return byte(sum), sum >> 8
}

// encodeSegment returns a segment that builds output from base, using the given matches. The segment holds each stream as a zstd frame,
// preceded by the frame's length.
func encodeSegment(encoder *zstd.Encoder, base, output []byte, matches []match) (segment []byte) {
	var streams [streamCount][]byte
	var done, shift, gap int
	// A final copy of length 0 is added, so that the literal bytes after the last real copy are encoded too.
	for _, m := range append(matches, match{output: len(output)}) {
		streams[controlStream] = binary.AppendUvarint(streams[controlStream], uint64(m.output-done))
		streams[controlStream] = binary.AppendUvarint(streams[controlStream], uint64(m.length))
		streams[literalStream] = append(streams[literalStream], output[done:m.output]...)
		if m.length == 0 {
			break
		}
		streams[controlStream] = binary.AppendVarint(streams[controlStream], int64(m.base-m.output-shift))
		done, shift = m.output+m.length, m.base-m.output

		carry := 0
		for i, wanted := range output[m.output:done] {
			difference := wanted - base[m.base+i] - byte(carry)
			_, carry = addDifference(base[m.base+i], difference, carry)
			if difference == 0 {
				gap++
				continue
			}
			streams[gapStream], streams[differenceStream] = binary.AppendUvarint(streams[gapStream], uint64(gap)), append(streams[differenceStream], difference)
			gap = 0
		}
	}
	for _, stream := range streams {
		frame := encoder.EncodeAll(stream, nil)
		segment = append(binary.AppendUvarint(segment, uint64(len(frame))), frame...)
	}
	return segment
}

// Applier builds the output of segments, one at a time.
type Applier struct {
	base     io.ReaderAt
	baseSize int64
	decoder  *zstd.Decoder
	streams  [streamCount][]byte
}

// NewApplier returns an Applier, which the caller must close. Errors from reading base are not reported: they only make the output wrong,
// so the caller must verify the output.
func NewApplier(base io.ReaderAt, baseSize int64) (*Applier, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxStreamBytes))
	return &Applier{base: base, baseSize: baseSize, decoder: decoder}, err
}

// Close frees the decompressor.
func (a *Applier) Close() { a.decoder.Close() }

// Apply decodes a segment into output, whose length must be the total size of the segment's targets. The caller must verify each target
// against its checksum in the new image's chunk index.
func (a *Applier) Apply(segment, output []byte) (err error) {
	frames := &reader{rest: segment}
	for i := range a.streams {
		if a.streams[i], err = a.decoder.DecodeAll(frames.take(frames.count(len(segment))), a.streams[i][:0]); err != nil || frames.failed {
			return errDamaged
		}
	}
	return a.build(output)
}

// build fills output from a.streams, which Apply has decompressed.
func (a *Applier) build(output []byte) error {
	control, literals := &reader{rest: a.streams[controlStream]}, &reader{rest: a.streams[literalStream]}
	differences := newDifferenceReader(a.streams[gapStream], a.streams[differenceStream])
	var done int
	var shift int64
	for {
		done += copy(output[done:], literals.take(control.count(len(output)-done)))
		length := control.count(len(output) - done)
		if length == 0 || literals.failed {
			break
		}
		shift += control.signed(a.baseSize + maxSegmentOutput)
		from, copied := int64(done)+shift, output[done:done+length]
		if control.failed || from < 0 || from+int64(length) > a.baseSize {
			return errDamaged
		}
		// A read error is ignored. It corrupts only the targets (new chunks) that use these bytes, and the caller detects that by verifying
		// each target's checksum. The segment's other targets stay usable.
		_, _ = a.base.ReadAt(copied, from)
		differences.addTo(copied)
		done += length
	}
	if control.failed || literals.failed || differences.gaps.failed || done != len(output) {
		return errDamaged
	}
	return nil
}

// differenceReader adds a segment's differences to the bytes that are copied from the base. The caller must call addTo once for each copy,
// in the order of the control stream.
type differenceReader struct {
	gaps   *reader
	values []byte
	// gap is the number of copied bytes, each with a difference of zero, that come before the byte to which values[0] applies.
	gap int
}

func newDifferenceReader(gaps, values []byte) *differenceReader {
	d := &differenceReader{gaps: &reader{rest: gaps}, values: values}
	d.readGap()
	return d
}

func (d *differenceReader) readGap() {
	d.gap = maxSegmentOutput
	if len(d.values) > 0 {
		d.gap = d.gaps.count(maxSegmentOutput)
	}
}

// addTo adds the next differences, in place, to bytes that were copied from the base. Those bytes then equal the output.
func (d *differenceReader) addTo(copied []byte) {
	carry := 0
	for i := 0; i < len(copied); {
		switch {
		case d.gap == 0:
			copied[i], carry = addDifference(copied[i], d.values[0], carry)
			d.values, i = d.values[1:], i+1
			d.readGap()
		case carry != 0:
			copied[i], carry = addDifference(copied[i], 0, carry)
			d.gap, i = d.gap-1, i+1
		default:
			unchanged := min(d.gap, len(copied)-i)
			d.gap, i = d.gap-unchanged, i+unchanged
		}
	}
}
