package slot

import (
	"fmt"
	"sync"
	"time"
)

// syncEvery is how often WriteAt syncs the slot. The interval limits how much of a slow download a power cut can lose.
const syncEvery = 5 * time.Second

// unsynced tracks the writes of WriteAt that may not have reached the medium yet.
type unsynced struct {
	mu    sync.Mutex
	bytes int
	since time.Time
}

// ReadAt reads from the slot. It may be called from several goroutines.
func (s *Slot) ReadAt(p []byte, offset int64) (int, error) { return s.file.ReadAt(p, offset) }

// WriteAt writes to the slot. It may be called from several goroutines. It syncs the slot if syncEvery has passed since the last sync,
// and starts writeback after every flushEvery bytes.
func (s *Slot) WriteAt(p []byte, offset int64) (int, error) {
	n, err := s.file.WriteAt(p, offset)
	if err != nil {
		return n, fmt.Errorf("writing slot %s: %w", s.Path, err)
	}
	u := &s.unsynced
	u.mu.Lock()
	u.bytes += n
	full, old := u.bytes >= flushEvery, time.Since(u.since) >= syncEvery
	if full {
		u.bytes = 0
	}
	if old {
		u.since = time.Now()
	}
	u.mu.Unlock()
	switch {
	case old:
		err = s.Sync()
	case full:
		if err = flushAll(s.file); err != nil {
			err = fmt.Errorf("writing slot %s: %w", s.Path, err)
		}
	}
	return n, err
}

// Sync returns once what has been written would survive a power cut.
func (s *Slot) Sync() error {
	if err := s.file.Sync(); err != nil {
		return fmt.Errorf("syncing slot %s: %w", s.Path, err)
	}
	return nil
}
