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

// step is how far the journal's attempt has come. The steps staging and armed are recorded before the changes that they announce.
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
	// Starts counts how often staging has begun without progress. InPlace is the most chunks that any start has found already in place
	// in the idle slot. A start that finds more resets Starts to 1.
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
	// Failure is why the attempt failed or, in the armed step, why the slot is being disarmed.
	Failure string `json:"failure,omitempty"`
	// Unhealthy is why the new slot failed the board's own test.
	Unhealthy string `json:"unhealthy,omitempty"`

	// HadFeatures is set if the hook had optional verbs in the boot that armed the slot.
	HadFeatures bool  `json:"hadFeatures,omitempty"`
	Trial       trial `json:"trial,omitzero"`
	// FellBack is set once the node is known to run its old slot again.
	FellBack bool `json:"fellBack,omitempty"`
	// OldPstore is the CRC-32 of the crash records that the node had before it rebooted.
	OldPstore uint32 `json:"oldPstore,omitempty"`
	// Drilled is set if LastDrill is about this attempt.
	Drilled bool `json:"drilled,omitempty"`

	// LastDrill and Slots are carried over from one attempt to the next.
	LastDrill drillRecord `json:"lastDrill,omitzero"`
	Slots     slots       `json:"slots,omitzero"`
}

// slots is what is known of the images in the two slots.
type slots struct {
	// ID identifies the slot that was written last. Written is the image in that slot, and is set once the image is complete.
	ID      string       `json:"id"`
	Written slotImage    `json:"written,omitzero"`
	Content slot.Content `json:"content,omitzero"`
	// Index is the checksum of the chunk index that Written was verified against, if the image was written from chunks.
	Index string `json:"index,omitempty"`
	// Other is the image that was running when the slot was written.
	Other slotImage `json:"other,omitzero"`
	// Path and OtherPath are the paths that the two slots had, if known. They are used if the hook has no "running" verb.
	Path      string `json:"path,omitempty"`
	OtherPath string `json:"otherPath,omitempty"`
	// OtherHead is the slot.Info.Head of Other's slot after the node had booted away from that slot, or 0 if unknown.
	OtherHead uint32 `json:"otherHead,omitempty"`
}

// slotImage describes the image in a slot. It has a checksum only if the agent wrote the image.
type slotImage struct {
	Version  string `json:"version"`
	Checksum string `json:"checksum,omitempty"`
	// Index is set if the image was verified against that chunk index. Checksum is then copied from the catalog, and is not verified.
	Index string `json:"index,omitempty"`
}

// checkedChecksum returns the image's checksum if the agent has verified the whole file against it, and otherwise "".
func (i slotImage) checkedChecksum() string {
	if i.Index != "" {
		return ""
	}
	return i.Checksum
}

// images returns the images in the running slot and in the idle slot. If the running version is not the expected version, something
// other than the agent has changed the slots, and only the running version is known.
func (s slots) images(idleID, version string) (running, idle slotImage) {
	running, idle = s.Written, s.Other
	if idleID == s.ID {
		running, idle = idle, running
	}
	if !rollout.SameVersion(running.Version, version) {
		return slotImage{Version: version}, slotImage{}
	}
	return running, idle
}

// runningPath returns the recorded path of the running slot, or "" unless the agent has written that slot before. The device may
// have been renamed since then, so data that is read from the path must be verified.
func (s slots) runningPath(idleID string) string {
	if idleID == s.ID {
		return s.OtherPath
	}
	return s.Path
}

// previous reports whether the idle slot holds the image that ran before the last upgrade, unchanged since then.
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

// isAbout reports whether the journal belongs to the object's current attempt.
func (j journal) isAbout(p *v1alpha1.OSUpgradeProgress) bool {
	return p != nil && j.UID == p.UID && j.Attempt == p.Spec.Attempt
}

// readJournal returns an empty journal if the file does not exist. A damaged file is an error, because it may have been the only
// record that a slot is unconfirmed.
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
	if j.Slots.Written.Version != "" { // a stored journal may have Slots.Index without Written.Index
		j.Slots.Written.Index = j.Slots.Index
	}
	return j, nil
}

// writeJournal replaces the journal atomically, and returns once the new journal would survive a power cut.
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
	// MkdirAll may have created dir and its parent, so the two folders above dir are synced too.
	return errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)), syncPath(filepath.Dir(filepath.Dir(dir))))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
