package plugin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// setting ties a flag to a field of render.Settings. The type of the field decides how the flag's value is parsed.
type setting struct {
	flag       string
	components []string
	field      any
	usage      string
}

// settingsOf lists every setting that render, diff and install accept, each tied to its field in s.
func settingsOf(s *render.Settings) []setting {
	all, controller, sshd := component.All(), []string{component.Controller}, []string{component.SSHD}
	downloaders := []string{component.Controller, component.Agent}
	return []setting{
		{"image", all, &s.Image, "run the container image `REF`, instead of the one that \"image load\" sends"},
		{"image-pull-secret", all, &s.ImagePullSecret, "pull the container image with the Secret `NAME`"},
		{"node-selector", all, &s.NodeSelector, "run only on nodes with the label `K=V`; K- removes the requirement"},
		{"label", all, &s.Labels, "put the label `K=V` on every object; K- removes the label"},
		{"toleration", all, &s.Tolerations, "tolerate the taint `KEY[=VALUE][:EFFECT]`; KEY- removes the toleration"},
		{patchFlag, all, &s.Patches, "apply the strategic merge patches in `FILE`"},
		{"proxy", downloaders, &s.Proxy, "fetch catalogs and OS images through the proxy at `URL`"},
		{"proxy-secret", downloaders, &s.ProxySecret, "log in to the proxy with the Secret `NAME`"},
		{"no-proxy", downloaders, &s.NoProxy, "bypass the proxy for the hosts in `LIST`"},
		{"download-secret", downloaders, &s.DownloadSecret, "download catalogs and OS images with the credentials in the Secret `NAME`"},
		{"replicas", controller, &s.Replicas, "run `N` pods (default 1)"},
		{"tls-secret", controller, &s.TLSSecret, "serve status and metrics with the certificate in the TLS Secret `NAME`"},
		{"notify-secret", controller, &s.NotifySecret, "post events to the webhook that the Secret `NAME` describes"},
		{"skip-crds", controller, &s.SkipCRDs, "leave the CRDs out"},
		{keysFlag, sshd, &s.AuthorizedKeys, "allow logins with the public keys in `FILE`; use - to read stdin"},
		{"sshd-node", sshd, &s.SSHDNodes, "run on `NODE`; can be repeated"},
		{"sshd-host-port", sshd, &s.SSHDHostPort, "also listen on port `N` of the node; 0 closes the port"},
		{"host-var", sshd, &s.HostVar, "mount the node's directory `PATH` as /host/var (default \"" + component.DefaultHostVar + `")`},
	}
}

// The values of these two flags are file names. settingsFlags.readFiles replaces each name with the file's content before setting.set is
// called.
const keysFlag, patchFlag = "authorized-keys", "patch"

// removal is the flag value that resets a string or a list of strings to its default. An empty value is not used for this purpose, because
// it most likely comes from an unset shell variable.
const removal = "-"

// set updates the setting's field. `values` has one element for each time that the flag was given. If the field holds a single value, the
// last element wins.
func (s setting) set(values []string) (err error) {
	last, items := values[len(values)-1], strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' })
	// For --proxy and --no-proxy, an empty value is allowed and clears the setting. This matches the environment variables HTTPS_PROXY and
	// NO_PROXY, where empty means unset.
	if mayBeEmpty := s.flag == "proxy" || s.flag == "no-proxy"; !mayBeEmpty && slices.ContainsFunc(values, isBlank) {
		return emptyFlagError(s.flag)
	}
	switch field := s.field.(type) {
	case *string:
		*field = last
		if last == removal {
			*field = ""
		}
	case *bool:
		*field, err = strconv.ParseBool(last)
	case *int32:
		var n int64
		n, err = strconv.ParseInt(last, 0, 32)
		*field = int32(n)
	case *[]string:
		*field = slices.Compact(slices.Sorted(slices.Values(items)))
		if last == removal {
			*field = nil
		}
	case *map[string]string:
		return editLabels(s.flag, field, items)
	case *[]corev1.Toleration:
		return editTolerations(field, values)
	case *[]map[string]any:
		return editPatches(field, values)
	}
	if err != nil {
		return fmt.Errorf("--%s %q: %w", s.flag, last, errors.Unwrap(err))
	}
	return nil
}

// editLabels applies edits to a map of labels, in order: K=V sets a label, and K- removes a label. It replaces the map with an edited copy.
func editLabels(flag string, field *map[string]string, edits []string) error {
	labels := map[string]string{}
	maps.Copy(labels, *field)
	for _, edit := range edits {
		if key, value, sets := strings.Cut(edit, "="); sets {
			labels[key] = value
		} else if key, removes := strings.CutSuffix(edit, "-"); !removes {
			return fmt.Errorf("--%s %q is not K=V: give K=V to set a label, or K- to remove one", flag, edit)
		} else if _, ours := component.Labels("")[key]; (ours && flag == "label") || len(validation.IsQualifiedName(key)) > 0 {
			// The key to remove is reserved or malformed. Add it to the labels instead, so that Settings.Validate reports it as an error.
			labels[key] = ""
		} else {
			delete(labels, key)
		}
	}
	*field = labels
	return nil
}

// editTolerations applies edits to a list of tolerations, in order: KEY[=VALUE][:EFFECT] adds a toleration, KEY- removes all tolerations
// with that key, and KEY:EFFECT- removes only those with that key and effect. It replaces the list with an edited copy.
func editTolerations(field *[]corev1.Toleration, edits []string) error {
	tolerations := slices.Clone(*field)
	for edit := range strings.SplitSeq(strings.Join(edits, ","), ",") {
		taint, removes := strings.CutSuffix(edit, "-")
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, hasValue := strings.Cut(pair, "=")
		t := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Value: value, Effect: corev1.TaintEffect(effect)}
		if hasValue {
			t.Operator = corev1.TolerationOpEqual
		}
		switch {
		case key == "":
			return fmt.Errorf("--toleration %q is not KEY[=VALUE][:EFFECT]: use that form to add a toleration, or KEY- to remove one", edit)
		case removes:
			tolerations = slices.DeleteFunc(tolerations, func(old corev1.Toleration) bool { return old.Key == key && (effect == "" || old.Effect == t.Effect) })
		case !slices.Contains(tolerations, t):
			tolerations = append(tolerations, t)
		}
	}
	*field = tolerations
	return nil
}

// editPatches merges new patches into the stored patches in field. Each element of files is the content of a patch file. The new patches
// for an object replace all stored patches for that object, and the patches for other objects are kept. An empty patch, which has only a
// kind and a name, is not stored, so it serves to remove an object's patches.
func editPatches(field *[]map[string]any, files []string) error {
	var given []map[string]any
	for _, content := range files {
		patches, err := parsePatches(content)
		if err != nil {
			return err
		}
		given = append(given, patches...)
	}
	if err := patch.CheckSize(given); err != nil {
		return fmt.Errorf("--%s: %w", patchFlag, err)
	}
	kept := slices.DeleteFunc(slices.Clone(*field), func(old map[string]any) bool {
		return slices.ContainsFunc(given, func(p map[string]any) bool { return patch.Patch(p).Target() == patch.Patch(old).Target() })
	})
	*field = slices.DeleteFunc(append(kept, given...), func(p map[string]any) bool { return patch.Patch(p).Empty() })
	// Sort the patches by target object, so that applying the same file again does not change their order.
	slices.SortStableFunc(*field, func(a, b map[string]any) int {
		return strings.Compare(patch.Patch(a).Target(), patch.Patch(b).Target())
	})
	return nil
}

func parsePatches(content string) (patches []map[string]any, err error) {
	documents, err := text.YAML(content)
	if err == nil && len(documents) == 0 {
		err = errors.New("the file is empty")
	}
	for _, document := range documents {
		var p map[string]any
		if document.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: the document is not a strategic merge patch, which needs a kind and a metadata.name", document.Line)
		}
		if err = decodeAsJSON(document, &p); err == nil {
			err = patch.Validate([]map[string]any{p})
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", document.Line, err)
		}
		patches = append(patches, p)
	}
	return patches, err
}
