package osimage

import (
	"bytes"
	"strings"

	"github.com/gabriel-vasile/mimetype"
)

// headSize is how many bytes at the start of a file are used to detect its format.
const headSize = 4096

// format names a kind of file, in words that fit into an error message.
type format string

// These are the formats that an agent can unpack and write to a slot. Any file whose format is not recognized counts as a raw image,
// because a raw image may hold any file system, and no list of file system signatures would be complete.
const (
	formatRaw   format = ""
	formatGzip  format = "a gzip file"
	formatZstd  format = "a zstd file"
	formatXZ    format = "an xz file"
	formatBzip2 format = "a bzip2 file"
)

// signatures identify formats that people mistake for a raw image. Only formats that the mimetype library does not detect need an entry.
var signatures = []struct {
	offset int
	magic  string
	format format
}{
	{0, "\x5d\x00\x00", "an lzma file"},
	{0, "\x04\x22\x4d\x18", "an lz4 file"},
	{0, "\x02\x21\x4c\x18", "a legacy lz4 file"},
	{0, "\x89LZO\x00", "an lzop file"},
	{0, "\x1f\x9d", "a compress (.Z) file"},
	{0, "QFI\xfb", "a qcow2 disk"},
	{0, "QED\x00", "a QED disk"},
	{0, "KDMV", "a vmdk disk"},
	{0, "# Disk DescriptorFile", "a vmdk descriptor"},
	{0, "conectix", "a VHD disk"},
	{0, "vhdxfile", "a VHDX disk"},
	{64, "\x7f\x10\xda\xbe", "a VDI disk"},
	{0, "\x3a\xff\x26\xed", "an Android sparse image"},
}

// detect returns a file's format from its first bytes, because file names are unreliable.
func detect(head []byte) format {
	for _, s := range signatures {
		if bytes.HasPrefix(head[min(s.offset, len(head)):], []byte(s.magic)) {
			return s.format
		}
	}
	detected := mimetype.Detect(head)
	switch mediaType, _, _ := strings.Cut(detected.String(), ";"); mediaType {
	case "application/octet-stream":
		return formatRaw
	case "application/gzip":
		return formatGzip
	case "application/zstd":
		return formatZstd
	case "application/x-xz":
		return formatXZ
	case "application/x-bzip2":
		return formatBzip2
	case "text/html":
		return "a web page, perhaps a login page"
	default:
		return format("a file of type " + mediaType)
	}
}
