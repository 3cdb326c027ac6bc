package slot

import (
	"errors"
	"io"
	"os"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// OpenFile opens or creates a file at a path under root, as a slot that grows while it is written. Its capacity leaves a tenth of the file
// system free, because a kubelet evicts pods below that threshold.
func OpenFile(root, path string) (*Slot, error) {
	resolved, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(resolved, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	available, total, err := space(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Slot{Info: Info{Path: path, Size: max(available-total/10, 0)}, file: file, grows: true}, nil
}

// Length returns how long the file of OpenFile is.
func (s *Slot) Length() (int64, error) { return s.file.Seek(0, io.SeekEnd) }

// Truncate cuts the file of OpenFile off after size bytes.
func (s *Slot) Truncate(size int64) error { return s.file.Truncate(size) }
