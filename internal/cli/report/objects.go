package report

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// maxObjects is the maximum number of objects in each list that a report holds.
const maxObjects = 500

// inventory holds the pods whose logs and health checks are to be collected, and the readiness of the cluster's nodes.
type inventory struct {
	pods []corev1.Pod
	// nodeIsReady says, by node name, whether each node is Ready. It is nil if the nodes could not be listed, or if there are more than
	// maxObjects nodes.
	nodeIsReady map[string]bool
}

func (c *Collector) collectObjects(ctx context.Context) (found inventory) {
	ours := client.MatchingLabels{component.PartOfLabel: component.Product}
	inNamespace := client.InNamespace(c.Namespace)
	var ofNode, progressOfNode client.MatchingFields
	if c.Node != "" {
		ofNode, progressOfNode = client.MatchingFields{"metadata.name": c.Node}, client.MatchingFields{"spec.nodeName": c.Node}
	}
	c.list(ctx, "osupgrades", "OSUpgrade")
	c.list(ctx, "osupgradepolicies", "OSUpgradePolicy")
	c.list(ctx, "osupgradeprogresses", "OSUpgradeProgress", progressOfNode)
	c.list(ctx, "osnodes", "OSNode", ofNode)
	c.list(ctx, "deployments", "Deployment", inNamespace, ours)
	c.list(ctx, "daemonsets", "DaemonSet", inNamespace, ours)
	c.list(ctx, "events", "Event", inNamespace)
	c.list(ctx, "upgrade-events", "Event", client.InNamespace(corev1.NamespaceDefault), client.MatchingFields{"involvedObject.kind": "OSUpgrade"})
	c.list(ctx, "node-events", "Event", client.InNamespace(corev1.NamespaceDefault), client.MatchingFields{"involvedObject.kind": "Node"})
	c.collectSettings(ctx)

	pods, _ := c.list(ctx, "pods", "Pod", inNamespace, ours)
	found.pods = typed[corev1.Pod](pods)
	if nodes, complete := c.list(ctx, "nodes", "Node"); complete {
		found.nodeIsReady = map[string]bool{}
		for _, node := range typed[corev1.Node](nodes) {
			found.nodeIsReady[node.Name] = component.NodeReady(&node)
		}
	}
	return found
}

// list adds a file with the redacted objects of one kind to the report. It returns the objects unredacted, and reports whether the list
// is complete.
func (c *Collector) list(ctx context.Context, file, kind string, options ...client.ListOption) (objects []unstructured.Unstructured, complete bool) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kube.Ref{Kind: kind}.GroupVersionKind())
	if err := c.Client.List(ctx, list, append(options, client.Limit(maxObjects))...); err != nil {
		c.miss(file, err)
		return nil, false
	}
	if list.GetContinue() != "" {
		c.miss("all of "+file, fmt.Errorf("only the first %d objects are included", maxObjects))
	}
	items := make([]any, len(list.Items))
	for i, item := range list.Items {
		items[i] = item.Object
	}
	c.addYAML("objects/"+file+".yaml", items)
	return list.Items, list.GetContinue() == ""
}

// collectSettings adds each installed component's stored settings to the report, with the version of the plugin that installed the
// component.
func (c *Collector) collectSettings(ctx context.Context) {
	for _, name := range component.All() {
		var record corev1.ConfigMap
		err := c.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: component.RecordName(name)}, &record)
		var settings map[string]any
		if err == nil && yaml.Unmarshal([]byte(record.Data["settings"]), &settings) != nil {
			// The parser's own error is not reported, because it could quote secrets from the settings.
			err = errors.New("the ConfigMap that stores the settings holds invalid YAML")
		}
		if err == nil {
			c.addYAML("settings/"+name+".yaml", map[string]any{"installedBy": record.Data["version"], "settings": settings})
		} else if client.IgnoreNotFound(err) != nil {
			c.miss("the settings of "+name, err)
		}
	}
}

func (c *Collector) addYAML(name string, value any) {
	content, err := yaml.Marshal(redact("", value))
	if err != nil {
		c.miss(name, err)
		return
	}
	c.report.add(name, string(content))
}

func typed[T any](objects []unstructured.Unstructured) []T {
	all := make([]T, len(objects))
	for i, o := range objects {
		// The conversion is not expected to fail, because the API server has already validated the object.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &all[i])
	}
	return all
}
