package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Metrics returns the metrics of a component's running pods, merged into one document in the Prometheus text format. It adds a "pod"
// label to each metric. If some pods cannot be scraped, it returns the metrics of the other pods along with the error.
func Metrics(ctx context.Context, c *kube.Client, namespace, name string) (string, error) {
	pods, _, problem := running(ctx, c, namespace, name)
	if len(pods) == 0 {
		return "", NoTarget{problem}
	}
	token, err := borrowToken(ctx, c, namespace, component.Reader)
	if err != nil {
		return "", err
	}

	scraped := make([]map[string]*dto.MetricFamily, len(pods))
	err = kube.Each(pods, func(i int, pod corev1.Pod) (err error) {
		if scraped[i], err = scrape(ctx, c, &pod, token); err != nil {
			return fmt.Errorf("pod %s on %s: %w", pod.Name, pod.Spec.NodeName, err)
		}
		return nil
	})
	all := map[string]*dto.MetricFamily{}
	for i, families := range scraped {
		for name, family := range families {
			for _, metric := range family.Metric {
				metric.Label = append(metric.Label, &dto.LabelPair{Name: new("pod"), Value: &pods[i].Name})
			}
			if first := all[name]; first == nil {
				all[name] = family
			} else {
				first.Metric = append(first.Metric, family.Metric...)
			}
		}
	}
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_, bad := expfmt.MetricFamilyToText(&out, all[name])
		err = errors.Join(err, bad)
	}
	return out.String(), err
}

// NoTarget is the error that Metrics returns if the component has no running pod, or if its pods cannot be listed.
type NoTarget struct{ Report }

func (e NoTarget) Error() string { return e.Message }

func scrape(ctx context.Context, c *kube.Client, pod *corev1.Pod, token string) (map[string]*dto.MetricFamily, error) {
	body, err := getFromControlPort(ctx, c, pod, token, component.MetricsPath)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return families, nil
}
