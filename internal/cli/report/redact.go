package report

import (
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// These fields are matched by name, at any depth.
var (
	// secretFields hold a token, or whatever a user chose to put there.
	secretFields = map[string]bool{"peerToken": true, "patches": true, "authorizedKeys": true, "args": true, "command": true, "httpHeaders": true, "csi": true, "flexVolume": true}
	// bulkyFields are long, and explain nothing.
	bulkyFields = map[string]bool{"managedFields": true, "images": true, "caBundle": true}
)

// redact returns a copy of a JSON value with its secrets hidden. field is the key that holds the value in its parent.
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

// isSecret reports whether a field's whole value must be hidden. Other programs' annotations are hidden, because kubectl
// copies a whole object into an annotation, and k3s stores its flags in another.
func isSecret(parent, name string) bool {
	switch parent {
	case "annotations":
		return !strings.HasPrefix(name, v1alpha1.Group+"/")
	case "env":
		return name == "value"
	}
	return secretFields[name]
}
