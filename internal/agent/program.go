package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/programhook"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file is for nodes with the hook from "hook install". On any other node, its functions find nothing and do nothing.

// surveyInterval is how often an inspection repeats its costly part, unless the journal has changed.
const surveyInterval = time.Minute

func (h host) machine(ctx context.Context) programhook.Machine {
	return programhook.Machine{Root: h.root, Space: programhook.SpaceOf, Command: func(program string, args ...string) (string, error) {
		var output strings.Builder
		err := h.exec(ctx, h.hookTimeout, &output, cmp.Or(h.findProgram(program), program), args...)
		return output.String(), err
	}}
}

// prepareHook brings the hook up to date, and notes in the journal what the hook must do with the datastore. It fails if the hook could not
// undo the trial that is asked for.
func prepareHook(ctx context.Context, r *reconciliation) error {
	if r.plainReboot() {
		return nil
	}
	survey, err := r.host.machine(ctx).Maintain()
	switch datastore := survey.Datastore; {
	case err != nil || !r.object.Spec.CopyDatastore || r.journal.Action != v1alpha1.ActionUpgrade:
		return err
	case datastore.Path == "" || datastore.Shared:
		return errors.New("the datastore was to be copied before the trial, but it can no longer be found, or another server has joined it")
	case datastore.NoRoom != "":
		return errors.New(datastore.NoRoom)
	}
	// An older minor version may start on newer data, and yet misread it.
	r.journal.Datastore = datastoreRecord{Mode: "copy", CopiedAt: time.Now().Unix()}
	if releases.OtherMinor(r.version, r.journal.Version) {
		r.journal.Datastore.Mode = "restore"
	}
	return nil
}

// datastoreRecord is the journal's record of a datastore's copy. A restore takes the progress object back too, so the journal is the only
// place that still knows how the trial ended.
type datastoreRecord struct {
	// Mode is the argument of the hook's verb "activate".
	Mode string `json:"mode,omitempty"`
	// CopiedAt is the Unix time of the reboot after which the copy is made.
	CopiedAt int64           `json:"copiedAt,omitempty"`
	SentBack v1alpha1.GoBack `json:"sentBack,omitzero"`
	// NewerData is set once the copy has been restored.
	NewerData string `json:"newerData,omitempty"`
}

func (d datastoreRecord) restore() v1alpha1.Restore {
	if d.NewerData == "" {
		return v1alpha1.Restore{}
	}
	return v1alpha1.Restore{To: metav1.Unix(d.CopiedAt, 0), NewerData: d.NewerData, SentBack: d.SentBack}
}

// noteReturn records that the hook has put the node on the new version for good, if it has. The node must be known not to run the old one.
func noteReturn(ctx context.Context, r *reconciliation) bool {
	j := &r.journal
	if j.Returned = r.host.machine(ctx).Outcome().Returned; j.Returned {
		j.Failure = fmt.Sprintf("after a fallback, %s did not start on the cluster's data, so the node returned to %s by itself", j.FromVersion, j.Version)
		j.Slots.Other = slotImage{} // no rollback may try that version again
	}
	return j.Returned
}
