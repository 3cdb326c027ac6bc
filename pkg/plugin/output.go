package plugin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	formatJSON = "json"
	formatYAML = "yaml"
)

// format is the value of the flag --output (-o).
type format struct {
	value   string
	choices []string
}

func addFormat(cmd *cobra.Command, choices ...string) *format {
	f := &format{choices: choices}
	cmd.Flags().VarP(f, "output", "o", "print as "+strings.Join(choices, " or "))
	completeFlag(cmd, "output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		return errors.New("choose " + strings.Join(f.choices, " or "))
	}
	f.value = value
	return nil
}

// encode prints a result as JSON or YAML.
func (a *app) encode(as string, value any) error {
	if as == formatYAML {
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = a.Out.Write(data)
		}
		return err
	}
	return a.encodeJSON(value, "  ")
}

func (a *app) encodeJSON(value any, indent string) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(a.Out, text.JSON(b.String()))
	return err
}

func (a *app) warn(messages ...string) {
	for _, message := range messages {
		a.err.Announce(screen.Yellow, "warning:", message)
	}
}

// confirm asks a question, and fails unless the answer is yes.
func (a *app) confirm(ctx context.Context, question string) error {
	a.err.Printf("%s [y/N] ", text.Line(question))
	answers := make(chan string, 1)
	go func() {
		// A read error can be ignored. It leaves the answer empty or partial, and anything but "y" or "yes" counts as no.
		answer, _ := bufio.NewReader(io.LimitReader(a.In, 64)).ReadString('\n')
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") || !screen.IsTerminal(a.In) {
		a.err.Printf("\n")
	}
	if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return nil
	}
	return errors.New("the answer was not \"yes\", so nothing was done; pass --yes to skip the question")
}
