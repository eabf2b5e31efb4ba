package moving_test

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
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
