package filecopy

import (
	"os"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestOverwritingInPlaceGivesTheNewContentOrKeepsTheOld(t *testing.T) {
	root := Must(os.OpenRoot(t.TempDir()))(t)
	defer root.Close()
	arrival := &Arrival{root: root}
	for _, content := range []string{"", "short", "content that is longer than the old"} {
		Check(t, root.WriteFile("final", []byte("old content"), 0o600))
		Check(t, root.WriteFile("arrived", []byte(content), 0o600))
		Check(t, arrival.overwrite("arrived", "final"))
		Equal(t, "the content", string(Must(root.ReadFile("final"))(t)), content)
	}

	Check(t, root.WriteFile("final", []byte("old content"), 0o600))
	Check(t, root.Mkdir("unreadable", 0o700))
	if err := arrival.overwrite("unreadable", "final"); err == nil {
		t.Error("got no error from reading a folder as a file")
	}
	Equal(t, "the content after a failure", string(Must(root.ReadFile("final"))(t)), "old content")
}
