// Package record defines the format of the ConfigMap that stores a component's settings and the list of its installed objects.
package record

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// latestFormat is the format that Data writes. The older format 1 differs only in having fewer settings, so Parse reads both formats in the
// same way.
const latestFormat = 2

// Record holds the settings and the objects of the last install of one component.
type Record[Settings any] struct {
	// Version is the version of the plugin that wrote the record.
	Version string
	// Settings holds only what the user set, without defaults.
	Settings Settings
	// Objects lists the installed objects. The plugin may prune or delete only objects that are in this list.
	Objects []Object
}

// Object identifies an installed object. If its kind is namespaced, the object is in the record's namespace.
type Object struct{ Kind, Name string }

// Data returns the record as the data of a ConfigMap.
func (r Record[Settings]) Data() (map[string]string, error) {
	settings, err := yaml.Marshal(r.Settings)
	if err != nil {
		return nil, err
	}
	var objects strings.Builder
	for _, o := range r.Objects {
		fmt.Fprintf(&objects, "%s/%s\n", o.Kind, o.Name)
	}
	return map[string]string{
		"format":   strconv.Itoa(latestFormat),
		"version":  r.Version,
		"settings": string(settings),
		"objects":  objects.String(),
	}, nil
}

// When Parse returns one of these errors, it also returns as much of the record as it could read.
var (
	// ErrSettings means that the settings are damaged.
	ErrSettings = errors.New("the stored settings cannot be read")
	// ErrNewer means that a newer plugin wrote the record, and used a setting or a format that the running plugin does not know.
	ErrNewer = errors.New("a newer plugin is needed to change this component")
	// ErrFormat wraps ErrNewer, and means that the format is unknown, so not even the list of objects can be trusted.
	ErrFormat = fmt.Errorf("%w", ErrNewer)
)

// Parse decodes a record from the data of a ConfigMap.
func Parse[Settings any](data map[string]string) (Record[Settings], error) {
	var r Record[Settings]
	n, err := strconv.Atoi(data["format"])
	if err != nil || n < 1 {
		return r, fmt.Errorf(`the key "format" has the value %q, which is not a format number; delete this ConfigMap, and install again`, data["format"])
	}
	r.Version = data["version"]
	for line := range strings.FieldsSeq(data["objects"]) {
		kind, name, _ := strings.Cut(line, "/")
		r.Objects = append(r.Objects, Object{kind, name})
	}
	settings := []byte(data["settings"])
	err = yaml.Unmarshal(settings, &r.Settings)
	switch {
	case n > latestFormat:
		return r, fmt.Errorf("the settings are stored in format %d, but this plugin reads only formats up to %d: %w", n, latestFormat, ErrFormat)
	case err != nil:
		return r, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	var keys map[string]any
	if err := yaml.UnmarshalStrict(settings, &keys); err != nil {
		return r, fmt.Errorf("%w: %w", ErrSettings, err)
	} else if yaml.UnmarshalStrict(settings, new(Settings)) != nil {
		return r, fmt.Errorf("plugin version %s stored a setting that this plugin does not support: %w", r.Version, ErrNewer)
	}
	return r, nil
}
