package survey

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

// nodesWithAShare has it on a and b. Node c lacks it, and on d its helper never starts.
type nodesWithAShare struct{}

func (nodesWithAShare) Wait(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	base := job.Bases[0]
	disk := task.Disk{Identity: task.Identity{ID: base.Path}, Device: job.Node + base.Path, Size: 100, Free: 50, Shared: base.Shared}
	switch {
	case base.Shared && job.Node == "c":
		disk = task.Disk{Shared: true, Fault: &task.Fault{Cause: task.NoShare}}
	case base.Shared && job.Node == "d":
		<-ctx.Done()
		return dispatch.Outcome{}, ctx.Err()
	}
	return dispatch.Outcome{Disks: map[string]task.Disk{base.Path: disk}}, nil
}

func TestShareIsShownOnceAndKeepsNoNodesOwnDisksFromBeingShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := state.Lists{Classes: []storagev1.StorageClass{
			{ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: names.Provisioner, Parameters: map[string]string{"paths": "/local"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "nfs"}, Provisioner: names.Provisioner, Parameters: map[string]string{"paths": "/nfs", "shared": "true"}},
		}}
		for _, name := range []string{"a", "b", "c", "d"} {
			lists.Nodes = append(lists.Nodes, v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		s := New(install.Install{}, lists.View())
		scans := s.Scan(t.Context(), Limited{nodesWithAShare{}, time.Hour}, s.Nodes, task.Scan{Volumes: true}, func(Scan) {})
		var got []string
		for _, row := range Disks(scans) {
			got = append(got, row.Node+row.Paths[0]+" "+row.Status)
		}
		want := []string{"a/local ok", share.AnyNode + "/nfs ok", "b/local ok", "c/local ok", "c/nfs NoShare", "d/local ok", "d/nfs Hung"}
		if !slices.Equal(got, want) || len(Unread(scans)) > 0 {
			t.Errorf("got %q, and unread %v; want %q", got, Unread(scans), want)
		}
	})
}
