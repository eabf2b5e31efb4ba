package orphan

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func onDisk(id string) task.Location {
	return task.Location{Volume: "pvc-1", Base: "/mnt/" + id, Dir: "data", Disk: task.Identity{ID: id}}
}

func pvOnDisk(id string) *v1.PersistentVolume {
	return volume.New(volume.Volume{Location: onDisk(id)}, volume.Spec{})
}

func claim(name, volumeName string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "1"},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: volumeName},
	}
}

func TestVerdictDoesNotWaitForTheCaches(t *testing.T) {
	for name, test := range map[string]struct {
		live   runtime.Object
		cached *v1.PersistentVolumeClaim
		want   verdict
	}{
		"its claim is bound elsewhere": {live: claim("data", "other"), want: unwanted},
		"its PV is on another disk":    {live: pvOnDisk("other"), want: unwanted},
		"its claim waits for it":       {live: claim("data", ""), want: inUse},
		"it has its PV":                {live: pvOnDisk("disk"), want: inUse},
		"its PV cannot be read":        {live: pvOnDisk(""), want: inUse},
		"its claim names it":           {live: claim("data", "pvc-1"), want: wanted},
		"another claim names it":       {live: claim("other", "pvc-1"), cached: claim("other", "pvc-1"), want: wanted},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := cluster.New(fake.NewClientset(test.live))
			if err == nil && test.cached != nil {
				err = c.Claims.Informer().GetStore().Add(test.cached)
			}
			if err != nil {
				t.Fatal(err)
			}
			found := task.Volume{Location: onDisk("disk"), Claim: task.Claim{Namespace: "shop", Name: "data"}}
			if got, err := (&Sweeper{cluster: c}).judge(t.Context(), &v1.Node{}, found); err != nil || got != test.want {
				t.Errorf("got %d (%v), want %d", got, err, test.want)
			}
		})
	}
}
