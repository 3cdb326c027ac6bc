package plugin

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func newRoot() *cobra.Command {
	return newApp(genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}).root()
}

func TestReference(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\nThis page is the commands' own help. `make generate` writes it.\n")
	var document func(*cobra.Command)
	document = func(cmd *cobra.Command) {
		_, help := run(t, "kubectl-monok8s", append(strings.Fields(cmd.CommandPath())[2:], "--help")...)
		if cmd.HasParent() {
			help = strings.TrimSuffix(help, "\n"+connectionNote)
		}
		fmt.Fprintf(&page, "\n## %s\n\n```\n%s```\n", cmd.CommandPath(), help)
		for line := range strings.Lines(help) {
			if len(line) > 81 {
				t.Errorf("%s: a line of help is wider than 80 columns: %s", cmd.Name(), line)
			}
		}
		for _, sub := range cmd.Commands() {
			if !sub.Hidden {
				document(sub)
			}
		}
	}
	document(newRoot())
	Golden(t, filepath.Join(Root(), "docs", "commands.md"), page.String())
}

// documentedCommand matches a "kubectl monok8s" command in the docs, and captures its arguments. The command must start a line (optionally
// after "$ " or "- run: "), or follow a backquote, an opening parenthesis or the two characters ='.
var documentedCommand = regexp.MustCompile("(?m)(?:^\\s*(?:\\$ |- run: )?|[`(]|=')kubectl monok8s ((?:'[^'\n]*'|[^`'|>)#\n])*)")

func TestEveryDocumentedCommandParses(t *testing.T) {
	makefile := string(Must(os.ReadFile(filepath.Join(Root(), "Makefile")))(t))
	checked := 0
	for _, path := range slices.Concat(Must(filepath.Glob(filepath.Join(Root(), "*.md")))(t), Must(filepath.Glob(filepath.Join(Root(), "docs", "*.md")))(t)) {
		page := strings.ReplaceAll(string(Must(os.ReadFile(path))(t)), "\\\n", " ")
		page = regexp.MustCompile("Usage:\n.*").ReplaceAllString(page, "")
		for _, match := range documentedCommand.FindAllStringSubmatch(page, -1) {
			checked++
			if err := parse(match[1]); err != nil {
				t.Errorf("%s: kubectl monok8s %s: %v", filepath.Base(path), match[1], err)
			}
		}
		for _, match := range regexp.MustCompile("(?m)(?:^|`)make ([a-z0-9-]+)").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(makefile, "\n"+match[1]+":") {
				t.Errorf("%s: there is no target for %s", filepath.Base(path), match[0])
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d commands were found", checked)
	}
}

func parse(line string) error {
	// The docs use %h in a ProxyCommand, where ssh would replace it with the host name.
	words, err := shlex.Split(strings.ReplaceAll(line, "%h", "node-1"))
	if err != nil {
		return err
	}
	cmd, args, err := newRoot().Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(args); err != nil || len(args) == 0 || slices.Contains(args, "--help") {
		// Skip the argument check if the command has --help, or if nothing follows the command's name. The docs often mention a command by name
		// only, without its required arguments.
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestThePictureOfTheTreeHasEveryPackage(t *testing.T) {
	_, picture, _ := strings.Cut(string(Must(os.ReadFile(filepath.Join(Root(), "docs", "architecture.md")))(t)), "```\n")
	picture, _, _ = strings.Cut(picture, "```")
	drawn, parent := sets.New[string](), ""
	for line := range strings.Lines(picture) {
		names, _, _ := strings.Cut(strings.TrimSpace(line), "  ")
		for name := range strings.FieldsSeq(names) {
			if !strings.HasPrefix(line, " ") {
				parent, name = name, ""
			}
			drawn.Insert(path.Join(parent, name))
		}
	}
	found := sets.New[string]()
	Check(t, fs.WalkDir(os.DirFS(Root()), ".", func(file string, _ fs.DirEntry, err error) error {
		if regexp.MustCompile(`^(cmd|pkg|internal)/.*\.go$`).MatchString(file) {
			found.Insert(path.Dir(file))
		}
		return err
	}))
	folders := sets.New("internal/cli", "internal/controller", "internal/manifest")
	Equal(t, "in the picture or the tree alone", fmt.Sprint(sets.List(drawn.SymmetricDifference(found.Union(folders)))), "[]")
}

var (
	localLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^a-z0-9 -]`)
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(Must(filepath.Glob(filepath.Join(Root(), "*.md")))(t), Must(filepath.Glob(filepath.Join(Root(), "docs", "*.md")))(t)) {
		for _, link := range localLink.FindAllStringSubmatch(string(Must(os.ReadFile(page))(t)), -1) {
			target, anchor := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page))), link[2]
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			} else if anchor != "" && !slices.Contains(anchorsOf(t, target), anchor) {
				t.Errorf("%s: %s has no heading for #%s", filepath.Base(page), filepath.Base(target), anchor)
			}
		}
	}
}

// anchorsOf returns the link anchors that GitHub generates for a page's headings.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	for _, title := range heading.FindAllStringSubmatch(string(Must(os.ReadFile(page))(t)), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheSettingsPageHasEveryKeyAndFlag(t *testing.T) {
	page := string(Must(os.ReadFile(filepath.Join(Root(), "docs", "formats.md")))(t))
	for field := range reflect.TypeFor[render.Settings]().Fields() {
		Contains(t, page, "\n| `"+strings.TrimSuffix(field.Tag.Get("json"), ",omitempty")+"` | `--")
	}
	for _, setting := range settingsOf(&render.Settings{}) {
		Contains(t, page, "| `--"+setting.flag+"` |")
	}
}
