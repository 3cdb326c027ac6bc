package install

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Builds returns the versions that the controller and the agents say that they run, by component.
func Builds(leader kube.Leader, osNodes iter.Seq[*v1alpha1.OSNode]) map[string][]string {
	builds := map[string][]string{}
	add := func(name, build string) {
		if build != "" && !slices.Contains(builds[name], build) {
			builds[name] = append(builds[name], build)
			slices.Sort(builds[name])
		}
	}
	add(component.Controller, leader.Build)
	for osNode := range osNodes {
		add(component.Agent, osNode.Status.AgentVersion)
	}
	return builds
}

// sampleBuilds asks the leader and one agent. It leaves out what it cannot read, which noteOtherBuild allows for.
func (in Installer) sampleBuilds(ctx context.Context) map[string][]string {
	var leader kube.Leader
	var list v1alpha1.OSNodeList
	_ = kube.Together(
		func() (err error) { leader, err = in.Client.Leader(ctx, in.Namespace); return err },
		func() error { return in.Client.List(ctx, &list, client.Limit(1)) },
	)
	var osNodes []*v1alpha1.OSNode
	for i := range list.Items {
		osNodes = append(osNodes, &list.Items[i])
	}
	return Builds(leader, slices.Values(osNodes))
}

// noteOtherBuild warns if a component that keeps its image does not run this plugin's version.
func (p *Plan) noteOtherBuild(name, installedBy string) {
	runs := "the version that they have"
	switch builds := p.state.builds[name]; {
	case slices.Contains(builds, version.String()), len(builds) == 0 && installedBy == version.String():
		return
	case len(builds) > 0:
		runs = "version " + text.List(builds)
	}
	p.Warnings = append(p.Warnings, fmt.Sprintf("%s keeps the image %s, so its pods go on running %s, while this plugin is %s: to upgrade them, pass a new --image",
		name, p.Settings[name].Image, runs, version.String()))
}
