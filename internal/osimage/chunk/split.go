// Package chunk reads and writes the file format that the command "catalog add" produces: an image that is cut into separately compressed
// chunks, followed by an index of the chunks. docs/formats.md describes the format.
package chunk

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
)

const (
	// blockSize is the usual block size of a file system. Every chunk except the last ends at a multiple of blockSize. The files inside an
	// image start at such multiples too, so a file is cut at the same places wherever it lies in the image.
	blockSize = 4 << 10
	// blocksPerChunk is the average length of a chunk, in blocks. A block ends its chunk if the block's CRC-32 is a multiple of this
	// number.
	blocksPerChunk = 16
	// MaxSize is the largest size of a chunk, in bytes.
	MaxSize = 256 << 10
	// directoryTail is the fixed first 8 bytes of an ext4_dir_entry_tail, the 12-byte structure that ends an ext4 directory block. The
	// other 4 bytes are a checksum, which varies.
	directoryTail = "\x00\x00\x00\x00\x0c\x00\x00\xde"
)

// Split cuts a raw image into chunks, and passes every chunk to the callback. The chunk's slice is valid only during that call.
func Split(image io.Reader, each func(chunk []byte) error) error {
	r := bufio.NewReaderSize(image, 4*MaxSize)
	for {
		ahead, err := r.Peek(MaxSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if len(ahead) == 0 {
			return nil
		}
		n := cut(ahead)
		if err := each(ahead[:n]); err != nil {
			return err
		}
		_, _ = r.Discard(n) // the bytes are buffered, so this cannot fail
	}
}

func cut(ahead []byte) int {
	for end := blockSize; end < len(ahead); end += blockSize {
		if block := ahead[end-blockSize : end]; crc32.ChecksumIEEE(block)%blocksPerChunk == 0 || isDirectory(block) != isDirectory(ahead[end:]) {
			return end
		}
	}
	return len(ahead)
}

// isDirectory reports whether data starts with a block of an ext4 directory. Directory blocks lie between the files, and end in a checksum
// that changes with every mkfs. Split gives them chunks of their own, so that the chunks of the neighboring files stay the same from one
// build of an image to the next.
func isDirectory(data []byte) bool {
	return len(data) >= blockSize && string(data[blockSize-12:blockSize-4]) == directoryTail
}
