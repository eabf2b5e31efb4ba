package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/usage"
)

var (
	volumeInfo    = volumeDesc("anynode_volume_info", "Where the claim's volume is.", "persistentvolume", "storageclass", "node", "path")
	volumeSize    = volumeDesc("anynode_volume_size_bytes", "Capacity of the claim's PV.")
	volumeUsed    = volumeDesc("anynode_volume_used_bytes", "Space that the volume's files take.")
	volumeInodes  = volumeDesc("anynode_volume_used_inodes", "Inodes that the volume's files take.")
	volumeHealthy = volumeDesc("anynode_volume_healthy", "Whether the last helper could open the volume's directory.")
	volumeAge     = volumeDesc("anynode_volume_age_seconds", "Time since the volume's usage was counted, or for which it has been awaited.")
	nodeReady     = prometheus.NewDesc("anynode_node_ready", "Whether a node that has claims' volumes exists and is Ready.", []string{"node"}, nil)
)

// volumeDesc has the labels of the kubelet's volume statistics, so that the two can be joined.
func volumeDesc(name, help string, moreLabels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, slices.Concat([]string{"namespace", "persistentvolumeclaim"}, moreLabels), nil)
}

// volumes reports on the volumes that the function returns.
type volumes func() []usage.Volume

func (volumes) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{volumeInfo, volumeSize, volumeUsed, volumeInodes, volumeHealthy, volumeAge, nodeReady} {
		descs <- desc
	}
}

func (list volumes) Collect(metrics chan<- prometheus.Metric) {
	ready := map[string]bool{}
	for _, v := range list() {
		ready[v.Node] = v.NodeReady
		collectVolume(metrics, v, v.Claim.Namespace, v.Claim.Name)
	}
	for node, isReady := range ready {
		metrics <- gauge(nodeReady, oneIf(isReady), node)
	}
}

func collectVolume(metrics chan<- prometheus.Metric, v usage.Volume, labels ...string) {
	metrics <- gauge(volumeInfo, 1, slices.Concat(labels, []string{v.PV.Name, v.PV.Spec.StorageClassName, v.Node, v.Base})...)
	metrics <- gauge(volumeSize, v.PV.Spec.Capacity.Storage().Value(), labels...)
	metrics <- gauge(volumeAge, int64(v.Age.Seconds()), labels...)
	if v.Usage == nil {
		return
	}
	metrics <- gauge(volumeHealthy, oneIf(v.Usage.Fault == nil), labels...)
	if v.Usage.Counted {
		metrics <- gauge(volumeUsed, v.Usage.Bytes, labels...)
	}
	if v.Usage.Inodes != nil {
		metrics <- gauge(volumeInodes, *v.Usage.Inodes, labels...)
	}
}
