package install

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// settle works out a component's settings from the remembered ones and the request. It returns the Secret for its proxy's login, or nil.
func (p *Plan) settle(r Request, name string, remembered render.Settings) (secret apply.Object, err error) {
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
	if p.Settings[name], secret, err = render.SplitProxyLogin(name, s.Namespace, r.edit(name, settings, controller)); secret != nil || err != nil {
		return secret, err
	}
	// The settings command names the Secret that a stored password is still to be moved into.
	if p.Settings[name].ProxySecret == component.ProxySecretName(name) {
		_, secret, _ = render.SplitProxyLogin(name, s.Namespace, remembered)
	}
	return secret, nil
}

// controllerSettings returns what the other components inherit from.
func (p *Plan) controllerSettings(r Request) (render.Settings, error) {
	if settings, covered := p.Settings[component.Controller]; covered {
		return settings, nil
	} else if given, inFile := r.File[component.Controller]; inFile {
		return given.Settings, nil
	}
	stored, err := p.state.record(component.Controller, false)
	return stored.Settings, err
}

// unusedProxySecrets returns our own Secrets that a record names now, and that none will name once some components have new settings.
func (s *liveState) unusedProxySecrets(changed map[string]render.Settings) (unused []kube.Ref) {
	before, after := sets.New[string](), sets.New[string]()
	for _, name := range component.All() {
		stored, _ := s.record(name, true) // a record that cannot be read names no Secret
		settings, isChanged := changed[name]
		if !isChanged {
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
