package slot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/monok8s/kubectl-monok8s/internal/osimage"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Save copies a source, unchanged, to a new file at a path under root. It fails if less than a tenth of the file system would remain
// free, because a kubelet evicts pods below that threshold.
func Save(ctx context.Context, root, path string, source osimage.Source, moved func()) error {
	resolved, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return err
	}
	file, err := os.Create(resolved)
	if err != nil {
		return err
	}
	defer file.Close()
	free, total, err := space(file)
	if err != nil {
		return err
	}
	s := &Slot{Info: Info{Path: path, Size: max(free-total/10, 0)}, file: file}
	content := bufio.NewReader(source)
	// Peek forces a first read, because the source knows its size only after that read.
	if _, err := content.Peek(1); err != nil {
		return err
	}
	_, size := source.Progress()
	if err = s.Holds(size); err == nil {
		_, err = s.Write(ctx, content, moved)
	}
	if errors.Is(err, errTooSmall) {
		return fmt.Errorf("the image does not fit into %s: only %s is available, because 10%% of the file system must stay free", path, text.Bytes(s.Size))
	}
	return err
}
