package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// journalFormat is the version of the journal's file format. Increase it when the meaning of a field changes, but not when an optional
// field is added.
const journalFormat = 1

// step says how far the attempt in the journal has progressed. The agent records "staging" before it writes to the idle slot, and "armed"
// before it tells the bootloader to try that slot.
type step string

const (
	// staging means that the idle slot is being written, and may hold anything.
	staging step = "staging"
	// staged means that the idle slot holds the image.
	staged step = "staged"
	// armed means that the bootloader may be set to try the new slot, or that the node may be running that slot without having confirmed
	// it. No image may be staged in this step.
	armed step = "armed"
	// booted and failed are the two final steps of an attempt. In both steps, no slot is armed or waiting to be confirmed.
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
	// Starts and InPlace are used to detect a crash loop during staging. Each time the agent starts or restarts staging, it increments
	// Starts and counts the chunks that are already correct in the idle slot. InPlace is the highest such count so far. A count above
	// InPlace shows that staging is making progress, so the agent then resets Starts to 1.
	Starts  int `json:"starts,omitempty"`
	InPlace int `json:"inPlace,omitempty"`

	Version  string           `json:"version"`
	Checksum string           `json:"checksum"`
	Slot     string           `json:"slot,omitempty"`
	Content  slot.Content     `json:"content,omitzero"`
	Sources  v1alpha1.Sources `json:"sources,omitzero"`
	// BootID and FromVersion are the node's boot ID and OS version at the time when the slot was armed.
	BootID      string `json:"bootID,omitempty"`
	FromVersion string `json:"fromVersion,omitempty"`
	// Failure is why the attempt failed or, in the armed step, why the slot is being disarmed.
	Failure string `json:"failure,omitempty"`
	// Unhealthy is why the new slot failed the board's health check (the hook's "healthy" verb).
	Unhealthy string `json:"unhealthy,omitempty"`

	// HadFeatures is set if the old image's hook listed any optional verbs before the reboot. If HadFeatures is set and the "features" verb
	// of the new image's hook exits with a non-zero status, the agent treats that hook as broken, not as having no optional verbs.
	HadFeatures bool  `json:"hadFeatures,omitempty"`
	Trial       trial `json:"trial,omitzero"`
	// FellBack is set once the node is known to run its old slot again.
	FellBack bool `json:"fellBack,omitempty"`
	// Returned is set if the old slot did not work after a fallback, so that the hook has made the new one permanent.
	Returned  bool            `json:"returned,omitempty"`
	Datastore datastoreRecord `json:"datastore,omitzero"`
	// OldPstore is the CRC-32 of the kernel's crash records (pstore) before the reboot. A different CRC after the reboot shows that the
	// records have changed.
	OldPstore uint32 `json:"oldPstore,omitempty"`
	// OldPanic identifies the last panic in those records (see lastPanic). Panicked is set if a fallback has found a newer one.
	OldPanic uint32 `json:"oldPanic,omitempty"`
	Panicked bool   `json:"panicked,omitempty"`
	// Evidence is what a fallback has shown about the new image.
	Evidence v1alpha1.Evidence `json:"evidence,omitempty"`
	// Drilled is set if this attempt was a drill. LastDrill then holds its result.
	Drilled bool `json:"drilled,omitempty"`

	// LastDrill, Slots and Download are carried over from one attempt to the next. Download is the checksum of the image that the file at
	// downloadPath holds all or part of.
	Download  string      `json:"download,omitempty"`
	LastDrill drillRecord `json:"lastDrill,omitzero"`
	Slots     slots       `json:"slots,omitzero"`
}

// slots records what the agent knows about the images in the two slots.
type slots struct {
	// ID identifies the slot that the agent wrote last. Written describes the image in that slot, and is set once the image is complete.
	ID      string       `json:"id"`
	Written slotImage    `json:"written,omitzero"`
	Content slot.Content `json:"content,omitzero"`
	// Index is the checksum of the chunk index that Written was verified against, if the image was written from chunks.
	Index string `json:"index,omitempty"`
	// Other is the image in the other slot. The node was running that image when the agent last wrote a slot.
	Other slotImage `json:"other,omitzero"`
	// Path is the last known path of the slot that the agent wrote last, and OtherPath is the last known path of the other slot. Either may
	// be "". The paths are used to find the running slot if the hook has no "running" verb.
	Path      string `json:"path,omitempty"`
	OtherPath string `json:"otherPath,omitempty"`
	// OtherHead is the checksum of the other slot's first bytes (slot.Info.Head), taken after the node had rebooted into the written
	// slot. It is 0 if unknown.
	OtherHead uint32 `json:"otherHead,omitempty"`
}

// slotImage describes the image in a slot. Checksum is set only if the agent wrote the image.
type slotImage struct {
	Version  string `json:"version"`
	Checksum string `json:"checksum,omitempty"`
	// Index is the checksum of the chunk index, if the image was verified against an index. In that case, Checksum is only copied from
	// the catalog, and has not been verified.
	Index string `json:"index,omitempty"`
}

// checkedChecksum returns the image's checksum if the agent has verified the whole file against that checksum, and otherwise "".
func (i slotImage) checkedChecksum() string {
	if i.Index != "" {
		return ""
	}
	return i.Checksum
}

// images returns the images in the running slot and in the idle slot, given the idle slot's ID and the running OS version. If that version
// differs from the version recorded for the running slot, the journal's record of both slots cannot be trusted. In that case, `running`
// holds only the given version, and `idle` is empty.
func (s slots) images(idleID, version string) (running, idle slotImage) {
	running, idle = s.Written, s.Other
	if idleID == s.ID {
		running, idle = idle, running
	}
	if !releases.SameVersion(running.Version, version) {
		return slotImage{Version: version}, slotImage{}
	}
	return running, idle
}

// runningPath returns the recorded path of the running slot. A path is recorded only when the agent writes a slot, so the result is "" if
// the agent has never written the running slot. The device may have been renamed since, so data that is read from the path must be
// verified.
func (s slots) runningPath(idleID string) string {
	if idleID == s.ID {
		return s.OtherPath
	}
	return s.Path
}

// previous reports whether the idle slot still holds the image that ran before the last upgrade. `version` is the running OS version. To
// detect a write to the slot, previous compares the checksum of the slot's first bytes with OtherHead. So it misses a write to any other
// part of the slot, and misses every write if OtherHead is unknown.
func (s slots) previous(idle slot.Info, version string) bool {
	_, image := s.images(idle.ID, version)
	return idle.ID != s.ID && image.Version != "" && (s.OtherHead == 0 || s.OtherHead == idle.Head)
}

// begin returns a new journal for the current attempt of p.
func (j journal) begin(p *v1alpha1.OSUpgradeProgress) journal {
	action, version := p.Request()
	return journal{
		Name: p.Name, UID: p.UID, Attempt: p.Spec.Attempt, Step: staging, Action: action,
		Version: version, Checksum: p.Spec.Image.Checksum, Slots: j.Slots, LastDrill: j.LastDrill, Download: j.Download,
	}
}

// noteProgress takes how much of the image is in place at the start of staging. If that is more than at any earlier start, the agent is not
// in a crash loop, and the count of starts begins again.
func (j *journal) noteProgress(inPlace int) (isMore bool) {
	if isMore = inPlace > j.InPlace; isMore {
		j.InPlace, j.Starts = inPlace, 1
	}
	return isMore
}

// isAbout reports whether the journal belongs to the current attempt of p.
func (j journal) isAbout(p *v1alpha1.OSUpgradeProgress) bool {
	return p != nil && j.UID == p.UID && j.Attempt == p.Spec.Attempt
}

// readJournal reads the journal, and returns an empty journal if the file does not exist. A damaged file is an error, because the file
// may have been the only record that a slot is unconfirmed.
func readJournal(path string) (j journal, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return j, err
	}
	if err := json.Unmarshal(data, &j); err != nil || j.Format < 1 {
		return j, fmt.Errorf("the agent's journal file %s is damaged: on the node, run the boot hook with the argument \"confirm\", then remove that file", path)
	}
	if j.Format > journalFormat {
		return j, fmt.Errorf("the journal %s is in format %d, but this agent supports only formats up to %d: upgrade the agent", path, j.Format, journalFormat)
	}
	// Slots.Index and Slots.Written.Index hold the same checksum, but a stored journal may have only Slots.Index. Copy the value, because
	// the OSNode's status is built from Slots.Written.Index.
	if j.Slots.Written.Version != "" {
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
	// A new folder survives a power cut only if its parent is synced. MkdirAll may have created both dir and its parent, so the two folders
	// above dir are synced too.
	return errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)), syncPath(filepath.Dir(filepath.Dir(dir))))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
