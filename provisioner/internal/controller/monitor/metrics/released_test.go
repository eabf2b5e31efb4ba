package metrics

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// Users' dashboards and alerts select on these names, and join on these labels.
func TestReleasedMetricsKeepTheirNamesAndLabels(t *testing.T) {
	idle := func(dispatch.Work) dispatch.Load { return dispatch.Load{} }
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		for _, collector := range []prometheus.Collector{newOperations(), newHelpers(idle), newNodes(nil, nil)} {
			collector.Describe(descs)
		}
	}()
	var described []string
	for desc := range descs {
		described = append(described, desc.String())
	}
	for name, labels := range map[string]string{
		"anynode_operations_total":           "{operation,result,cause}",
		"anynode_operation_duration_seconds": "{operation}",
		"anynode_queued_tasks":               "{work}",
		"anynode_helpers_running":            "{work}",
		"anynode_helpers_total":              "{work,result}",
		"anynode_disk_size_bytes":            "{node,path}",
		"anynode_disk_free_bytes":            "{node,path}",
		"anynode_disk_reserved_bytes":        "{node,path}",
		"anynode_disk_healthy":               "{node,path}",
		"anynode_orphans":                    "{node}",
	} {
		if !slices.ContainsFunc(described, func(desc string) bool {
			return strings.Contains(desc, `"`+name+`"`) && strings.Contains(desc, labels)
		}) {
			t.Errorf("%s%s is gone", name, labels)
		}
	}
}
