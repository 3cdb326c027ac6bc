package testenv

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Golden fails the test unless the content of the file at path equals the string got. With -update, it first writes got to the file.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	if *update {
		Check(t, os.WriteFile(path, []byte(got), 0o644))
	}
	if got != string(Must(os.ReadFile(path))(t)) {
		t.Errorf("the output differs from the golden file %s: run make generate, and review the diff", path)
	}
}
