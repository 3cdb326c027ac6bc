package localfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Lock waits until no other run of the plugin is editing the file at path, and then locks the file. The file need not exist yet. Close
// the returned lock to release it.
func Lock(ctx context.Context, path string) (lock io.Closer, err error) {
	resolved, _ := filepath.EvalSymlinks(path)
	err = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		file, busy, err := tryLock(cmp.Or(resolved, path))
		lock = file
		return !busy, err
	})
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return lock, nil
}
