package loop

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
)

// queueMetrics have the names that Kubernetes' own controllers use, so that existing dashboards fit.
// They are global because client-go's hook is, and the provisioner library's queues can use no other.
var queueMetrics = provider{
	depth:      newGauge("depth", "Keys that wait in the queue."),
	adds:       newCounter("adds_total", "Keys that were added to the queue."),
	retries:    newCounter("retries_total", "Keys that were added with a delay, mostly after a failure."),
	waiting:    newHistogram("queue_duration_seconds", "How long a key waited in the queue."),
	working:    newHistogram("work_duration_seconds", "How long the work on a key took."),
	unfinished: newGauge("unfinished_work_seconds", "How long the work in progress has taken so far, summed."),
	longest:    newGauge("longest_running_processor_seconds", "How long the oldest work in progress has taken so far."),
}

// RegisterMetrics gives metrics to every named work queue that is made from now on.
func RegisterMetrics(registry prometheus.Registerer) error {
	p := queueMetrics
	workqueue.SetProvider(p)
	var err error
	for _, collector := range []prometheus.Collector{p.depth, p.adds, p.retries, p.waiting, p.working, p.unfinished, p.longest} {
		err = errors.Join(err, registry.Register(collector))
	}
	return err
}

var byQueue = []string{"name"}

func newGauge(name, help string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "workqueue_" + name, Help: help}, byQueue)
}

func newCounter(name, help string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "workqueue_" + name, Help: help}, byQueue)
}

func newHistogram(name, help string) *prometheus.HistogramVec {
	buckets := []float64{0.001, 0.01, 0.1, 1, 10, 100}
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "workqueue_" + name, Help: help, Buckets: buckets}, byQueue)
}

// provider is a workqueue.MetricsProvider.
type provider struct {
	depth, unfinished, longest *prometheus.GaugeVec
	adds, retries              *prometheus.CounterVec
	waiting, working           *prometheus.HistogramVec
}

func (p provider) NewDepthMetric(name string) workqueue.GaugeMetric {
	return p.depth.WithLabelValues(name)
}

func (p provider) NewAddsMetric(name string) workqueue.CounterMetric {
	return p.adds.WithLabelValues(name)
}

func (p provider) NewRetriesMetric(name string) workqueue.CounterMetric {
	return p.retries.WithLabelValues(name)
}

func (p provider) NewLatencyMetric(name string) workqueue.HistogramMetric {
	return p.waiting.WithLabelValues(name)
}

func (p provider) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return p.working.WithLabelValues(name)
}

func (p provider) NewUnfinishedWorkSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return p.unfinished.WithLabelValues(name)
}

func (p provider) NewLongestRunningProcessorSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return p.longest.WithLabelValues(name)
}
