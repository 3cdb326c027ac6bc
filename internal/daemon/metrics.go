package daemon

import (
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// Metrics returns a handler that serves the metrics common to all daemons, and the daemon-specific metrics from the given collector.
// Metrics sets pool.Observe in order to count and time the reconciles. The handler has a private registry, so no global state changes.
func Metrics(pool *Pool, readiness []health.Check, own prometheus.CollectorFunc) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), uncheckedCollector{own})
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "monok8s_build_info", Help: "The version of the running build, in labels. The value is always 1.",
		ConstLabels: prometheus.Labels{"version": version.String(), "goversion": runtime.Version()},
	}).Set(1)
	for endpoint, checks := range map[string][]health.Check{"healthz": pool.Tracker.Checks(), "readyz": readiness} {
		for _, check := range checks {
			factory.NewGaugeFunc(prometheus.GaugeOpts{
				Name: "monok8s_health_check", Help: "Whether a health check passes.", ConstLabels: prometheus.Labels{"endpoint": endpoint, "check": check.Name},
			}, func() float64 { return Flag(check.Run() == nil) })
		}
	}

	reconciles := factory.NewCounterVec(prometheus.CounterOpts{Name: "monok8s_reconcile_passes_total", Help: "The number of reconciles, by outcome."}, []string{"outcome"})
	for _, outcome := range []health.Outcome{health.Succeeded, health.Failed, health.Ignored} {
		reconciles.WithLabelValues(string(outcome))
	}
	failures := factory.NewCounter(prometheus.CounterOpts{Name: "monok8s_reconcile_errors_total", Help: "The number of reconciles that ended in any error."})
	durations := factory.NewHistogram(prometheus.HistogramOpts{
		Name: "monok8s_reconcile_duration_seconds", Help: "How long reconciles take.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
	})
	pool.Observe = func(outcome health.Outcome, took time.Duration) {
		reconciles.WithLabelValues(string(outcome)).Inc()
		durations.Observe(took.Seconds())
		if outcome != health.Succeeded {
			failures.Inc()
		}
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// uncheckedCollector wraps a collector, and declares none of its metrics to the registry. The registry then accepts any metric from the
// collector, including metrics that did not exist yet when the collector was registered.
type uncheckedCollector struct{ prometheus.Collector }

func (uncheckedCollector) Describe(chan<- *prometheus.Desc) {}

// Gauge declares a gauge. It returns a function that builds one sample from a value and the label values.
func Gauge(name, help string, labels ...string) func(value float64, labels ...string) prometheus.Metric {
	desc := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, labels ...string) prometheus.Metric {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err != nil {
			return prometheus.NewInvalidMetric(desc, err)
		}
		return metric
	}
}

// Flag returns the gauge value of a boolean: 1 for true, and 0 for false.
func Flag(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
