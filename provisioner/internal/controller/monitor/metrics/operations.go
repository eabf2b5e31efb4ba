package metrics

import (
	"cmp"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
)

// operations counts and times the tasks that were meant for a node.
type operations struct {
	total    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newOperations() *operations {
	o := &operations{
		total: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "anynode_operations_total",
			Help: "Tries at a task on a node. A failure has a cause.",
		}, []string{"operation", "result", "cause"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "anynode_operation_duration_seconds",
			Help:    "Time from queueing a task to its success.",
			Buckets: []float64{0.5, 1, 1.5, 2, 3, 5, 10, 30, 60, 300, 900, 3600},
		}, []string{"operation"}),
	}
	// Each series starts at zero, because Prometheus sees no increase in one that first appears at 1.
	for _, kind := range task.Kinds() {
		o.total.WithLabelValues(operationOf(kind), success, "")
		o.duration.WithLabelValues(operationOf(kind))
	}
	return o
}

func (o *operations) count(job dispatch.Finished) {
	operation := operationOf(job.Task.Kind())
	o.total.WithLabelValues(operation, resultOf(job.Err), causeOf(job.Err)).Inc()
	if job.Err == nil {
		o.duration.WithLabelValues(operation).Observe(job.Took.Seconds())
	}
}

func (o *operations) Describe(descs chan<- *prometheus.Desc) {
	o.total.Describe(descs)
	o.duration.Describe(descs)
}

func (o *operations) Collect(metrics chan<- prometheus.Metric) {
	o.total.Collect(metrics)
	o.duration.Collect(metrics)
}

func operationOf(kind task.Kind) string {
	if kind == task.KindDeleteForeign {
		return string(task.KindDelete)
	}
	return string(kind)
}

func causeOf(err error) string {
	if err == nil {
		return ""
	}
	if errors.As(err, new(*dispatch.FaultError)) {
		// Only causes that this release knows become label values. Otherwise a node could create any number of series.
		return cmp.Or(string(dispatch.MainCause(err)), string(errcode.Other))
	}
	return string(errcode.Of(err)[0])
}
