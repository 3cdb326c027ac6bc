package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Request holds the arguments that a user gave to the render, diff or install command.
type Request struct {
	// Components lists the components that the user named, if any.
	Components []string
	// File holds the contents of a settings file, by component. These settings replace the stored settings, and Edits are applied
	// afterward.
	File  map[string]FileSettings
	Edits []Edit
	// Reset discards the stored settings.
	Reset bool
	// AllowDowngrade lets this plugin replace components that a newer version of the plugin installed.
	AllowDowngrade bool
	// ReadOnly computes the plan without server-side dry-runs, because a dry-run needs write permission.
	ReadOnly bool
}

// FileSettings is what a settings file says about one component.
type FileSettings struct {
	render.Settings

	// Keys lists the keys that appear in the file, including those with an empty value. If the key of an inheritable setting is absent,
	// the component inherits the controller's value.
	Keys []string
}

// Edit is one setting that the user gave as a flag.
type Edit struct {
	Flag string
	// Components lists the components that the edit applies to. The request must include at least one of them.
	Components []string
	// Implies is set if giving the flag also adds the edit's Components to the request. It has an effect only if the user named no
	// component.
	Implies bool
	Apply   func(component string, settings *render.Settings)
}

// Validate checks the namespace and the choice of components for the mistakes that can be found without reading the cluster.
func (r Request) Validate(namespace string) error {
	if _, err := render.Namespace(namespace); err != nil {
		return err
	}
	for _, name := range r.Components {
		if !slices.Contains(component.All(), name) {
			return fmt.Errorf("unknown component %q: choose from %s", name, strings.Join(component.All(), ", "))
		}
	}
	if len(r.Components) == 0 {
		return nil
	}
	_, err := r.cover(nil)
	return err
}

// likely returns the components that the request might apply to: those that the user named, or else all of them. The cover method returns
// the exact list, but needs to know what is installed.
func (r Request) likely() []string {
	if len(r.Components) > 0 {
		return r.Components
	}
	return component.All()
}

// cover returns the components that the request applies to, in the order of component.All:
//   - If the user named components, it returns only those.
//   - If the user named none but gave a settings file, it returns the components in the file.
//   - If the user gave neither, it returns the controller and every installed component.
//
// In the last two cases, it adds the components that a flag implies (see Edit.Implies). It fails if a flag applies to none of the returned
// components.
func (r Request) cover(installed func(string) bool) ([]string, error) {
	covered := slices.DeleteFunc(component.All(), func(name string) bool {
		if len(r.Components) > 0 {
			return !slices.Contains(r.Components, name)
		}
		implied := slices.ContainsFunc(r.Edits, func(e Edit) bool { return e.Implies && slices.Contains(e.Components, name) })
		if _, inFile := r.File[name]; r.File != nil {
			return !inFile && !implied
		}
		return name != component.Controller && !implied && !installed(name)
	})
	for _, edit := range r.Edits {
		if !slices.ContainsFunc(edit.Components, func(name string) bool { return slices.Contains(covered, name) }) {
			return nil, fmt.Errorf("--%s is a setting of %s, but this command covers only %s: add %s as an argument, or drop the flag",
				edit.Flag, strings.Join(edit.Components, " and "), strings.Join(covered, " and "), edit.Components[0])
		}
	}
	return covered, nil
}

// edit applies the request's file and flags to a component's settings. The controller argument holds the controller's settings, from
// which the component can inherit values.
func (r Request) edit(name string, settings, controller render.Settings) render.Settings {
	if given, inFile := r.File[name]; inFile {
		settings = inherit(name, given, controller)
		// The edits change this list in place, and one request may be planned for many clusters at once.
		settings.Patches = slices.Clone(settings.Patches)
	}
	for _, edit := range r.Edits {
		if slices.Contains(edit.Components, name) {
			edit.Apply(name, &settings)
		}
	}
	return settings
}

// inheritable returns pointers to the fields of s that the named component can inherit from the controller's settings. The map's keys are
// the keys of those fields in a settings file.
func inheritable(name string, s *render.Settings) map[string]*string {
	switch name {
	case component.SSHD:
		return map[string]*string{"image": &s.Image, "imagePullSecret": &s.ImagePullSecret}
	case component.Agent:
		return map[string]*string{
			"image": &s.Image, "imagePullSecret": &s.ImagePullSecret, "downloadSecret": &s.DownloadSecret,
			"proxy": &s.Proxy, "proxySecret": &s.ProxySecret, "noProxy": &s.NoProxy,
		}
	}
	return nil
}

func inherit(name string, given FileSettings, controller render.Settings) render.Settings {
	// If the file sets this component's own proxy, the controller's proxy credentials are not inherited. They must not be sent to a
	// different proxy.
	if slices.Contains(given.Keys, "proxy") {
		controller.ProxySecret = ""
	}
	from := inheritable(name, &controller)
	for key, field := range inheritable(name, &given.Settings) {
		if !slices.Contains(given.Keys, key) {
			*field = *from[key]
		}
	}
	return given.Settings
}

// NotInherited returns the keys of the inheritable settings that are empty for the component but set for the controller. A settings file
// must list these keys with empty values, or the component would inherit the controller's values.
func NotInherited(name string, settings, controller render.Settings) (keys []string) {
	from := inheritable(name, &controller)
	for key, field := range inheritable(name, &settings) {
		if *field == "" && *from[key] != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// Render returns the components' objects. It uses only the request, and reads nothing from the cluster.
func (r Request) Render(namespace string) ([]apply.Object, error) {
	covered, err := r.cover(func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	var all []apply.Object
	for _, name := range covered {
		objects, err := render.Objects(name, namespace, r.edit(name, render.Settings{}, r.File[component.Controller].Settings))
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}
