package moving_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func serveContent(t *testing.T, content snapshot.Content) snapshot.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(snapshotv1.VolumeSnapshotContentList{Items: []snapshot.Content{content}}); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return snapshot.Client{SnapshotV1Interface: snapshotclient.NewForConfigOrDie(&rest.Config{Host: server.URL})}
}

func TestNoSnapshotIsWaitedForOnceTheEvacuationIsCancelled(t *testing.T) {
	open := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{v1.LabelHostname: "n1"}}}
	e := moving.Evacuation{Node: open.DeepCopy(), Path: "/mnt/old"}
	e.Begin(e.Node)
	affinity, err := volume.Affinity(open, []string{v1.LabelHostname})
	if err != nil {
		t.Fatal(err)
	}

	// The claim has moved to another drive, and its snapshot has yet to follow.
	claim := v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "data"}}
	at := task.Location{Volume: "pvc-1", Base: "/mnt/new", Dir: "dir", Disk: task.Identity{ID: "new", Root: "/"}}
	pv := volume.New(volume.Volume{Location: at, Node: "n1", ProvisionedAt: metav1.Now().Time}, volume.Spec{Affinity: affinity})
	pv.Spec.ClaimRef, pv.Status.Phase = volume.ClaimRef(&claim), v1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase = pv.Name, v1.ClaimBound
	stored := snapshot.Stored{
		Name: "snapshot-1", Claim: claim.Name, Method: task.Atomic,
		Place: snapshot.Place{Attempt: 1, Node: "n1", Affinity: affinity, Base: e.Path, Disk: task.Identity{ID: "old"}},
	}
	content := snapshot.Content{ObjectMeta: metav1.ObjectMeta{Name: "content", Annotations: stored.Annotations()}}
	content.Spec.VolumeSnapshotRef = v1.ObjectReference{Namespace: claim.Namespace, Name: "nightly"}
	api := serveContent(t, content)
	world := &move.World{View: state.Lists{Nodes: []v1.Node{*e.Node}, Volumes: []v1.PersistentVolume{*pv}, Claims: []v1.PersistentVolumeClaim{claim}}.View()}

	for name, test := range map[string]struct {
		live *v1.Node
		want int
	}{"under way": {e.Node, 1}, "cancelled": {open, 0}} {
		cluster := &moving.Cluster{Client: fake.NewClientset(test.live)}
		if rows, err := cluster.LeavingSnapshots(t.Context(), api, world, e); err != nil || len(rows) != test.want {
			t.Errorf("%s: got %v and %v, want %d rows", name, rows, err, test.want)
		}
	}
}
