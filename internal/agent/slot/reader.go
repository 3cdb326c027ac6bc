package slot

import "os"

// Reader reads a slot that may be in use.
type Reader struct{ file *os.File }

// OpenReader opens the slot at a path under root.
func OpenReader(root, path string) (Reader, error) {
	m, err := find(root, path)
	if err != nil {
		return Reader{}, explainPath(path, err)
	}
	file, err := os.Open(m.path)
	return Reader{file}, err
}

// ReadAt reads from the slot. It may be called from several goroutines.
func (r Reader) ReadAt(p []byte, offset int64) (int, error) { return r.file.ReadAt(p, offset) }

// Close closes the slot. It also drops the slot's content from the page cache, so that the content does not displace more useful files on a
// board with little memory.
func (r Reader) Close() error {
	dropCache(r.file, 0, 0)
	return r.file.Close()
}
