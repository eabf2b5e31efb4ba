package snapshotter

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var (
	snapshotLabels = []string{"namespace", "volumesnapshot", "persistentvolumeclaim"}
	waitingSeconds = prometheus.NewDesc("anynode_snapshot_waiting_seconds", "The age of a snapshot that has not been taken yet.", snapshotLabels, nil)
	failed         = prometheus.NewDesc("anynode_snapshot_failed", "1 for a snapshot that has failed for good, or whose node is gone.", snapshotLabels, nil)
)

// Describe is half of prometheus.Collector.
func (s *Snapshotter) Describe(descs chan<- *prometheus.Desc) {
	descs <- waitingSeconds
	descs <- failed
}

// Collect has a series for each snapshot of anynode's that is wanted and not ready.
func (s *Snapshotter) Collect(metrics chan<- prometheus.Metric) {
	for _, wanted := range s.snapshots.all() {
		content := s.contents.get(cache.ObjectName{Name: cmp.Or(snapshot.ContentOf(wanted), snapshot.ContentName(wanted))})
		if wanted.DeletionTimestamp != nil || !s.isOurs(wanted, content) {
			continue
		}
		labels := []string{wanted.Namespace, wanted.Name, snapshot.ClaimOf(wanted)}
		if content != nil && snapshot.StatusOf(content).Error != nil {
			metrics <- prometheus.MustNewConstMetric(failed, prometheus.GaugeValue, 1, labels...)
		} else if !snapshot.IsReady(wanted) {
			metrics <- prometheus.MustNewConstMetric(waitingSeconds, prometheus.GaugeValue, time.Since(wanted.CreationTimestamp.Time).Seconds(), labels...)
		}
	}
}

// isOurs also counts a snapshot that has no content yet, if either its class or its claim's volume is anynode's.
func (s *Snapshotter) isOurs(wanted *snapshot.Snapshot, content *snapshot.Content) bool {
	if content != nil {
		return content.Spec.Driver == names.Provisioner
	}
	if class := s.classes.get(cache.ObjectName{Name: snapshot.ClassOf(wanted)}); class != nil && class.Driver == names.Provisioner {
		return true
	}
	pv := s.cluster.VolumeOf(claimOf(wanted))
	return pv != nil && volume.IsNative(pv)
}
