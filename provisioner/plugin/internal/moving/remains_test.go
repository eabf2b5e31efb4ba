package moving_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func TestDriveIsNotCalledEmptyWhileAnythingMayBeOnIt(t *testing.T) {
	const drive = "/mnt/disk1"
	at := func(base string) task.Location { return task.Location{Volume: "pvc-1", Base: base, Dir: "dir"} }
	held := func(base string, kind task.RecordKind) (scan survey.Scan) {
		scan.Held = []task.HeldRecord{{Held: task.Held{Location: at(base), Attempt: task.Attempt{Job: "one"}}, Kind: kind}}
		return scan
	}
	disk := func(disk task.Disk) (scan survey.Scan) {
		scan.Disks = map[string]task.Disk{drive + "/vols": disk}
		return scan
	}
	for name, c := range map[string]struct {
		scan survey.Scan
		want string
	}{
		"an old copy":            {held(drive, task.Fenced), "the old copy"},
		"an unfinished copy":     {held(drive, task.Incoming), "an unfinished copy"},
		"no answer":              {survey.Scan{Err: errors.New("the node is down")}, "the node is down"},
		"a disk that fails":      {disk(task.Disk{Fault: &task.Fault{Cause: task.DiskError, Detail: "input/output error"}}), "input/output error"},
		"a damaged record":       {disk(task.Disk{Damaged: []string{"pvc-1"}}), "cannot be read"},
		"an empty disk":          {disk(task.Disk{}), ""},
		"a drive of a like name": {held(drive+"0", task.Fenced), ""},
	} {
		e := moving.Evacuation{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, Path: drive}
		if got := strings.Join(e.Remains(&move.World{View: state.Lists{}.View()}, c.scan), "\n"); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestShareIsNotCalledSafeToRemoveThoughItsNodeIs(t *testing.T) {
	at := task.Location{Volume: "pvc-1", Base: "/mnt/share", Dir: "dir", Shared: true}
	shared := volume.New(volume.Volume{Location: at}, volume.Spec{Affinity: volume.SharedAffinity(nil)})
	// A replaced provisioner's volume on a share has no affinity and no record.
	inherited := v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-2"}}
	inherited.Spec.HostPath = &v1.HostPathVolumeSource{Path: "/mnt/share/old"}
	nodes := []v1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, {ObjectMeta: metav1.ObjectMeta{Name: "n2"}}}
	world := &move.World{View: state.Lists{Nodes: nodes, Volumes: []v1.PersistentVolume{*shared, inherited}}.View()}
	for drive, want := range map[string]int{"/mnt/share": 2, "/mnt": 2, "/mnt/disk1": 0, "": 0} {
		if got := (moving.Evacuation{Node: &nodes[0], Path: drive}).Remains(world, survey.Scan{}); len(got) != want {
			t.Errorf("the path %q has %q left, want %d volumes", drive, got, want)
		}
	}
}

func TestNodeThatServesAShareIsNotCalledSafeToSwitchOff(t *testing.T) {
	const base = "/mnt/share"
	failing := func(cause task.Cause) task.Disk {
		return task.Disk{Shared: true, Fault: &task.Fault{Cause: cause, Detail: "it fails"}}
	}
	servedBy := func(address string) task.Disk {
		return task.Disk{Shared: true, Type: "nfs4", Server: netip.MustParseAddr(address)}
	}
	for name, c := range map[string]struct {
		disk    task.Disk
		volumes []task.Volume
		want    string
	}{
		"the server":             {disk: task.Disk{Shared: true, Type: "xfs"}, want: "the share /mnt/share seems to be on the node's own disk (xfs)"},
		"the server's full disk": {disk: task.Disk{Shared: true, Type: "zfs", Fault: &task.Fault{Cause: task.NoRoom}}, want: "own disk (zfs)"},
		"a path of two classes":  {task.Disk{Type: "xfs"}, []task.Volume{{Location: task.Location{Base: base, Shared: true}}}, "own disk (xfs)"},
		"a client":               {disk: task.Disk{Shared: true, Type: "nfs4", Damaged: []string{"pvc-1"}}},
		"a client of itself":     {disk: servedBy("10.0.0.1"), want: "serves the share /mnt/share itself"},
		"through loopback":       {disk: servedBy("127.0.0.1"), want: "serves the share /mnt/share itself"},
		"a client of another":    {disk: servedBy("10.0.0.2")},
		"a client through FUSE":  {disk: task.Disk{Shared: true, Type: "fuse.glusterfs"}},
		"a node without it":      {disk: failing(task.NoShare)},
		"a client with nolock":   {disk: failing(task.BadShare)},
		"a disk that may be it":  {disk: failing(task.DiskError), want: "could not be read: it fails"},
	} {
		var scan survey.Scan
		scan.Disks, scan.Volumes = map[string]task.Disk{base: c.disk}, c.volumes
		e := moving.Evacuation{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}}
		e.Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}
		if got := strings.Join(e.Remains(&move.World{View: state.Lists{}.View()}, scan), "\n"); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
