package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ssh"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const maxParallel = 64

func (a *app) runOnMany(ctx context.Context, shell ssh.Runner, selector string, parallel int, command []string) error {
	matching, err := labels.Parse(selector)
	if err != nil {
		return fmt.Errorf("--selector %q: %w", selector, err)
	}
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	if err := shell.Client.List(ctx, &nodes, client.MatchingLabelsSelector{Selector: matching}); err != nil {
		return err
	} else if len(nodes.Items) == 0 {
		return fmt.Errorf("no node matches %q: see kubectl get nodes --show-labels", selector)
	}

	shell.Starting = func(string) {}
	failures := make([]string, len(nodes.Items))
	err = kube.EachAtMost(parallel, nodes.Items, func(i int, node metav1.PartialObjectMetadata) error {
		var printing sync.WaitGroup
		out, errOut := a.out.Prefixed(node.Name, &printing), a.err.Prefixed(node.Name, &printing)
		code, err := shell.Run(ctx, node.Name, ssh.Session{Command: command, Batch: true, Out: out, Err: errOut})
		_, _ = out.Close(), errOut.Close()
		printing.Wait()
		if err != nil {
			failures[i] = node.Name + ": " + strings.Join(strings.Fields(shell.Client.Explain(err).Error()), " ")
		} else if code != 0 {
			failures[i] = fmt.Sprintf("%s: exit code %d", node.Name, code)
		}
		return nil
	})
	failures = slices.DeleteFunc(failures, func(f string) bool { return f == "" })
	if len(failures) == 0 || err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return exitError{exitNo, fmt.Errorf("the command failed on %d of %s:\n  %s", len(failures), text.Count(len(nodes.Items), "node"), strings.Join(failures, "\n  "))}
}
