package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// journalFormat is raised when the meaning of a field changes. A new optional field needs no new format.
const journalFormat = 1

// step is how far the journal's attempt has come. Each is written before what it announces.
type step string

const (
	// staging: the slot may hold anything.
	staging step = "staging"
	// staged: the slot holds the image.
	staged step = "staged"
	// armed: the slot may be armed, or running unconfirmed. Nothing may be staged.
	armed step = "armed"
	// booted and failed are outcomes. The running slot is permanent.
	booted step = "booted"
	failed step = "failed"
)

// journal is what the node must remember across a power cut.
type journal struct {
	Format  int       `json:"format"`
	Name    string    `json:"name"`
	UID     types.UID `json:"uid"`
	Attempt int32     `json:"attempt"`
	Step    step      `json:"step"`
	// Action may be empty in a stored journal, and then means Upgrade.
	Action v1alpha1.Action `json:"action,omitempty"`
	// Starts counts how often staging has begun, since a start last found more chunks in their places than InPlace.
	Starts  int `json:"starts,omitempty"`
	InPlace int `json:"inPlace,omitempty"`

	Version  string           `json:"version"`
	Checksum string           `json:"checksum"`
	Slot     string           `json:"slot,omitempty"`
	Content  slot.Content     `json:"content,omitzero"`
	Sources  v1alpha1.Sources `json:"sources,omitzero"`
	// BootID and FromVersion are those of the boot in which the slot was armed.
	BootID      string `json:"bootID,omitempty"`
	FromVersion string `json:"fromVersion,omitempty"`
	// Failure is why it failed or, while armed, why the arming is being undone.
	Failure string `json:"failure,omitempty"`
	// Unhealthy is why the new slot failed the board's own test.
	Unhealthy string `json:"unhealthy,omitempty"`

	// HadFeatures is set if the hook had optional verbs in the boot that armed the slot.
	HadFeatures bool  `json:"hadFeatures,omitempty"`
	Trial       trial `json:"trial,omitzero"`
	// FellBack is set once the node is known to run its old slot again.
	FellBack bool `json:"fellBack,omitempty"`
	// Drilled is set if LastDrill is about this attempt.
	Drilled bool `json:"drilled,omitempty"`

	// LastDrill and Slots outlast the attempt.
	LastDrill drillRecord `json:"lastDrill,omitzero"`
	Slots     slots       `json:"slots,omitzero"`
}

// slots is what is known of the images in the two slots.
type slots struct {
	// ID is the slot that was written last. Written is its image, once that is whole.
	ID      string       `json:"id"`
	Written slotImage    `json:"written,omitzero"`
	Content slot.Content `json:"content,omitzero"`
	// Index is the one that the image was checked against, if it was written from chunks.
	Index string `json:"index,omitempty"`
	// Other is the image that was running at the time.
	Other slotImage `json:"other,omitzero"`
	// Path and OtherPath are where those slots were, if that is known. They stand in for a hook's running.
	Path      string `json:"path,omitempty"`
	OtherPath string `json:"otherPath,omitempty"`
	// OtherHead is how that image's slot began once the node had left it, if that is known.
	OtherHead uint32 `json:"otherHead,omitempty"`
}

// slotImage has a checksum if the agent wrote it.
type slotImage struct {
	Version  string `json:"version"`
	Checksum string `json:"checksum,omitempty"`
	// Index is set if the image was checked against that index. Checksum is then only what the catalog said.
	Index string `json:"index,omitempty"`
}

// checkedChecksum returns the image's checksum if the agent has seen the file that has it, and otherwise "".
func (i slotImage) checkedChecksum() string {
	if i.Index != "" {
		return ""
	}
	return i.Checksum
}

// images says which is where now. If another version runs than should, someone has been at the slots, and neither is known.
func (s slots) images(idleID, version string) (running, idle slotImage) {
	if running, idle = s.Written, s.Other; idleID == s.ID {
		running, idle = idle, running
	}
	if !rollout.SameVersion(running.Version, version) {
		return slotImage{Version: version}, slotImage{}
	}
	return running, idle
}

// runningPath returns "" unless the agent has written the running slot before. A device may have another name by now,
// so what is read there proves nothing.
func (s slots) runningPath(idleID string) string {
	if idleID == s.ID {
		return s.OtherPath
	}
	return s.Path
}

// previous reports whether the idle slot holds the image that the last upgrade left, as it left it.
func (s slots) previous(idle slot.Info, version string) bool {
	_, image := s.images(idle.ID, version)
	return idle.ID != s.ID && image.Version != "" && (s.OtherHead == 0 || s.OtherHead == idle.Head)
}

// begin returns the journal at the start of an object's present attempt.
func (j journal) begin(p *v1alpha1.OSUpgradeProgress) journal {
	action, version := p.Request()
	return journal{
		Name: p.Name, UID: p.UID, Attempt: p.Spec.Attempt, Step: staging, Action: action,
		Version: version, Checksum: p.Spec.Image.Checksum, Slots: j.Slots, LastDrill: j.LastDrill,
	}
}

// about reports whether the journal is about an object's present attempt.
func (j journal) about(p *v1alpha1.OSUpgradeProgress) bool {
	return p != nil && j.UID == p.UID && j.Attempt == p.Spec.Attempt
}

// readJournal returns an empty journal if there is none. It never guesses at a
// damaged one, which may have been all that said that a slot is unconfirmed.
func readJournal(path string) (j journal, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return j, err
	}
	if err := json.Unmarshal(data, &j); err != nil || j.Format < 1 {
		return j, fmt.Errorf("the journal %s is damaged: run the boot hook's confirm by hand, then remove the file", path)
	}
	if j.Format > journalFormat {
		return j, fmt.Errorf("the journal %s is in format %d, and this agent reads up to %d: upgrade the agent", path, j.Format, journalFormat)
	}
	if j.Slots.Written.Version != "" { // a stored journal may have the index in the one place only
		j.Slots.Written.Index = j.Slots.Index
	}
	return j, nil
}

// writeJournal replaces the journal whole, and returns once it would survive a power cut.
func writeJournal(path string, j journal) error {
	j.Format = journalFormat
	data, err := json.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", append(data, '\n'), 0o600); err != nil {
		return err
	}
	if err := syncPath(path + ".new"); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	// The two folders above may be new as well.
	return errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)), syncPath(filepath.Dir(filepath.Dir(dir))))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
