package plugin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// clustersAtOnce is the maximum number of clusters that are queried concurrently. Each connection is an open file, and by default macOS
// allows a process only 256 open files.
const clustersAtOnce = 200

var errWatchMany = errors.New("--watch follows one cluster, and cannot be combined with --all-contexts or --contexts")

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

// query is a command's work in one cluster. It connects through the given app, and writes only to that app's streams. It returns the
// command's result for --output, or nil if it has none. Its error decides the exit code.
type query func(ctx context.Context, a *app) (result any, err error)

// answer is the outcome of a query in one context.
type answer struct {
	context  string
	result   any
	out, err bytes.Buffer
	// failure says why the query has no result.
	failure string
	code    int
	// loginFailed is set if the credential plugin ended with an error.
	loginFailed bool
}

// ask runs a query in the one cluster that the flags select, or in each of many. It exits with the highest exit code of any cluster.
func (a *app) ask(cmd *cobra.Command, flags *contextFlags, output *format, q query) error {
	if !flags.many() {
		result, err := q(cmd.Context(), a)
		if output.isData() && result != nil {
			return cmp.Or(a.encode(output, result), err)
		}
		return err
	}
	answers, err := a.askEach(cmd, flags, q)
	if err != nil {
		return err
	}
	var code int
	for _, answer := range answers {
		code = max(code, answer.code)
		if !output.isData() {
			a.out.Printf("%s\n%s%s\n", a.out.Paint(screen.Bold, "== "+answer.context), &answer.out, &answer.err)
		}
	}
	if output.isData() {
		err = a.encodeAnswers(output, answers)
	}
	return cmp.Or[error](err, exitError{code: code})
}

// askEach runs a query in every selected context at once, and returns the answers in the order of the contexts' names.
func (a *app) askEach(cmd *cobra.Command, flags *contextFlags, q query) ([]*answer, error) {
	names, err := a.contexts(cmd, flags)
	if err != nil {
		return nil, err
	}
	answers := make([]*answer, len(names))
	err = kube.EachAtMost(clustersAtOnce, names, func(i int, name string) error {
		answers[i] = a.askOne(cmd.Context(), name, q)
		return nil
	})
	if err != nil {
		return nil, err
	}
	// Logins may need the same local port or lock file, so each one that failed gets another try alone.
	for i, first := range answers {
		if first.loginFailed && len(names) > 1 && cmd.Context().Err() == nil {
			answers[i] = a.askOne(cmd.Context(), first.context, q)
		}
	}
	return answers, cmd.Context().Err()
}

func (a *app) askOne(ctx context.Context, name string, q query) *answer {
	answer := &answer{context: name}
	ctx = klog.NewContext(ctx, klog.Background().WithValues("context", name))
	one := a.inContext(name, &answer.out, &answer.err)
	var err error
	answer.result, err = q(ctx, one)
	if answer.code, err = exitFrom(err, exitFailed); err != nil {
		_, answer.loginFailed = errors.AsType[kube.LoginError](err)
		answer.failure = one.explain(ctx, err).Error()
		one.err.Announce(screen.Red, "error:", answer.failure)
	}
	return answer
}

// inContext returns an app that connects to the named context, and writes to the given streams.
func (a *app) inContext(name string, out, errOut io.Writer) *app {
	one := newApp(genericiooptions.IOStreams{Out: out, ErrOut: errOut})
	one.connection.Context, one.connection.Namespace, one.connection.Timeout = &name, a.connection.Namespace, a.connection.Timeout
	one.connection.KubeConfig = a.connection.KubeConfig
	for _, s := range []*screen.Screen{one.out, one.err} {
		s.Width, s.ClusterFlags = a.out.Width, a.clusterFlags(name)
	}
	return one
}

// encodeAnswers prints a list of clusters. Each item has the fields of its result beside "context", "error" and "exitCode".
func (a *app) encodeAnswers(output *format, answers []*answer) error {
	var clusters []map[string]any
	for _, answer := range answers {
		fields := map[string]any{}
		if answer.result != nil {
			encoded, err := json.Marshal(answer.result)
			if err := cmp.Or(err, utiljson.Unmarshal(encoded, &fields)); err != nil {
				return err
			}
		}
		fields["context"], fields["error"], fields["exitCode"] = answer.context, answer.failure, answer.code
		clusters = append(clusters, fields)
	}
	return a.encode(output, map[string]any{"clusters": clusters})
}
