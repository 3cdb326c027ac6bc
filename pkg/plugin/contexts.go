package plugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/monok8s/kubectl-monok8s/internal/cli/fleet"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// contextFlags holds --all-contexts and --contexts, which choose the clusters for a command that can query several clusters.
type contextFlags struct {
	all  bool
	glob string
}

func addContextFlags(cmd *cobra.Command) *contextFlags {
	f := &contextFlags{}
	cmd.Flags().BoolVar(&f.all, "all-contexts", false, "query every context in the kubeconfig")
	cmd.Flags().StringVar(&f.glob, "contexts", "", "query the contexts whose names match `GLOB`, such as 'shop-*'")
	cmd.MarkFlagsMutuallyExclusive("all-contexts", "contexts")
	return f
}

func (f *contextFlags) many() bool { return f.all || f.glob != "" }

// contexts returns the sorted names of the kubeconfig contexts that f selects. It returns an error if there are none.
func (a *app) contexts(cmd *cobra.Command, f *contextFlags) (names []string, err error) {
	// Only the inherited flags that are listed here are allowed. Any other connection flag would send one cluster's credentials to every
	// cluster, or send every request to the same cluster.
	cmd.InheritedFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains([]string{"kubeconfig", "namespace", "request-timeout", "v"}, f.Name) {
			err = fmt.Errorf("--%s is for one cluster, and cannot be combined with --all-contexts or --contexts", f.Name)
		}
	})
	_, badNamespace := render.Namespace(a.namespace())
	if err = cmp.Or(err, badNamespace); err != nil {
		return nil, err
	}
	raw, err := a.connection.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	} else if len(raw.Contexts) == 0 {
		return nil, errors.New("the kubeconfig has no contexts: set KUBECONFIG, or pass --kubeconfig")
	}
	// Convert the glob to a regular expression. Unlike in path.Match, "*" and "?" also match a slash, because some cloud providers put slashes
	// in context names.
	pattern := regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(strings.ToValidUTF8(cmp.Or(f.glob, "*"), "?"))) + "$")
	names = slices.DeleteFunc(slices.Sorted(maps.Keys(raw.Contexts)), func(name string) bool { return !pattern.MatchString(name) })
	if len(names) == 0 {
		return nil, fmt.Errorf("no context matches %q: see kubectl config get-contexts", f.glob)
	}
	return names, nil
}

// answer holds the output and the exit code of a command's run in one context.
type answer struct {
	out, err bytes.Buffer
	code     int
}

// inManyContexts adds --all-contexts and --contexts to a command. If either flag is given, the whole command runs once for each selected
// context. The runs are concurrent, and their output is printed after all of them have finished.
func (a *app) inManyContexts(cmd *cobra.Command, output *format) {
	flags, runOnce := addContextFlags(cmd), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.many() || a.fleetContext != "" {
			return runOnce(cmd, args)
		} else if watch := cmd.Flags().Lookup("watch"); watch != nil && watch.Changed {
			return errors.New("--watch follows one cluster, and cannot be combined with --all-contexts or --contexts")
		}
		names, err := a.contexts(cmd, flags)
		if err != nil {
			return err
		}
		stdin := sync.OnceValues(func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.In, maxSettingsBytes+1)) })
		answers := make([]answer, len(names))
		if err := kube.EachAtMost(fleet.AtOnce, names, func(i int, name string) error {
			run := newApp(genericiooptions.IOStreams{In: &sharedInput{content: stdin}, Out: &answers[i].out, ErrOut: &answers[i].err})
			run.fleetContext, run.out.Width, run.err.Width = name, a.out.Width, a.out.Width
			answers[i].code = run.execute(cmd.Context(), a.words)
			return nil
		}); err != nil || cmd.Context().Err() != nil {
			return cmp.Or(err, cmd.Context().Err())
		}
		return a.showAnswers(names, answers, output.value)
	}
}

// showAnswers prints each context's output, and returns the highest exit code as an exitError.
func (a *app) showAnswers(names []string, answers []answer, output string) error {
	var code int
	var clusters []map[string]any
	for i, name := range names {
		answer := &answers[i]
		code = max(code, answer.code)
		if output == "" {
			a.out.Printf("%s\n%s%s\n", a.out.Paint(screen.Bold, "== "+name), &answer.out, &answer.err)
			continue
		}
		cluster := map[string]any{"error": ""}
		if json.Unmarshal(answer.out.Bytes(), &cluster) != nil {
			cluster["error"] = strings.TrimPrefix(strings.TrimSpace(answer.err.String()), "error: ")
		}
		cluster["context"], cluster["exitCode"] = name, answer.code
		clusters = append(clusters, cluster)
	}
	if output != "" {
		if err := a.encode(output, map[string]any{"clusters": clusters}); err != nil {
			return err
		}
	}
	return exitError{code: code}
}

// sharedInput is the stdin of one context's run. All the runs share one copy of the real stdin, and each has its own offset. The real stdin
// is not read until one of the runs asks for input.
type sharedInput struct {
	content func() ([]byte, error)
	offset  int64
}

func (s *sharedInput) Read(p []byte) (int, error) {
	content, err := s.content()
	if err != nil {
		return 0, err
	}
	n, err := bytes.NewReader(content).ReadAt(p, s.offset)
	s.offset += int64(n)
	return n, err
}
