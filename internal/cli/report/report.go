// Package report collects the objects and logs that are needed to diagnose a cluster. Fields that are known to hold secrets are hidden.
// Logs and other free text are redacted by pattern only, so a secret in an unusual form can remain.
package report

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// Report is a set of text files.
type Report struct {
	// Missed says what could not be collected, and why.
	Missed []string
	// Withheld names the nodes that have saved a workload's log, which was left out.
	Withheld []string

	files map[string]string
}

// Collector gathers a report with the user's own permissions. It needs no controller.
type Collector struct {
	Client    *kube.Client
	Namespace string
	// Node, if it is set, limits the report to the named node: the OSNodes, progress objects, logs and health checks of other nodes are
	// left out. The controller's pods are included wherever they run.
	Node string
	// WorkloadLogs includes the log of a pod that failed a trial. No pattern can find every secret in such a log.
	WorkloadLogs bool
	// Progress is called with a description of each step before the step begins: once for all the API objects, and then once for each pod.
	Progress func(what string)

	report Report
}

// Collect gathers the report. It fails only if the API server's version cannot be read, the node named by c.Node does not exist, or ctx
// ends. Other failures are listed in Report.Missed. Collect reads one item at a time, because on a slow link concurrent requests would
// compete for bandwidth and could time out.
func (c *Collector) Collect(ctx context.Context) (*Report, error) {
	server, err := c.Client.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	c.report = Report{files: map[string]string{}}
	c.report.add("versions.txt", fmt.Sprintf("plugin: %s\nAPI server: %s\ncollected at: %s\n", version.String(), server, time.Now().UTC().Format(time.RFC3339)))
	c.Progress("objects and events")
	found := c.collectObjects(ctx)
	if _, exists := found.nodeIsReady[c.Node]; c.Node != "" && found.nodeIsReady != nil && !exists {
		return nil, fmt.Errorf("there is no node %q: see kubectl monok8s nodes", c.Node)
	}
	c.collectFromPods(ctx, found)
	c.report.add("missed.txt", strings.Join(append(slices.Clone(c.report.Missed), ""), "\n"))
	return &c.report, ctx.Err()
}

func (c *Collector) miss(what string, err error) {
	c.report.Missed = append(c.report.Missed, text.Line(text.HideSecrets(what+": "+c.Client.Explain(err).Error())))
}

// add stores a file in the report. The caller must already have redacted the content. Control characters are escaped here, so that the
// file is safe to print.
func (r *Report) add(name, content string) { r.files[name] = text.Block(content) }

// Files returns how many files the report has.
func (r *Report) Files() int { return len(r.files) }

// Write writes the report as a .tar.gz archive whose files are all under the folder monok8s-report.
func (r *Report) Write(w io.Writer) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		content := r.files[name]
		if err := archive.WriteHeader(&tar.Header{Name: "monok8s-report/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now().Truncate(time.Second)}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
