package explain

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// snapshot adds the snapshot "s" of the claim "data", in an install that takes snapshots.
func (s stage) snapshot() *snapshot.Snapshot {
	s.Install.Snapshots = true
	s.node("a")
	s.bound("data", "a")
	added := last(&s.Snapshots, snapshot.Snapshot{ObjectMeta: meta("s")})
	added.Spec.Source.PersistentVolumeClaimName = new("data")
	added.Status = &snapshotv1.VolumeSnapshotStatus{}
	return added
}

func (s stage) copyOf(kind, name string) {
	source := &v1.TypedLocalObjectReference{Kind: kind, Name: name}
	if kind == snapshot.Kind {
		source.APIGroup = new(snapshot.GroupVersion.Group)
	}
	s.claim("copy", "local").Spec.DataSource = source
}

func TestSnapshots(t *testing.T) {
	check(t, []situation{
		{"a ready one is no news", func(s stage) { s.snapshot().Status.ReadyToUse = new(true) }, nil, nil},
		{"another driver's is not ours to explain", func(s stage) { s.snapshot(); s.Claims[0].Spec.StorageClassName = new("manual") }, nil, nil},
		{"they are turned off", func(s stage) { s.snapshot(); s.Install.Snapshots = false }, []Cause{NoSnapshotSupport}, []string{"snapshots.enabled"}},
		{"the CRDs are missing", func(s stage) { s.Install.Snapshots, s.LacksSnapshotCRDs = true, true }, []Cause{NoSnapshotSupport}, []string{"CRDs"}},
		{"no controller has noticed it", func(s stage) { s.snapshot() }, []Cause{NoSnapshotSupport}, []string{"No snapshot-controller"}},
		{"it is too new to tell", func(s stage) { s.snapshot().CreationTimestamp = metav1.Now() }, []Cause{InProgress}, nil},
		{"anynode's reason wins over the snapshot-controller's", func(s stage) {
			s.snapshot().Status.Error = &snapshot.Failure{Message: new("cannot find CSI PersistentVolumeSource")}
			s.warn("s", names.ReasonSnapshotWaits, "whileInUse is wrong")
		}, []Cause{SnapshotWaiting}, []string{"whileInUse is wrong", "!CSI"}},
	})
}

func TestCopiesThatWaitForAPod(t *testing.T) {
	check(t, []situation{
		{"a clone is no backup yet", func(s stage) { s.snapshot().Status.ReadyToUse = new(true); s.copyOf("PersistentVolumeClaim", "data") },
			[]Cause{NoPodYet}, []string{"Nothing has been copied"}},
		{"its source is gone", func(s stage) { s.copyOf("PersistentVolumeClaim", "data") }, []Cause{SourceGone}, []string{"undelete", "without dataSource"}},
		{"its snapshot is there", func(s stage) { s.snapshot().Status.ReadyToUse = new(true); s.copyOf(snapshot.Kind, "s") }, []Cause{NoPodYet}, nil},
		{"its snapshot is gone", func(s stage) { s.copyOf(snapshot.Kind, "s") }, []Cause{SourceGone}, []string{"anynode snapshots"}},
		{"its snapshot may not be seen", func(s stage) { s.copyOf(snapshot.Kind, "s"); s.Unseen = []view.Part{view.Snapshots} }, []Cause{NoPodYet}, nil},
	})
}
