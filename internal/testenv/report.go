package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// ReadReport unpacks a report with tar, and returns every file's name and content as one text.
func ReadReport(t testing.TB, path string) string {
	t.Helper()
	dir := t.TempDir()
	Shell{T: t}.Run("tar", "-xzf", path, "-C", dir).Want(0)
	var all string
	Check(t, filepath.WalkDir(dir, func(file string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all += "### " + file[len(dir)+1:] + "\n" + string(Must(os.ReadFile(file))(t))
		}
		return err
	}))
	return all
}
