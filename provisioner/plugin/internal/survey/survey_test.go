package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

type answer struct {
	dispatch.Outcome
	err error
}

func (a answer) Wait(context.Context, dispatch.Job) (dispatch.Outcome, error) {
	return a.Outcome, a.err
}

var location = task.Location{Volume: "v", Base: "/a", Dir: "v", Disk: task.Identity{ID: "disk"}}

// scanOneNode surveys a node with one Bound PV, at location.
func scanOneNode(t *testing.T, a answer) (*Survey, []Scan) {
	pv := volume.New(volume.Volume{Location: location}, volume.Spec{})
	pv.Status.Phase = v1.VolumeBound
	s := New(install.Install{}, state.Lists{Nodes: []v1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n"}}}, Volumes: []v1.PersistentVolume{*pv}}.View())
	return s, s.Scan(t.Context(), a, s.Nodes, task.Scan{Volumes: true}, func(Scan) {})
}

func TestPathsOnOneFilesystemAreOneDiskUnlessUnmounted(t *testing.T) {
	root := task.Disk{Device: "8:0", Size: 100, Free: 50}
	unmounted := root
	unmounted.Fault = &task.Fault{Cause: task.Unmounted, Detail: "not mounted"}
	_, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{
		Disks:  map[string]task.Disk{"/a": root, "/b": root, "/c": unmounted},
		Result: task.Result{Volumes: []task.Volume{{Location: location, Bytes: 3}, {Location: task.Location{Base: "/b"}, Bytes: 4}}},
	}})
	rows := Disks(scans)
	if len(rows) != 2 || rows[0].Bytes != 100 || rows[0].ReservedBytes != 7 || rows[0].Problem || rows[1].Bytes != 0 || !rows[1].Problem {
		t.Errorf("got %+v", rows)
	}
}

func TestBoundVolumeThatTheDiskLacksIsAProblem(t *testing.T) {
	s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/a": {Device: "8:0", Size: 100}}}})
	volumes := s.Volumes("")
	AddUsage(volumes, scans)
	for _, verdict := range []Verdict{volumes[0].Verdict, Disks(scans)[0].Verdict} {
		if !verdict.Problem || !strings.Contains(strings.ToLower(verdict.State), "missing") {
			t.Errorf("got %+v", verdict)
		}
	}
}

func TestVolumeThatIsMovedOrOnAHungDiskIsNotCalledMissing(t *testing.T) {
	for _, c := range []struct {
		move         string
		fault        *task.Fault
		volume, disk string
	}{{"job", nil, "Moving", "ok"}, {"", &task.Fault{Cause: task.Hung, Detail: "/a does not answer"}, "Hung", "Hung"}} {
		s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/a": {Fault: c.fault}}}})
		s.view.AllVolumes()[0].Annotations[names.Moving] = c.move
		volumes := s.Volumes("")
		AddUsage(volumes, scans)
		if v, disk := volumes[0], Disks(scans)[0]; v.Status != c.volume || v.State != "Bound" || disk.Status != c.disk || v.Problem != (c.fault != nil) {
			t.Errorf("got %+v and %+v", v, disk)
		}
	}
}

func TestDiskWithDamagedRecordsWasNotReadInFull(t *testing.T) {
	for _, damaged := range [][]string{nil, {"pvc-1"}} {
		_, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/a": {Device: "8:0", Size: 100, Damaged: damaged}}}})
		if disk := Disks(scans)[0]; disk.IsRead() != (damaged == nil) {
			t.Errorf("got %+v", disk)
		}
	}
}

func TestNodeThatIsDownIsAProblemAndAForbiddenOneIsNot(t *testing.T) {
	for _, down := range []bool{true, false} {
		s, scans := scanOneNode(t, answer{err: &helperpod.TaintError{NodeDown: down}})
		if rows := s.Checks(scans); len(rows) != 1 || rows[0].Problem != down {
			t.Errorf("down=%v gave %+v", down, rows)
		}
	}
}

func TestDiskThatIsAlmostFullIsAProblem(t *testing.T) {
	for free, status := range map[int64]string{11: "ok", 4: "AlmostFull"} {
		_, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/b": {Device: "8:0", Size: 100, Free: free}}}})
		if disk := Disks(scans)[0]; disk.Status != status || disk.Problem != (status != "ok") || disk.UsedPercent != 100-int(free) {
			t.Errorf("got %+v", disk)
		}
	}
}

// onSystemDisk finds each base path that it is given on the system disk.
type onSystemDisk struct{}

func (onSystemDisk) Wait(_ context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	disks := map[string]task.Disk{}
	for _, base := range job.Bases {
		disks[base.Path] = task.Disk{Device: "8:0", System: true, Size: 100, Free: 50}
	}
	return dispatch.Outcome{Disks: disks}, nil
}

func TestDisksGoByWhatEachClassAsksOfTheNode(t *testing.T) {
	classAt := func(path, requireMount string, topologies ...v1.TopologySelectorTerm) storagev1.StorageClass {
		return storagev1.StorageClass{
			Provisioner: names.Provisioner, Parameters: map[string]string{"paths": path, "requireMount": requireMount}, AllowedTopologies: topologies,
		}
	}
	elsewhere := v1.TopologySelectorTerm{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: "rack", Values: []string{"2"}}}}
	s := New(install.Install{}, state.Lists{Nodes: []v1.Node{{}}, Classes: []storagev1.StorageClass{
		classAt("/mnt/any", "false"), classAt("/mnt/own", "true"), classAt("/mnt/elsewhere", "false", elsewhere),
	}}.View())
	var got []string
	for _, disk := range Disks(s.Scan(t.Context(), onSystemDisk{}, s.Nodes, task.Scan{}, func(Scan) {})) {
		got = append(got, fmt.Sprint(disk.Paths, " ", disk.Status, " ", disk.Problem))
	}
	if want := []string{"[/mnt/any] ok false", "[/mnt/own] Unmounted true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if nodes := s.NodesWithPath(s.Nodes, "/mnt/elsewhere/pvc-1"); len(nodes) > 0 || len(s.NodesWithPath(s.Nodes, "/mnt/any/pvc-1")) != 1 {
		t.Error("a path is looked for on the wrong nodes")
	}
}

func TestVolumeIsMarkedByItsUseAndKeepsItsState(t *testing.T) {
	for _, c := range []struct {
		used, freeOnDisk int64
		quota            bool
		status           string
	}{{95, 500, false, "Bound"}, {850, 50, false, "OverSize"}, {89, 500, true, "Bound"}, {95, 500, true, "AlmostFull"}, {5, 10, false, "AlmostFull"}} {
		found := task.Volume{Location: location, Used: c.used}
		found.Quota = c.quota
		s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{
			Disks: map[string]task.Disk{"/a": {Size: 1000, Free: c.freeOnDisk}}, Result: task.Result{Volumes: []task.Volume{found}},
		}})
		rows := s.Volumes("")
		rows[0].Bytes = 100
		AddUsage(rows, scans)
		if v := rows[0]; v.Status != c.status || v.Problem != (c.status != "Bound") || v.State != "Bound" || *v.UsedPercent != int(c.used) {
			t.Errorf("%+v gave %+v", c, v)
		}
	}
}

func TestVolumeOnANodeThatIsDownIsAProblemAndIsNotWaitedFor(t *testing.T) {
	s, _ := scanOneNode(t, answer{})
	s.Nodes[0].Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: metav1.Unix(0, 0)}}
	rows := s.Volumes("")
	if v := rows[0]; !v.Problem || v.Status != "NodeDown" || !strings.Contains(v.Detail, "since 1970-01-01") || len(s.NodesOf(rows)) > 0 {
		t.Errorf("got %+v", v)
	}
}

func TestVolumesAreFilteredByANodeThatExistsOrHasSome(t *testing.T) {
	s, _ := scanOneNode(t, answer{})
	rows := []Volume{{Node: "gone"}, {Node: "other"}}
	for name, want := range map[string]int{"n": 0, "node/gone": 1, "typo": -1} {
		if got, err := s.OnNodes(rows, []string{name}); (err != nil) != (want < 0) || len(got) != max(want, 0) {
			t.Errorf("%s gave %v, %v", name, got, err)
		}
	}
}

type hung struct{}

func (hung) Wait(ctx context.Context, _ dispatch.Job) (dispatch.Outcome, error) {
	<-ctx.Done()
	return dispatch.Outcome{}, ctx.Err()
}

func TestNodeThatNeverAnswersIsGivenUp(t *testing.T) {
	s, _ := scanOneNode(t, answer{})
	disk := Disks(s.Scan(t.Context(), Limited{hung{}, time.Millisecond}, s.Nodes, task.Scan{}, func(Scan) {}))[0]
	if !disk.Problem || disk.Status != "NoAnswer" || !strings.Contains(disk.Detail, "--timeout") {
		t.Errorf("got %+v", disk)
	}
}

func TestNoteOnAVolumeNamesItsClaim(t *testing.T) {
	s, scans := scanOneNode(t, answer{Outcome: dispatch.Outcome{Disks: map[string]task.Disk{"/a": {Device: "8:0", Size: 100}}}})
	s.view.AllVolumes()[0].Spec.ClaimRef = &v1.ObjectReference{Namespace: "shop", Name: "data"}
	volumes := s.Volumes("")
	AddUsage(volumes, scans)
	if note := volumes[0].Detail; !strings.Contains(note, "claim shop/data") {
		t.Errorf("the note is %q", note)
	}
}

func TestVolumeSaysWhatHoldsIt(t *testing.T) {
	exchange := func(snapshot string) map[string]string {
		request := `{"id":"abcdefghij","pairs":[{"volume":"v","spare":"w","snapshot":"` + snapshot + `"}]}`
		return map[string]string{names.Moving: "abcdefghij", names.Exchange: request}
	}
	for want, c := range map[string]struct {
		phase       v1.PersistentVolumePhase
		annotations map[string]string
	}{
		"RollingBack": {v1.VolumeBound, exchange("s")},
		"Undeleting":  {v1.VolumeBound, exchange("")},
		"DeleteHeld":  {v1.VolumeReleased, map[string]string{names.KeepDeleted: "undecided"}},
		"Released":    {v1.VolumeReleased, nil},
	} {
		s, _ := scanOneNode(t, answer{})
		pv := s.view.AllVolumes()[0]
		pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy = c.phase, v1.PersistentVolumeReclaimDelete
		maps.Copy(pv.Annotations, c.annotations)
		if v := s.Volumes("")[0]; v.Status != want || v.Problem != (want == "DeleteHeld") || v.Problem == (v.Detail == "") {
			t.Errorf("want %s, got %+v", want, v)
		}
	}
}
