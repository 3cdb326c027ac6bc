package testenv

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Arrows returns the two ends of each arrow in the diagram under a heading of docs/architecture.md.
func Arrows(t testing.TB, heading string) (arrows [][2]string) {
	t.Helper()
	_, section, _ := strings.Cut(string(Must(os.ReadFile(filepath.Join(Root(), "docs", "architecture.md")))(t)), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, arrow := range regexp.MustCompile(`(\w+) --> (\w+):`).FindAllStringSubmatch(section, -1) {
		arrows = append(arrows, [2]string{arrow[1], arrow[2]})
	}
	if len(arrows) == 0 {
		t.Fatalf("there is no diagram under the heading %q", heading)
	}
	return arrows
}

// CheckDiagram checks that a diagram has exactly the states that have handlers, and that the handler of each state X is named handleX.
func CheckDiagram[State ~string, Handler any](t testing.TB, heading string, handlers map[State]Handler) {
	t.Helper()
	drawn := sets.New[State]()
	for _, arrow := range Arrows(t, heading) {
		drawn.Insert(State(arrow[0]), State(arrow[1]))
	}
	if odd := drawn.SymmetricDifference(sets.KeySet(handlers)); odd.Len() > 0 {
		t.Errorf("these states are in the diagram or have a handler, but not both: %v", sets.List(odd))
	}
	for name, handle := range handlers {
		if got := runtime.FuncForPC(reflect.ValueOf(handle).Pointer()).Name(); !strings.HasSuffix(got, ".handle"+string(name)) {
			t.Errorf("the handler of state %s is %s, want handle%[1]s", name, got)
		}
	}
}
