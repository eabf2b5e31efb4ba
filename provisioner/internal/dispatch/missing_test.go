package dispatch

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// failMounts has the kubelet refuse these host paths of the lane's helper.
func (r *rig) failMounts(work Work, why string, paths ...string) {
	r.Helper()
	pod, _ := r.helper(work)
	for _, volume := range pod.Spec.Volumes {
		if slices.Contains(paths, volume.HostPath.Path) {
			_, err := r.client.CoreV1().Events("ns").Create(r.Context(), &v1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: pod.Name + volume.Name}, InvolvedObject: v1.ObjectReference{UID: pod.UID},
				Type: v1.EventTypeWarning, Reason: "FailedMount", Message: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume.Name, why),
			}, metav1.CreateOptions{})
			r.must(err)
		}
	}
}

func (r *rig) expectMounts(work Work, want ...string) {
	r.Helper()
	pod, _ := r.helper(work)
	var got []string
	for i, volume := range pod.Spec.Volumes {
		mount := volume.HostPath.Path + " " + string(*volume.HostPath.Type)
		if pod.Spec.Containers[0].VolumeMounts[i].ReadOnly {
			mount += " ro"
		}
		got = append(got, mount)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the helper mounts %q, want %q", got, want)
	}
}

const notADirectory = "hostPath type check failed: it is not a directory"

func TestLookMakesNoBasePathAndMountsTheNearestDirectoryAbove(t *testing.T) {
	for work, look := range map[Work]task.Task{WorkScan: {Scan: &task.Scan{}}, WorkMeasure: {Measure: &task.Measure{}}} {
		inRig(t, Config{}, func(r *rig) {
			r.start(Job{Node: "node", Task: look, Bases: []task.Base{{Path: "/a"}, {Path: "/mnt/b/vols"}, {Path: "/srv/c"}}})
			r.expectMounts(work, "/a Directory", "/mnt/b/vols Directory", "/srv/c Directory")
			r.failMounts(work, notADirectory, "/mnt/b/vols", "/srv/c")
			r.expectMounts(work, "/a Directory", "/mnt/b Directory ro", "/srv Directory ro")
			r.failMounts(work, notADirectory, "/mnt/b")
			r.expectMounts(work, "/a Directory", "/mnt Directory ro", "/srv Directory ro")
			if _, request := r.helper(work); request.Bases[1].Path != "/mnt/b/vols" || request.Bases[1].Above != "/mnt" {
				t.Errorf("got %+v", request.Bases)
			}
		})
	}
}

func TestParentIsReadOnlyEvenForCheckAndItsFailureIsThePathsFault(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		var disks map[string]task.Disk
		r.Observe(func(report Report) { disks = report.Disks })
		r.start(Job{Node: "node", Task: task.Task{Scan: &task.Scan{Probe: true}}, Bases: []task.Base{{Path: "/mnt/a"}}})
		r.failMounts(WorkScan, notADirectory, "/mnt/a")
		r.expectMounts(WorkScan, "/mnt Directory ro", "/etc Directory ro")
		if pod, _ := r.helper(WorkScan); pod.Spec.Containers[0].VolumeMounts[0].RecursiveReadOnly == nil {
			t.Error("the filesystems below the parent are writable")
		}
		r.failMounts(WorkScan, "input/output error", "/mnt")
		r.answer(WorkScan)
		if len(disks) != 1 || !DiskBroken.Of(disks["/mnt/a"].Fault) {
			t.Errorf("got %+v", disks)
		}
	})
}

func TestLookMountsABasePathWithVolumesAsADeleteDoes(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.start(Job{Node: "node", Task: task.Task{Scan: &task.Scan{}}, Bases: []task.Base{{Path: "/mnt/a", Known: []task.Identity{{ID: "disk"}}}}})
		r.expectMounts(WorkScan, "/mnt/a DirectoryOrCreate")
	})
}

func TestNothingIsMountedAboveAMissingShare(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.start(Job{Node: "node", Task: task.Task{Scan: &task.Scan{}}, Bases: []task.Base{{Path: "/mnt/nfs", Shared: true}}})
		r.failMounts(WorkScan, notADirectory, "/mnt/nfs")
		r.expectMounts(WorkScan)
	})
}
