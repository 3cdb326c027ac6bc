//go:build e2e

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// manualStep is a command of the manual, and the output that the manual shows for it.
type manualStep struct {
	command string
	output  []string
}

// readSteps returns the commands in the console blocks of a page, each with the output shown for it.
func readSteps(t *testing.T, file string, edits *strings.Replacer) (steps []manualStep) {
	page := strings.ReplaceAll(edits.Replace(read(t, filepath.Join(Root(), "docs", file))), "\\\n", "")
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[1]) {
			if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				steps = append(steps, manualStep{command: command})
			} else {
				steps[len(steps)-1].output = append(steps[len(steps)-1].output, line)
			}
		}
	}
	return steps
}

// asPattern turns an output line of the manual into a regular expression. "..." matches any text within a line, and any whitespace
// matches any other whitespace.
func asPattern(line string) *regexp.Regexp {
	words := strings.Fields(regexp.QuoteMeta(line))
	return regexp.MustCompile(strings.ReplaceAll(strings.Join(words, `\s+`), `\.\.\.`, `.*`))
}

// This test has a cluster to itself, because the tutorial starts with nodes that have no image.
func TestTutorialWorksAsItIsWritten(t *testing.T) {
	dir, shell, playground := t.TempDir(), Shell{T: t}.With("HOME="+t.TempDir()), filepath.Join(Root(), "hack", "playground")
	t.Cleanup(Live{Shell: shell}.DescribeIfFailed)
	shell.Run(playground, "furnish", dir).Want(0)
	shell.Start(playground, "serve", dir)
	steps := readSteps(t, "tutorial.md", strings.NewReplacer())
	if len(steps) < 15 {
		t.Fatalf("the tutorial has %d commands, want at least 15", len(steps))
	}
	for _, step := range steps {
		step.run(t, shell, dir)
	}
}

func (step manualStep) run(t *testing.T, shell Shell, dir string) {
	code := 0
	if strings.Contains(step.command, "# exits with 1") {
		code = 1
	}
	output := shell.Run("bash", "-c", `cd "$0" && exec 2>&1 && `+step.command, dir).Want(code)
	t.Logf("$ %s%s", step.command, output)
	for _, line := range step.output {
		if !asPattern(line).MatchString(output) {
			t.Errorf("the manual shows a line that the command did not print: %s", line)
		}
	}
}
