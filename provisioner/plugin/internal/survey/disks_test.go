package survey

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

func TestDiskCountsWhatSnapshotsAndCopiesReserve(t *testing.T) {
	held := func(name string, kind task.RecordKind, bytes int64) task.HeldRecord {
		return task.HeldRecord{Held: task.Held{Location: task.Location{Volume: name, Base: "/a"}}, Kind: kind, Bytes: bytes}
	}
	_, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{
		Disks: map[string]task.Disk{"/a": {Device: "8:0", Size: 100, Free: 5}},
		Result: task.Result{
			Volumes: []task.Volume{{Location: location, Bytes: 1}},
			Held:    []task.HeldRecord{held("s1", task.SnapshotRecord, 2), held("s2", task.SnapshotRecord, 4), held("old", task.Fenced, 8)},
		},
	}})
	disk := Disks(scans)[0]
	if disk.ReservedBytes != 15 || disk.SnapshotBytes != 6 || !slices.Equal(disk.Snapshots, []string{"s1", "s2"}) {
		t.Errorf("got %+v", disk)
	}
	if !strings.Contains(disk.Detail, "anynode snapshots n") {
		t.Errorf("a full disk does not point to its snapshots: %s", disk.Detail)
	}
}

func TestDrivesThatTradedMountPointsAreToldApart(t *testing.T) {
	elsewhere := location
	elsewhere.Base = "/b"
	s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{
		Disks: map[string]task.Disk{
			"/a": {Identity: task.Identity{ID: "other"}, Device: "8:0", Size: 100, Free: 50},
			"/b": {Identity: location.Disk, Device: "8:16", Size: 100, Free: 50},
		},
		Result: task.Result{Volumes: []task.Volume{{Location: elsewhere}}},
	}})
	volumes := s.Volumes("")
	AddUsage(volumes, scans)
	for _, verdict := range []Verdict{volumes[0].Verdict, Disks(scans)[0].Verdict} {
		if !verdict.Problem || !strings.Contains(verdict.Detail, "belongs at /a is now at /b") {
			t.Errorf("got %+v", verdict)
		}
	}
}

func TestHealthyPathSharesNoRowWithOneThatLacksItsDisk(t *testing.T) {
	for _, cause := range []task.Cause{task.Unmounted, task.OtherDisk} {
		_, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{
			"/a": {Device: "8:0", Size: 100, Free: 50, Fault: &task.Fault{Cause: cause}},
			"/b": {Device: "8:0", Size: 100, Free: 50},
		}}})
		if rows := Disks(scans); len(rows) != 2 || !rows[0].Problem || rows[1].Problem {
			t.Errorf("with %s: got %+v", cause, rows)
		}
	}
}

func TestControlPlaneIsLookedAtOnlyIfItHasDataOrIsAllThatThereIs(t *testing.T) {
	master := v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "master"},
		Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: v1.TaintEffectNoSchedule}}},
	}
	both := []v1.Node{master, {ObjectMeta: metav1.ObjectMeta{Name: "worker"}}}
	for name, c := range map[string]struct {
		cluster state.Lists
		skipped bool
	}{
		"idle":      {state.Lists{Nodes: both}, true},
		"alone":     {state.Lists{Nodes: both[:1]}, false},
		"with data": {state.Lists{Nodes: both, Volumes: []v1.PersistentVolume{*volume.New(volume.Volume{Location: location}, volume.Spec{})}}, false},
	} {
		s := New(install.Install{}, c.cluster.View())
		s.AddPaths([]string{"/mnt/db"})
		s.SkipIdleControlPlane()
		for _, row := range s.Checks(s.Scan(t.Context(), onSystemDisk{}, s.Nodes, task.Scan{}, func(Scan) {})) {
			if want := c.skipped && row.Node == "master"; (row.Status == "skipped") != want || row.Problem {
				t.Errorf("%s: got %+v", name, row)
			}
		}
	}
}

func TestCheckSaysWhyItTriedNoWrite(t *testing.T) {
	for why, missing := range map[string]bool{"/b is not made yet": true, "the kubelet does not see /b": false} {
		disk := task.Disk{Device: "8:0", Size: 100, Free: 50, FromAbove: true, Missing: missing}
		s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/b": disk}}})
		if row := s.Checks(scans)[0]; row.Problem || row.State != "ok" || !strings.Contains(row.Detail, why+", so no write was tried") {
			t.Errorf("got %+v", row)
		}
	}
}
