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
	// blockSize is the usual block size of a file system. Chunks end only at multiples of blockSize, so that a file is cut at the same
	// places wherever it lies in the image.
	blockSize = 4 << 10
	// On average, one block in blocksPerChunk ends a chunk.
	blocksPerChunk = 16
	// MaxSize is the largest size of a chunk, in bytes.
	MaxSize = 256 << 10
	// directoryTail is the start of an ext4_dir_entry_tail, the structure that ends an ext4 directory block. The 4-byte checksum that
	// follows is left out.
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

// isDirectory reports whether data starts with a block of an ext4 directory. Such blocks lie between the files, and end in a
// checksum that changes with every mkfs. They get chunks of their own, because otherwise they would change the chunks of the files
// around them.
func isDirectory(data []byte) bool {
	return len(data) >= blockSize && string(data[blockSize-12:blockSize-4]) == directoryTail
}
