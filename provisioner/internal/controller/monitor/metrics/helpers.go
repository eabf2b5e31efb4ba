package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

var (
	queuedTasks    = prometheus.NewDesc("anynode_queued_tasks", "Tasks that wait for their node's next helper.", []string{"work"}, nil)
	runningHelpers = prometheus.NewDesc("anynode_helpers_running", "Helpers that are starting or at work.", []string{"work"}, nil)
)

// The values of the label "route".
const (
	directRoute  = "direct"
	kubeletRoute = "kubelet"
)

// helpers reports on the dispatcher's queues and pods.
type helpers struct {
	load    func(dispatch.Work) dispatch.Load
	total   *prometheus.CounterVec
	answers *prometheus.CounterVec
}

func newHelpers(load func(dispatch.Work) dispatch.Load) *helpers {
	h := &helpers{load: load, total: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "anynode_helpers_total",
		Help: "Batches of tasks. A success is a helper that answered, whatever became of each task.",
	}, []string{"work", "result"})}
	h.answers = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "anynode_helper_answers_total", Help: "Answers of helpers, by the route that was first: direct or kubelet.",
	}, []string{"route"})
	h.answers.WithLabelValues(directRoute)
	h.answers.WithLabelValues(kubeletRoute)
	for _, work := range dispatch.AllWork() {
		h.total.WithLabelValues(string(work), success)
		h.total.WithLabelValues(string(work), failure)
	}
	return h
}

func (h *helpers) count(report dispatch.Report) {
	h.total.WithLabelValues(string(report.Work), resultOf(report.Err)).Inc()
	if report.Direct {
		h.answers.WithLabelValues(directRoute).Inc()
	} else if report.Err == nil {
		h.answers.WithLabelValues(kubeletRoute).Inc()
	}
}

func (h *helpers) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(h, descs)
}

func (h *helpers) Collect(metrics chan<- prometheus.Metric) {
	h.total.Collect(metrics)
	h.answers.Collect(metrics)
	for _, work := range dispatch.AllWork() {
		load := h.load(work)
		metrics <- gauge(queuedTasks, int64(load.Queued), string(work))
		metrics <- gauge(runningHelpers, int64(load.Helpers), string(work))
	}
}
