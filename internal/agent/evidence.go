package agent

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Evidence is the set of logs that a failed trial boot leaves for the operator. To limit flash wear, the logs are written only just before
// or just after a node returns to its old image. The next upgrade removes them before it reboots the node.

// These are the names of the evidence files. When the board's deadline expires, boards/shared/deadline-lib.sh writes the first four.
const (
	kernelLog  = "kernel.log"
	kubeletLog = "kubelet.log"
	runtimeLog = "runtime.log"
	// deadlineNote names the file that says whether a kubelet was running when the board's deadline expired. The file holds
	// "kubelet running" or "kubelet absent".
	deadlineNote = "deadline"
	podLog       = component.WorkloadLog
	pstoreLog    = "pstore.log"
)

const kubeletAbsent = "kubelet absent"

var evidenceFiles = []string{kernelLog, kubeletLog, runtimeLog, deadlineNote, podLog, pstoreLog}

const (
	// maxEvidenceBytes is the size limit of each file.
	maxEvidenceBytes = 64 << 10
	// logTimeout limits how long dmesg or journalctl may run. On a bad image, either program may hang, which must not block the fallback.
	logTimeout = 10 * time.Second
)

// A kubelet logs to one of these files, or to the systemd journal under one of these units.
var (
	kubeletLogFiles = []string{"/var/log/kubelet.log", "/var/log/kubelet/kubelet.log", "/var/log/k3s.log", "/var/log/k3s-agent.log"}
	kubeletUnits    = []string{"--unit=kubelet", "--unit=k3s*", "--unit=k0s*", "--unit=rke2*"}
	runtimeUnits    = []string{"--unit=containerd", "--unit=crio*"}
)

// keepEvidenceIfSentBack saves the logs when the controller tells a node that runs the new image to go back to the old image. It saves
// nothing in a drill. Saving the logs just before the reboot would be too late: the node is drained first, and the drain deletes the
// failing pod together with its log.
func keepEvidenceIfSentBack(ctx context.Context, r *reconciliation) {
	j, o := r.journal, r.trialObject()
	sentBack := wanted(o) && o.Spec.GoBack != nil && !o.Spec.GoBack.IsDrill() && !j.isAbout(o)
	runsNewImage := j.Trial.BootID == r.bootID || (j.Step == booted && !j.FellBack)
	if sentBack && runsNewImage {
		keepEvidence(ctx, r, o.Spec.GoBack.Pod)
	}
}

// keepEvidence saves the tails of this boot's logs, once for each attempt. pod is the failing pod's "NAMESPACE/NAME", or "".
func keepEvidence(ctx context.Context, r *reconciliation, pod string) {
	attempt := attemptID{r.journal.UID, r.journal.Attempt}
	if r.evidenceOf == attempt {
		return
	}
	r.evidenceOf = attempt
	kernel, kubelet, runtime, failing := newLogTail(), newLogTail(), newLogTail(), newLogTail()
	if pod != "" {
		// The kubelet keeps a container's logs in the folder NAMESPACE_NAME_UID/CONTAINER, with one file for each run of the container.
		r.host.tailFiles(failing, "/var/log/pods", strings.ReplaceAll(pod, "/", "_")+"_*/*/*.log")
	}
	r.host.tailProgram(ctx, kernel, "dmesg")
	for _, file := range kubeletLogFiles {
		r.host.tailFiles(kubelet, path.Dir(file), path.Base(file))
	}
	thisBoot := []string{"--boot", "--quiet", "--no-pager", "--lines=1000"}
	r.host.tailProgram(ctx, kubelet, "journalctl", slices.Concat(thisBoot, kubeletUnits)...)
	r.host.tailProgram(ctx, runtime, "journalctl", slices.Concat(thisBoot, runtimeUnits)...)
	saveEvidence(ctx, r, map[string]*text.Tail{kernelLog: kernel, kubeletLog: kubelet, runtimeLog: runtime, podLog: failing})
}

// pstore returns the records that crashed kernels have left in firmware or reserved memory. systemd moves those records from
// /sys/fs/pstore to /var/lib/systemd/pstore, so both folders are read.
func (h host) pstore() *text.Tail {
	records := newLogTail()
	h.tailFiles(records, "/var/lib/systemd/pstore", "*/dmesg.txt", "*/*/dmesg.txt", "*-ramoops*")
	h.tailFiles(records, "/sys/fs/pstore", "*")
	return records
}

// keepPstore saves the kernel's crash records, unless they are unchanged since before the reboot into the new image, and reports whether
// they show a new panic. The records are compared by checksum and not by date, because a board's clock may be wrong.
func keepPstore(ctx context.Context, r *reconciliation) (panicked bool) {
	records := r.host.pstore()
	if crc32.ChecksumIEEE(records.Bytes()) == r.journal.OldPstore {
		return false
	}
	saveEvidence(ctx, r, map[string]*text.Tail{pstoreLog: records})
	// Some boards record their console at every reboot, so changed records may hold only a panic from long ago.
	last := lastPanic(records)
	return last != 0 && last != r.journal.OldPanic
}

var panicLine = regexp.MustCompile(`.*Kernel panic - not syncing.*`)

// lastPanic returns a checksum of the last line that reports a panic, which starts with the kernel's uptime. It returns 0 if there is none.
func lastPanic(records *text.Tail) uint32 {
	lines := panicLine.FindAll(records.Bytes(), -1)
	if len(lines) == 0 {
		return 0
	}
	return crc32.ChecksumIEEE(lines[len(lines)-1])
}

// saveEvidence writes the logs that are not empty, and stops at the first write error. That error is only logged, because a failure to save
// logs must not keep the node from returning to its old image.
func saveEvidence(ctx context.Context, r *reconciliation, logs map[string]*text.Tail) {
	dir, err := r.host.path(component.EvidenceDir)
	for name, log := range logs {
		if len(log.Bytes()) > 0 && err == nil {
			file := filepath.Join(dir, name)
			err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(file, log.Bytes(), 0o600), syncPath(file), syncPath(dir))
		}
	}
	if err != nil {
		r.Logger.WarnContext(ctx, "cannot save the logs of the failed boot", "error", err)
	}
}

// clearEvidence is called before a reboot. For an upgrade, it removes all evidence files, so that the logs of an earlier failure are not
// attributed to this attempt. For a rollback or a plain reboot, it keeps the logs, because they may explain the failure that the operator
// is responding to. It always removes the deadlineNote file, because fallbackReason would take an old note to be about this attempt.
func (h host) clearEvidence(action v1alpha1.Action) {
	for _, name := range evidenceFiles {
		if file, err := h.path(path.Join(component.EvidenceDir, name)); err == nil && (action == v1alpha1.ActionUpgrade || name == deadlineNote) {
			_ = os.Remove(file) // the file usually does not exist
		}
	}
}

// evidence returns the content of each evidence file that exists, by file name.
func (h host) evidence() map[string]string {
	files := map[string]string{}
	for _, name := range evidenceFiles {
		content := newLogTail()
		if file, err := h.path(path.Join(component.EvidenceDir, name)); err == nil && copyEnd(content, file, maxEvidenceBytes) == nil {
			files[name] = string(content.Bytes())
		}
	}
	return files
}

// serveEvidence responds with one gzip-compressed JSON object that maps the name of each evidence file to its content.
func (h host) serveEvidence(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Encoding", "gzip")
	compressed := gzip.NewWriter(w)
	defer compressed.Close()
	// An error cannot be reported once the response has begun. The client then sees a truncated response.
	_ = json.NewEncoder(compressed).Encode(h.evidence())
}

func newLogTail() *text.Tail { return &text.Tail{Limit: maxEvidenceBytes} }

// tailProgram runs one of the host's programs, and copies its standard output to a writer. It does nothing if the host lacks the program.
func (h host) tailProgram(ctx context.Context, to io.Writer, name string, args ...string) {
	if program := h.findProgram(name); program != "" {
		// Ignore the error, because any output is useful even if the program fails.
		_ = h.exec(ctx, logTimeout, to, program, args...)
	}
}

// tailFiles finds the files in the host's folder dir that match any of the patterns, and copies the tails of the newest maxFiles files to a
// writer, oldest first. Each file gets a heading with its name, and an equal share of maxEvidenceBytes.
func (h host) tailFiles(to io.Writer, dir string, patterns ...string) {
	const maxFiles = 4
	dir, err := h.path(dir)
	if err != nil {
		return
	}
	var files []string
	modified := map[string]time.Time{}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(dir, pattern)) // a malformed pattern matches nothing
		for _, file := range matches {
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				files, modified[file] = append(files, file), info.ModTime()
			}
		}
	}
	slices.SortStableFunc(files, func(a, b string) int { return modified[a].Compare(modified[b]) })
	files = files[max(len(files)-maxFiles, 0):]
	for _, file := range files {
		heading := "==> " + strings.TrimPrefix(file, dir+"/") + " <==\n"
		_, _ = io.WriteString(to, heading)
		// Ignore the error, because log rotation may have removed the file.
		_ = copyEnd(to, file, int64(maxEvidenceBytes/len(files)-len(heading)))
	}
}

// copyEnd copies up to limit bytes from the end of a file.
func copyEnd(to io.Writer, path string, limit int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// If the file is shorter than limit, Seek fails and the file is read from its start.
	_, _ = file.Seek(-limit, io.SeekEnd)
	_, err = io.Copy(to, io.LimitReader(file, limit))
	return err
}
