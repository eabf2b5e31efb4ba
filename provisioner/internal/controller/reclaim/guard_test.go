package reclaim

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// released is a PV whose grace period ended long ago.
func released() *v1.PersistentVolume {
	made := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	location := task.Location{Volume: "pv", Base: "/mnt", Dir: "data", Disk: task.Identity{ID: "disk"}}
	pv := volume.New(volume.Volume{Location: location, ProvisionedAt: made}, volume.Spec{ReclaimPolicy: v1.PersistentVolumeReclaimDelete})
	pv.UID, pv.CreationTimestamp, pv.Status.Phase = "uid", metav1.NewTime(made), v1.VolumeReleased
	pv.Annotations[names.GoneSince] = made.Format(time.RFC3339)
	pv.Annotations[names.GoneClaim] = "claim"
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: "shop", Name: "data", UID: "claim"}
	return pv
}

// The cache has the PV as due, and the API server differs in one thing.
func TestWhatTheAPIServerSaysOverrulesTheCache(t *testing.T) {
	type pv = v1.PersistentVolume
	for name, test := range map[string]struct {
		edit func(*pv)
		due  bool
	}{
		"nothing":                 {func(*pv) {}, true},
		"it is gone":              {func(pv *pv) { pv.Name = "other" }, false},
		"it is a namesake":        {func(pv *pv) { pv.UID = "other" }, false},
		"it has no claimRef":      {func(pv *pv) { pv.Spec.ClaimRef = nil }, false},
		"it is Bound":             {func(pv *pv) { pv.Status.Phase = v1.VolumeBound }, false},
		"it is retained":          {func(pv *pv) { pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain }, false},
		"it is deleted already":   {func(pv *pv) { pv.DeletionTimestamp, pv.Finalizers = new(metav1.Now()), nil }, false},
		"it looks restored":       {func(pv *pv) { pv.CreationTimestamp = metav1.Now() }, false},
		"a claim is about to use": {func(pv *pv) { pv.Spec.ClaimRef.UID = "successor" }, false},
		"it is kept for a claim":  {func(pv *pv) { pv.Spec.ClaimRef.UID = "" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			live := released()
			test.edit(live)
			successor := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "successor"}}
			c, err := cluster.New(fake.NewClientset(live, successor))
			if err != nil {
				t.Fatal(err)
			}
			d := &Deleter{Cluster: c, Plan: Native(c), Events: &record.FakeRecorder{}, GracePeriod: time.Hour}
			if err := d.checkReleased(t.Context(), released()); (err == nil) != test.due {
				t.Errorf("before a helper starts, got %v", err)
			}
			// The cluster has no node, so this is a drop.
			if err := d.Delete(t.Context(), released()); (err == nil) != test.due {
				t.Errorf("before the PV is dropped, got %v", err)
			}
		})
	}
}
