package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

const maxSettingsBytes = 1 << 20

func (s *settingsFlags) readSettings() (map[string]install.FileSettings, error) {
	content, err := s.app.readFile("filename", s.file, maxSettingsBytes)
	if err != nil {
		return nil, err
	}
	settings, err := parseSettings(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.file, err)
	}
	return settings, nil
}

// parseSettings parses a settings file, whose top-level keys are component names. An error about a key or a value gives its line number.
func parseSettings(content string) (map[string]install.FileSettings, error) {
	root, err := text.YAMLMapping(content)
	if err != nil {
		return nil, err
	}
	all := map[string]install.FileSettings{}
	err = eachKey(root, component.All(), "a component", func(name string, node *yaml.Node) error {
		var settings install.FileSettings
		fields := fieldsOf(&settings.Settings, name)
		err := eachKey(node, slices.Sorted(maps.Keys(fields)), "a setting of "+name, func(key string, value *yaml.Node) error {
			if err := decodeSetting(value, fields[key]); err != nil {
				return fmt.Errorf("line %d: %s: %w", value.Line, key, err)
			}
			// checkSettings validates all settings read so far. The earlier keys have already passed, so any error is about this key.
			if err := checkSettings(name, key, &settings.Settings); err != nil {
				return fmt.Errorf("line %d: %s: %w", value.Line, key, err)
			}
			settings.Keys = append(settings.Keys, key)
			return nil
		})
		all[name] = settings
		return err
	})
	if err == nil && len(all) == 0 {
		err = errors.New("the file names no component")
	}
	return all, err
}

// fieldsOf returns pointers to the fields of s that apply to the named component, indexed by their keys in a settings file.
func fieldsOf(s *render.Settings, name string) map[string]any {
	fields, settings := map[string]any{}, settingsOf(s)
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		pointer := value.Addr().Interface()
		if slices.ContainsFunc(settings, func(s setting) bool { return s.field == pointer && slices.Contains(s.components, name) }) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields[key] = pointer
		}
	}
	return fields
}

// eachKey calls visit for each key of a YAML mapping, in sorted order, and treats null as an empty mapping. A key that is not in known is
// an error. The parameter "what" is the phrase that error messages use for a valid key, such as "a component".
func eachKey(mapping *yaml.Node, known []string, what string, visit func(key string, value *yaml.Node) error) error {
	var values map[string]yaml.Node
	if target := cmp.Or(mapping.Alias, mapping); target.Kind != yaml.MappingNode && target.Tag != "!!null" {
		return fmt.Errorf("line %d: the value must be a mapping in which each key is %s", mapping.Line, what)
	} else if err := mapping.Decode(&values); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		if slices.Contains(known, key) {
			if err := visit(key, &value); err != nil {
				return err
			}
			continue
		}
		// Report the line of the unknown key itself, because a block value starts on a later line than its key.
		line := value.Line
		for pair := range slices.Chunk(mapping.Content, 2) {
			if pair[0].Value == key {
				line = pair[0].Line
			}
		}
		return fmt.Errorf("line %d: %q is not %s: choose from %s", line, text.Clip(key, 64), what, strings.Join(known, ", "))
	}
	return nil
}

func decodeSetting(value *yaml.Node, field any) error {
	switch field.(type) {
	case *[]corev1.Toleration, *[]map[string]any:
		return decodeAsJSON(value, field)
	case *int32:
		// Decoding a float into an integer would silently drop the fraction.
		if value.Tag == "!!float" {
			return fmt.Errorf("%s is not a whole number", value.Value)
		}
	}
	// Unlike decodeAsJSON, Decode keeps an unquoted label value such as 1.10 as a string, exactly as it is written.
	err := value.Decode(field)
	if _, isOtherType := errors.AsType[*yaml.TypeError](err); isOtherType {
		return errors.New("the value must be " + describeType(reflect.TypeOf(field).Elem()))
	}
	return err
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Slice:
		return "a list, in which each item is " + describeType(t.Elem())
	case reflect.Map, reflect.Struct:
		return "a mapping, in which each key stands once and has one value"
	default:
		return "a whole number, without quotes"
	}
}

// decodeAsJSON decodes a YAML node through JSON, as Kubernetes' own types require. It refuses unknown fields.
func decodeAsJSON(node *yaml.Node, into any) error {
	var plain any
	if err := node.Decode(&plain); err != nil {
		return err
	}
	data, err := json.Marshal(plain)
	if err != nil {
		return errors.New("every key must be a string, and every number must be finite: if a key looks like a number or a boolean, put it in quotes")
	} else if text.Garbled(string(data)) {
		return errors.New("the value has a character that is not UTF-8: save the file as UTF-8")
	}
	if wrong, isOtherType := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, reflect.New(reflect.TypeOf(into).Elem()).Interface())); isOtherType {
		return fmt.Errorf("%s must be %s", cmp.Or(wrong.Field, "the value"), describeType(wrong.Type))
	}
	strict, err := kjson.UnmarshalStrict(data, into)
	return errors.Join(append(strict, err)...)
}

// checkSettings validates the settings s of the component `name`, by the same rules as settings that come from flags. It also normalizes
// the authorized keys in s, and rejects any patch for another component. parseSettings calls checkSettings each time that it has read a
// setting into s, and `key` is the YAML key of that setting.
func checkSettings(name, key string, s *render.Settings) (err error) {
	switch {
	case key == "replicas" && s.Replicas == 0:
		return errors.New("0 is less than 1, which is the minimum: use uninstall to stop the controller")
	case key == "authorizedKeys":
		s.AuthorizedKeys, err = cleanKeys(s.AuthorizedKeys)
	case text.Garbled(s.HostVar + s.Proxy):
		return errors.New("the value has a character that is not UTF-8: save the file as UTF-8")
	}
	if err = cmp.Or(err, patch.CheckSize(s.Patches), s.Validate()); err != nil {
		return err
	}
	for _, p := range s.Patches {
		if owners := patch.Patch(p).Components(); !slices.Contains(owners, name) {
			return fmt.Errorf("the patch for %s is in the wrong section of the file: it belongs under %s", patch.Patch(p).Target(), owners[0])
		}
	}
	return nil
}
