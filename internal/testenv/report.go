package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// ReadReport unpacks the .tar.gz archive that the report command wrote to path. It returns the contents of all the files as one string, in
// which each file starts with a line "### NAME".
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
