package catalog

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var suffixPattern = regexp.MustCompile(`^[-.0-9A-Za-z_]{1,64}$`)

// patches validates the entry's patches, and returns them normalized to the form that the CRDs' schema accepts.
func (e Entry) patches() (patches []v1alpha1.Patch, err error) {
	if len(e.Patches) > v1alpha1.MaxPatches {
		return nil, fmt.Errorf("the entry has %d patches, but the limit is %d", len(e.Patches), v1alpha1.MaxPatches)
	}
	for i, patch := range e.Patches {
		patch.Suffix, patch.Index = strings.TrimSpace(patch.Suffix), strings.ToLower(strings.TrimSpace(patch.Index))
		if patch.From != "" {
			patch.From, err = Spell(patch.From)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf(`patch %d has an invalid "from" version: %w`, i+1, err)
		case !suffixPattern.MatchString(patch.Suffix):
			return nil, fmt.Errorf("patch %d has the invalid suffix %q: use 1 to 64 letters, digits, dots, dashes and underscores", i+1, text.Clip(patch.Suffix, 80))
		case !checksumPattern.MatchString(patch.Index) || patch.Size < 1:
			return nil, fmt.Errorf(`patch %d has a missing or invalid "index" or "size": restore the values written by kubectl monok8s catalog add`, i+1)
		}
		patches = append(patches, patch)
	}
	return patches, nil
}

// setPatches replaces the patches of an entry. The old patches are always removed, because they belong to the entry's previous image.
func setPatches(entry *yaml.Node, patches []v1alpha1.Patch) error {
	set(entry, "patches", "")
	if len(patches) == 0 {
		return nil
	}
	list := value(entry, "patches")
	if err := list.Encode(patches); err != nil {
		return err
	}
	for i, patch := range patches {
		set(list.Content[i], "from", patch.From)
	}
	return nil
}

// VersionOf returns the version of the first entry whose Checksum or Index field equals sum, or "" if there is no such entry.
func (c *Parsed) VersionOf(sum string) string {
	for _, e := range c.entries {
		if strings.EqualFold(strings.TrimSpace(e.Checksum), sum) || strings.EqualFold(strings.TrimSpace(e.Index), sum) {
			return e.spelled
		}
	}
	return ""
}
