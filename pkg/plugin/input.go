package plugin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// readFile reads the text file at path, or stdin if path is "-". It fails if the text is longer than `limit` bytes. `flag` names the
// command-line flag that gave the path, and is used only in error messages.
func (a *app) readFile(flag, path string, limit int64) (content string, err error) {
	raw, err := a.readBytes(path, limit+1)
	if err == nil {
		content, err = text.Read(bytes.NewReader(raw), limit)
	}
	if err != nil {
		return "", flagError(flag, path, err)
	}
	return content, nil
}

// readBytes reads up to n bytes from the start of a file. The path "-" means stdin.
func (a *app) readBytes(path string, n int64) (content []byte, err error) {
	source := a.In
	if path != "-" {
		var file *os.File
		if file, err = os.Open(expandHome(path)); err == nil {
			defer file.Close()
			source = file
		}
	}
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(source, n))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return content, err
}

func flagError(flag, path string, err error) error {
	return fmt.Errorf("--%s %s: %w", flag, text.Clip(strings.SplitN(path, "\n", 2)[0], 200), err)
}

// expandHome replaces a leading "~/" with the user's home directory. This is needed because a shell does not expand the tilde in
// --flag=~/file.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

// positive is a duration flag that must be more than zero.
type positive struct{ *time.Duration }

func positiveDuration(target *time.Duration, fallback time.Duration) positive {
	*target = fallback
	return positive{target}
}

func (positive) Type() string { return "D" }

func (p positive) String() string {
	if p.Duration == nil || *p.Duration == 0 {
		return "0"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(p.Duration.String())
}

func (p positive) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return errors.New("give a duration such as 90s, 10m or 24h")
	}
	*p.Duration = d
	return nil
}
