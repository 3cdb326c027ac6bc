package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// Request is what a user asked of render, diff or install.
type Request struct {
	// Components are those that the user named, if any.
	Components []string
	// File holds settings, by component, that replace the remembered ones. Edits apply on top.
	File  map[string]FileSettings
	Edits []Edit
	// Reset drops the remembered settings.
	Reset bool
	// AllowDowngrade lets this plugin replace what a newer one installed.
	AllowDowngrade bool
	// ReadOnly plans without dry-runs, which need the permission to write.
	ReadOnly bool
}

// FileSettings is what a settings file says about one component.
type FileSettings struct {
	render.Settings

	// Keys are the keys that the file gives, even with an empty value. Some settings whose keys are absent are inherited from
	// the controller.
	Keys []string
}

// Edit is one setting that the user gave.
type Edit struct {
	Flag string
	// Components are the components that the edit applies to. The run must cover at least one of them.
	Components []string
	// Implies adds Components to a run that names no component.
	Implies bool
	Apply   func(component string, settings *render.Settings)
}

// Validate refuses a namespace or a choice of components that is wrong whatever the cluster holds.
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

// likely returns the components that the request may turn out to cover.
func (r Request) likely() []string {
	if len(r.Components) > 0 {
		return r.Components
	}
	return component.All()
}

// cover returns the components that the request applies to, in the order of component.All.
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
			return nil, fmt.Errorf("--%s is a setting of %s, and this run covers only %s: name %s, or drop the flag",
				edit.Flag, strings.Join(edit.Components, " and "), strings.Join(covered, " and "), edit.Components[0])
		}
	}
	return covered, nil
}

// edit applies the request's file and flags to a component's settings. controller holds the values that the component can
// inherit.
func (r Request) edit(name string, settings, controller render.Settings) render.Settings {
	if given, inFile := r.File[name]; inFile {
		settings = inherit(name, given, controller)
	}
	for _, edit := range r.Edits {
		if slices.Contains(edit.Components, name) {
			edit.Apply(name, &settings)
		}
	}
	return settings
}

// inheritable returns, by key, the fields of a component's settings that default to the controller's.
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
	if slices.Contains(given.Keys, "proxy") { // one proxy's login must not go to another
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

// NotInherited returns the keys that are empty in settings and set for the controller. A settings file must give these keys as
// empty, or the component would inherit the controller's values.
func NotInherited(name string, settings, controller render.Settings) (keys []string) {
	from := inheritable(name, &controller)
	for key, field := range inheritable(name, &settings) {
		if *field == "" && *from[key] != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// Render returns the components' objects from the request alone.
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
