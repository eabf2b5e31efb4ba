// Package metrics tells Prometheus what the controller does and what its helpers see.
//
// Every label takes its values from a fixed list, or from objects that exist.
// Only the series of volumes name claims, and they exist only with a usage.Monitor.
package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/usage"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/orphan"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
)

// Register adds anynode's metrics to the registry. Call it before the dispatcher's first job.
// The monitor is nil while monitoring is off.
func Register(registry prometheus.Registerer, dispatcher *dispatch.Dispatcher, inventories cluster.Inventories,
	sweeper *orphan.Sweeper, monitor *usage.Monitor,
) error {
	operations, helpers := newOperations(), newHelpers(dispatcher.Load)
	nodes := newNodes(basePathsFrom(inventories, monitor), sweeper.Counts)
	dispatcher.OnFinished(operations.count)
	dispatcher.OnFinished(nodes.noteFaults)
	dispatcher.Observe(helpers.count)
	dispatcher.Observe(nodes.noteDisks)
	return errors.Join(
		registry.Register(operations),
		registry.Register(helpers),
		registry.Register(nodes),
		registerMonitor(registry, monitor),
		loop.OnDelete(inventories.Cluster.Nodes.Informer(), func(node *v1.Node) { nodes.forget(node.Name) }),
	)
}

func registerMonitor(registry prometheus.Registerer, monitor *usage.Monitor) error {
	interval := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "anynode_monitoring_interval_seconds", Help: "How often each node that has volumes is measured. Zero is never.",
	})
	if monitor == nil {
		return registry.Register(interval)
	}
	interval.Set(monitor.Interval.Seconds())
	return errors.Join(registry.Register(interval), registry.Register(volumes(monitor.Volumes)))
}

func basePathsFrom(inventories cluster.Inventories, monitor *usage.Monitor) func(node string) map[string]basePath {
	return func(name string) map[string]basePath {
		if name == share.AnyNode {
			return sharesIn(inventories.Cluster)
		}
		node, err := inventories.Cluster.Nodes.Lister().Get(name)
		if err != nil {
			return nil
		}
		var maxAge time.Duration
		if monitor != nil && !monitor.Measures(node) {
			maxAge = monitor.Interval
		}
		inventory, paths := inventories.Of(node), map[string]basePath{}
		for _, base := range inventory.AllBases() {
			paths[base.Path] = basePath{mountRules: inventory.MountRules(base.Path), maxAge: maxAge}
		}
		return paths
	}
}

func sharesIn(c *cluster.Cluster) map[string]basePath {
	paths := map[string]basePath{}
	for _, pv := range c.SharedVolumes() {
		paths[pv.Annotations[names.BasePath]] = basePath{}
	}
	return paths
}

// The values of the label "result".
const (
	success = "success"
	failure = "failure"
)

func resultOf(err error) string {
	if err != nil {
		return failure
	}
	return success
}

func gauge(desc *prometheus.Desc, value int64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
