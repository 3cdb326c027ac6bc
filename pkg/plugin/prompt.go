package plugin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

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

func addYes(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
}

// acceptYes lets a script pass --yes to a command that asks no question.
func acceptYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "has no effect, because this command never asks")
	return cmd
}
