package mover

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

var (
	movesDesc = prometheus.NewDesc("anynode_moves", "Moves that have a journal.", []string{"phase"}, nil)
	waitsDesc = prometheus.NewDesc("anynode_moves_waiting", "Moves that wait, each for a cause that its journal gives.", []string{"phase"}, nil)
	leftDesc  = prometheus.NewDesc("anynode_move_remaining_bytes", "Bytes that the running passes of moves have yet to go through.", nil, nil)
)

// metrics tells Prometheus what the journals tell the plugin.
type metrics struct {
	entries func() []*move.Entry
	ended   *prometheus.CounterVec
	pauses  prometheus.Histogram
	copied  prometheus.Counter
}

func newMetrics(entries func() []*move.Entry) *metrics {
	m := &metrics{
		entries: entries,
		ended: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "anynode_moves_ended_total", Help: "Moves that have ended as moved, cancelled or failed.",
		}, []string{"result"}),
		pauses: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "anynode_move_pause_seconds", Help: "Time for which a move kept pods from its volumes.",
			Buckets: []float64{2, 5, 10, 30, 60, 300, 1800},
		}),
		copied: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "anynode_move_copied_bytes_total", Help: "Bytes of content that the finished passes of moves have sent.",
		}),
	}
	// A series that first appears at 1 has no increase for Prometheus to see.
	for _, result := range []string{"moved", "cancelled", "failed"} {
		m.ended.WithLabelValues(result)
	}
	return m
}

func (m *metrics) moved(pause time.Duration) {
	m.ended.WithLabelValues("moved").Inc()
	m.pauses.Observe(pause.Seconds())
}

func (m *metrics) undone(failed bool) {
	if failed {
		m.ended.WithLabelValues("failed").Inc()
	} else {
		m.ended.WithLabelValues("cancelled").Inc()
	}
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, descs) }

func (m *metrics) Collect(metrics chan<- prometheus.Metric) {
	m.ended.Collect(metrics)
	m.pauses.Collect(metrics)
	m.copied.Collect(metrics)
	moves, waiting, left := map[journal.Phase]float64{}, map[journal.Phase]float64{}, int64(0)
	for _, e := range m.entries() {
		moves[e.Phase]++
		if e.Cause != "" {
			waiting[e.Phase]++
		}
		left += e.Progress.Total - e.Progress.Done
	}
	for _, phase := range move.Phases {
		metrics <- prometheus.MustNewConstMetric(movesDesc, prometheus.GaugeValue, moves[phase], string(phase))
		metrics <- prometheus.MustNewConstMetric(waitsDesc, prometheus.GaugeValue, waiting[phase], string(phase))
	}
	metrics <- prometheus.MustNewConstMetric(leftDesc, prometheus.GaugeValue, float64(left))
}
