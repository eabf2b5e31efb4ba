package explain

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// snapshot adds the snapshot "s" of the claim "data", in an install that takes snapshots.
func (s stage) snapshot() *snapshot.Snapshot {
	s.Install.Snapshots = true
	s.node("a")
	s.bound("data", "a")
	class := last(&s.SnapshotClasses, snapshot.Class{ObjectMeta: meta("anynode"), Driver: names.Provisioner})
	class.Annotations[snapshot.DefaultClass] = "true"
	added := last(&s.Snapshots, snapshot.Snapshot{ObjectMeta: meta("s")})
	added.Spec.Source.PersistentVolumeClaimName = new("data")
	added.Status = &snapshotv1.VolumeSnapshotStatus{}
	return added
}

// taken adds the snapshot "s", ready and with its content, on the node.
func (s stage) taken(node string) (*snapshot.Snapshot, *snapshot.Content) {
	added := s.snapshot()
	added.Finalizers, added.Status.ReadyToUse = []string{"bound-protection"}, new(true)
	added.Status.BoundVolumeSnapshotContentName = new(snapshot.ContentName(added))
	place := snapshot.Place{Attempt: 1, Node: node, Affinity: s.pv("unused", "local", node).Spec.NodeAffinity, Base: "/mnt", Disk: task.Identity{ID: "disk"}}
	s.Volumes = s.Volumes[:len(s.Volumes)-1]
	stored := snapshot.Stored{Name: "snapshot-1", Claim: "data", Place: place, Method: task.Atomic}
	return added, last(&s.SnapshotContents, snapshot.Content{
		ObjectMeta: metav1.ObjectMeta{Name: snapshot.ContentName(added), Annotations: stored.Annotations()},
		Spec:       snapshotv1.VolumeSnapshotContentSpec{Driver: names.Provisioner, VolumeSnapshotRef: *snapshot.Reference(added)},
	})
}

// refused adds the snapshot "s", with the error that the snapshot-controller gives each that has no content.
func (s stage) refused() *snapshot.Snapshot {
	added := s.snapshot()
	added.Status.Error = &snapshot.Failure{Message: new("cannot find CSI PersistentVolumeSource")}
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

func TestEachWayInWhichASnapshotIsStuck(t *testing.T) {
	longAgo := new(metav1.Unix(1, 0))
	check(t, []situation{
		{"a misspelt class holds a deleted claim", func(s stage) {
			s.refused().Spec.VolumeSnapshotClassName = new("anynod")
			s.Claims[0].DeletionTimestamp, s.Claims[0].Finalizers = longAgo, []string{snapshot.SourceFinalizer}
		}, []Cause{ClaimTerminating, InvalidSnapshot}, []string{"Snapshot s holds claim data", `no VolumeSnapshotClass "anynod"`, `"volumeSnapshotClassName":"anynode"`}},
		{"the class is misspelt, and the claim is gone", func(s stage) {
			s.refused().Spec.VolumeSnapshotClassName = new("anynod")
			s.Claims, s.Volumes = nil, nil
		}, []Cause{InvalidSnapshot}, []string{"claim does not exist", "!patch"}},
		{"the class is another driver's", func(s stage) {
			s.refused().Spec.VolumeSnapshotClassName = new("ebs")
			last(&s.SnapshotClasses, snapshot.Class{ObjectMeta: meta("ebs"), Driver: "ebs.csi.aws.com"})
		}, []Cause{InvalidSnapshot}, []string{"driver ebs.csi.aws.com"}},
		{"no class is the default", func(s stage) { s.refused(); clear(s.SnapshotClasses[0].Annotations) }, []Cause{InvalidSnapshot}, []string{"names no class"}},
		{"classes that were not seen are not missing", func(s stage) {
			s.refused().Spec.VolumeSnapshotClassName = new("secret")
			s.Unseen = []view.Part{view.SnapshotClasses}
		}, []Cause{SnapshotWaiting}, nil},
		{"the claim is misspelt", func(s stage) { s.refused().Spec.Source.PersistentVolumeClaimName = new("dta") },
			[]Cause{InvalidSnapshot}, []string{"There is a claim data"}},
		{"the claim has no volume", func(s stage) { s.refused().Spec.Source.PersistentVolumeClaimName = new("new"); s.claim("new", "local") },
			[]Cause{SnapshotWaiting, NoPodYet}, []string{"pvc/new"}},
		{"the controller is down", func(s stage) {
			s.refused()
			s.Namespace, s.Install.Deployment.Namespace, s.Install.Deployment.Status.ReadyReplicas = "shop", "system", 0
		}, []Cause{ControllerDown}, []string{"volumesnapshot/s"}},
		{"the content that it names is missing", func(s stage) {
			s.refused().Spec.Source = snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: new("typo")}
		}, []Cause{InvalidSnapshot}, []string{"names typo"}},
		{"the content that it names is an earlier snapshot's", func(s stage) {
			added, content := s.taken("a")
			added.Status, added.Spec.Source = nil, snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &content.Name}
			content.Spec.VolumeSnapshotRef.UID = "earlier"
		}, []Cause{InvalidSnapshot}, []string{"earlier one", "anynode snapshots"}},
		{"one that is ready on its node is no news", func(s stage) { s.taken("a") }, nil, nil},
		{"one that says ready is on a node that is gone", func(s stage) { s.taken("gone") }, []Cause{NodeGone}, []string{"cannot be restored"}},
		{"its node is down", func(s stage) {
			s.taken("b")
			s.node("b")
			s.Nodes[1].Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
		}, []Cause{NodeDown}, []string{"holds the snapshot"}},
		{"a restore holds a deleted one", func(s stage) {
			added, _ := s.taken("a")
			added.DeletionTimestamp = longAgo
			s.copyOf(snapshot.Kind, "s")
		}, []Cause{SnapshotTerminating, NoPodYet}, []string{"Claim copy holds snapshot s"}},
		{"the data of a deleted one cannot be removed", func(s stage) {
			added, content := s.taken("a")
			added.DeletionTimestamp, content.DeletionTimestamp = longAgo, longAgo
			content.Status = &snapshot.ContentStatus{Error: &snapshot.Failure{Message: new("/mnt is read-only")}}
		}, []Cause{SnapshotTerminating}, []string{"/mnt is read-only"}},
		{"nothing takes the finalizer off a deleted one", func(s stage) { added, _ := s.taken("a"); added.DeletionTimestamp = longAgo },
			[]Cause{SnapshotTerminating}, []string{"bound-protection"}},
	})
}

func TestQuestionAboutAClaimCoversTheSnapshotThatHoldsIt(t *testing.T) {
	s := newStage()
	s.refused().Spec.VolumeSnapshotClassName = new("anynod")
	s.Claims[0].DeletionTimestamp, s.Claims[0].Finalizers = new(metav1.Unix(1, 0)), []string{snapshot.SourceFinalizer}
	for target, causes := range map[kubectl.Target][]Cause{
		claimTarget(&s.Claims[0]): {ClaimTerminating, InvalidSnapshot}, snapshotTarget(&s.Snapshots[0]): {InvalidSnapshot},
	} {
		report, err := One(s.View, target, kubectl.Flags{})
		if err != nil {
			t.Fatal(err)
		}
		expect(t, report, causes, "anynod")
	}
}

func TestCopiesThatWaitForAPod(t *testing.T) {
	check(t, []situation{
		{"a clone is no backup yet", func(s stage) { s.snapshot().Status.ReadyToUse = new(true); s.copyOf("PersistentVolumeClaim", "data") },
			[]Cause{NoPodYet}, []string{"Nothing has been copied"}},
		{"its source is gone", func(s stage) { s.copyOf("PersistentVolumeClaim", "data") }, []Cause{SourceGone}, []string{"undelete", "without dataSource"}},
		{"Velero may fill it in place of its source", func(s stage) {
			s.copyOf("PersistentVolumeClaim", "data")
			s.Claims[0].Labels = map[string]string{"velero.io/restore-name": "restore"}
		}, []Cause{NoPodYet}, nil},
		{"its source's volume is kept for it", func(s stage) {
			s.copyOf("PersistentVolumeClaim", "data")
			pv := s.pv("pv-data", "local", "a")
			pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: "shop", Name: "data", UID: "uid-data"}
			pv.Status = v1.PersistentVolumeStatus{Phase: v1.VolumeReleased, LastPhaseTransitionTime: new(metav1.Unix(1, 0))}
		}, []Cause{NoPodYet}, nil},
		{"its snapshot is there", func(s stage) { s.snapshot().Status.ReadyToUse = new(true); s.copyOf(snapshot.Kind, "s") }, []Cause{NoPodYet}, nil},
		{"its snapshot is gone", func(s stage) { s.copyOf(snapshot.Kind, "s") }, []Cause{SourceGone}, []string{"anynode snapshots"}},
		{"its snapshot may not be seen", func(s stage) { s.copyOf(snapshot.Kind, "s"); s.Unseen = []view.Part{view.Snapshots} }, []Cause{NoPodYet}, nil},
	})
}

func TestClaimWithoutAPodIsToldOfItsEarlierData(t *testing.T) {
	madeAgain := func(s stage) {
		pv := s.pv("old", "local", "a")
		pv.Spec.ClaimRef, pv.Status.Phase = &v1.ObjectReference{Namespace: "shop", Name: "c", UID: "earlier"}, v1.VolumeReleased
		s.claim("c", "local")
	}
	check(t, []situation{
		{"it was made again", madeAgain, []Cause{NoPodYet}, []string{"PV old", "undelete -n shop c", "!is normal"}},
		{"Velero restored it", func(s stage) {
			madeAgain(s)
			s.Claims[0].Labels = map[string]string{"velero.io/restore-name": "restore"}
		}, []Cause{NoVolume}, []string{"without its data", "undelete -n shop c"}},
	})
}
