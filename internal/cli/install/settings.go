package install

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// resolveSettings computes a component's settings from the stored settings and the request, and saves them in p.Settings. It returns the
// Secret that holds the component's proxy credentials, or nil if no Secret must be written.
func (p *Plan) resolveSettings(r Request, name string, remembered render.Settings) (secret apply.Object, err error) {
	s := p.state
	settings, controller := remembered, render.Settings{}
	_, fromFile := r.File[name]
	if name != component.Controller && (fromFile || !s.installed(name)) {
		if controller, err = p.controllerSettings(r); err != nil {
			return nil, err
		}
		settings = inherit(name, FileSettings{}, controller)
	} else if r.Reset {
		settings = render.Settings{}
	}
	p.Settings[name], secret, err = render.SplitProxyLogin(name, s.Namespace, r.edit(name, settings, controller))
	if secret != nil || err != nil {
		return secret, err
	}
	// The settings may name the plugin's own proxy Secret before that Secret exists. This happens when the existing record has a password
	// in its proxy URL, and the user installs from the output of "kubectl monok8s settings". That command removes the credentials from the
	// URL and prints the Secret's name instead, but does not create the Secret. So build the Secret from the URL in the record.
	if p.Settings[name].ProxySecret == component.ProxySecretName(name) {
		_, secret, _ = render.SplitProxyLogin(name, s.Namespace, remembered)
	}
	return secret, nil
}

// controllerSettings returns the controller's settings, from which the other components inherit values. It takes them from the first source
// that has them: this plan, the settings file, or the controller's record.
func (p *Plan) controllerSettings(r Request) (render.Settings, error) {
	if settings, covered := p.Settings[component.Controller]; covered {
		return settings, nil
	} else if given, inFile := r.File[component.Controller]; inFile {
		return given.Settings, nil
	}
	stored, err := p.state.record(component.Controller, false)
	return stored.Settings, err
}

// unusedProxySecrets returns the plugin's own proxy Secrets that are about to become unused: a record refers to them now, but none will
// after the change. The argument named changed maps component names to their new settings. A component that is not in the map keeps its
// settings. If such a component's record cannot be read in full, that component may use any of the Secrets, so the result is empty.
func (s *liveState) unusedProxySecrets(changed map[string]render.Settings) (unused []kube.Ref) {
	before, after := sets.New[string](), sets.New[string]()
	for _, name := range component.All() {
		stored, err := s.record(name, false)
		settings, isChanged := changed[name]
		if !isChanged {
			if err != nil || slices.Contains(s.forbidden, s.recordRef(name)) {
				return nil
			}
			settings = stored.Settings
		}
		before.Insert(stored.Settings.ProxySecret)
		after.Insert(settings.ProxySecret)
	}
	for _, name := range component.All() {
		if secret := component.ProxySecretName(name); before.Has(secret) && !after.Has(secret) {
			unused = append(unused, s.ref("Secret", secret))
		}
	}
	return unused
}
