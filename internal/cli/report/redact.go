package report

import (
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// The two maps below hold names of JSON fields. A name matches a field at any depth of an object.
var (
	// secretFields names the fields that hold a token, or user-supplied content that could contain a secret. Their values are hidden.
	secretFields = map[string]bool{"peerToken": true, "patches": true, "authorizedKeys": true, "args": true, "command": true, "httpHeaders": true, "csi": true, "flexVolume": true}
	// bulkyFields names the fields that are left out because they are long and do not help a diagnosis.
	bulkyFields = map[string]bool{"managedFields": true, "images": true, "caBundle": true}
)

// redact returns a copy of a JSON value in which secret fields are hidden and bulky fields are left out. In the remaining strings, any text
// that looks like a secret is hidden.
//
// The field argument is the name of the JSON field that holds the value. For an item of a list, it is the name of the field that holds the
// list.
func redact(field string, value any) any {
	switch v := value.(type) {
	case string:
		return text.HideSecrets(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = redact(field, item)
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for name, child := range v {
			if isSecret(field, name) {
				fields[name] = text.Hidden
			} else if !bulkyFields[name] {
				fields[name] = redact(name, child)
			}
		}
		return fields
	}
	return value
}

// isSecret reports whether the whole value of the field called name must be hidden. The parent argument is the name of the enclosing field,
// such as "env". The hidden values are those of secretFields, of environment variables, and of other programs' annotations. Such
// annotations can hold secrets: kubectl copies a whole object into one annotation, and k3s stores its command-line flags in another.
func isSecret(parent, name string) bool {
	switch parent {
	case "annotations":
		return !strings.HasPrefix(name, v1alpha1.Group+"/")
	case "env":
		return name == "value"
	}
	return secretFields[name]
}
