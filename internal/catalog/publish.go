package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
)

var channelPattern = regexp.MustCompile(`^[a-z][a-z0-9.-]{0,31}$`)

// Promote returns the catalog's text, edited so that the channel points to the given version.
func Promote(content, version, channel string) (string, error) {
	c, err := Parse(content)
	if err != nil {
		return "", err
	}
	_, notSemantic := normalize(channel)
	isVersion := notSemantic == nil || slices.ContainsFunc(c.Releases(), func(r releases.Release) bool { return r.Version == channel })
	if !channelPattern.MatchString(channel) || isVersion {
		return "", fmt.Errorf("invalid channel name %q: use up to 32 lower-case letters, digits, dots and dashes, start with a letter, "+
			"and do not use the name of a version", channel)
	}
	release, err := c.Resolve(version)
	if err != nil {
		return "", err
	}
	return edit(content, func(root *yaml.Node) error { return setChannel(root, channel, release.Version) })
}

func setChannel(root *yaml.Node, channel, version string) error {
	holder := root
	if channel != Stable {
		holder = value(root, "channels")
	}
	if holder.Tag == "!!null" {
		holder.Kind, holder.Tag, holder.Value = yaml.MappingNode, "", ""
	} else if holder.Kind != yaml.MappingNode {
		return fmt.Errorf(`the value of "channels" on line %d is not a mapping`, holder.Line)
	}
	if anchored(value(holder, channel)) {
		return fmt.Errorf("channel %s has a YAML anchor, so changing the channel could also change the entries that refer to the anchor: edit the catalog by hand", channel)
	}
	set(holder, channel, version)
	return nil
}

// Withdraw returns the catalog's text, edited so that every entry of the given version is marked as withdrawn, and as recalled if that is asked for. It also returns the channels
// that still point to that version.
func Withdraw(content, version string, recall bool) (edited string, channels []string, err error) {
	c, err := Parse(content)
	if err != nil {
		return "", nil, err
	}
	release, err := c.Resolve(version)
	if err != nil && !errors.Is(err, ErrWithdrawn) {
		return "", nil, err
	}
	for _, channel := range append([]string{Stable}, slices.Sorted(maps.Keys(c.doc.Channels))...) {
		if named, _ := c.Resolve(channel); named.Version == release.Version {
			channels = append(channels, channel)
		}
	}
	edited, err = edit(content, func(root *yaml.Node) error {
		for _, item := range value(root, "images").Content {
			var e Entry
			// The error is ignored, because a field of the wrong type just stays empty, and the other fields are still decoded.
			_ = item.Decode(&e)
			if v, _ := e.version(); !releases.SameVersion(v, release.Version) {
				continue
			} else if item.Kind != yaml.MappingNode || item.Anchor != "" {
				return fmt.Errorf("the entry on line %d has a YAML anchor or alias, so other entries could change too: edit the catalog by hand", item.Line)
			}
			mark(item, "withdrawn")
			if recall {
				mark(item, "recalled")
			}
		}
		return nil
	})
	return edited, channels, err
}

func mark(entry *yaml.Node, key string) {
	flag := value(entry, key)
	flag.Tag, flag.Style, flag.Value = "!!bool", 0, "true"
}

// Of returns the text of a catalog that lists only the given release.
func Of(release releases.Release) string {
	var entries []map[string]any
	for _, arch := range slices.Sorted(maps.Keys(release.Images)) {
		image := release.Images[arch]
		entry := map[string]any{"version": release.Version, "kubernetes": release.Kubernetes, "arch": arch, "url": image.URL, "checksum": image.Checksum, "index": image.Index}
		maps.DeleteFunc(entry, func(_ string, value any) bool { return value == "" })
		if len(image.Patches) > 0 {
			entry["patches"] = image.Patches
		}
		if len(image.Pull) > 0 {
			entry["pull"] = image.Pull
		}
		entries = append(entries, entry)
	}
	// Marshal cannot fail, because the entries hold only strings, numbers and lists of simple structs.
	content, _ := json.Marshal(map[string]any{"images": entries})
	return string(content)
}
