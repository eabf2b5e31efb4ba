package dispatch

import (
	"fmt"
	"slices"
	"testing"
	"time"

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

func creating(bases ...string) Job {
	return jobOf("create", task.Task{Create: &task.Create{Bases: bases}})
}

// refuse answers the first task with a fault for each path.
func refuse(cause task.Cause, paths ...string) func(*task.Answer) {
	return func(answer *task.Answer) {
		answer.Results[0] = task.Result{}
		for _, path := range paths {
			answer.Results[0].Faults = append(answer.Results[0].Faults, task.Fault{Cause: cause, Base: path})
		}
	}
}

func place(answer *task.Answer) {
	answer.Results[0].Placement = &task.Placement{Disk: task.Identity{ID: "disk"}}
}

func lackLast(answer *task.Answer) { answer.Disks[len(answer.Disks)-1].Missing = true }

func TestCreateMakesOnlyTheBasePathThatItsHelperAsksFor(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ended := r.start(creating("/mnt/a", "/srv/b"))
		r.expectMounts(WorkCreate, "/mnt/a Directory", "/srv/b Directory")
		r.failMounts(WorkCreate, notADirectory, "/mnt/a", "/srv/b")
		r.expectMounts(WorkCreate, "/mnt Directory ro", "/srv Directory ro")
		r.answer(WorkCreate, refuse(task.NeedsPath, "/mnt/a"), lackLast)
		r.expectMounts(WorkCreate, "/mnt/a DirectoryOrCreate", "/srv Directory ro")
		r.answer(WorkCreate, place, lackLast)
		r.must(<-ended)

		// The path that is still missing costs no failed pod, until a helper finds it there.
		r.start(creating("/mnt/a", "/srv/b"))
		r.expectMounts(WorkCreate, "/mnt/a Directory", "/srv Directory ro")
		r.start(Job{Node: "node", Task: task.Task{Scan: &task.Scan{}}, Bases: []task.Base{{Path: "/srv/b"}}})
		r.expectMounts(WorkScan, "/srv/b Directory")
		r.answer(WorkCreate, place)
		r.start(creating("/mnt/a", "/srv/b"))
		r.expectMounts(WorkCreate, "/mnt/a Directory", "/srv/b Directory")
	})
}

func TestNodeThatTakesADeletedOnesNameHasItsOwnPathsAndClock(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ended := r.start(creating("/a", "/srv/b"))
		r.failMounts(WorkCreate, notADirectory, "/srv/b")
		r.answer(WorkCreate, place, lackLast, func(answer *task.Answer) { answer.Time = time.Now().Add(time.Hour) })
		r.must(<-ended)

		r.Forget("node")
		r.start(creating("/a", "/srv/b"))
		r.expectMounts(WorkCreate, "/a Directory", "/srv/b Directory")
		begun := time.Now()
		r.start(deleting("data"))
		if _, request := r.helper(WorkDelete); request.NotAfter.Sub(begun) != r.CheckLifetime() {
			t.Errorf("at %s the deadline was %s", begun, request.NotAfter)
		}
	})
}

func TestCreateOnAnUntriedPathHearsSoonerOfAFailedMount(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		intervalOf := func(work Work, job Job) time.Duration {
			b := batch{dispatcher: r.Dispatcher, lane: &lane{laneKey: laneKey{node: "node", work: work}}, tickets: []*ticket{{Job: job}}}
			return b.eventInterval()
		}
		if create, scan := intervalOf(WorkCreate, creating("/a")), intervalOf(WorkScan, scanning()); create != promptEventInterval || scan != 0 {
			t.Errorf("a create looks every %s, and the controller's scan every %s", create, scan)
		}
		r.start(creating("/a"))
		r.answer(WorkCreate, place)
		if create := intervalOf(WorkCreate, creating("/a")); create != 0 {
			t.Errorf("a create on a path that is there looks every %s", create)
		}
	})
}

func TestOnlyTheBasePathThatATaskWorksInIsMadeAtOnce(t *testing.T) {
	inA := task.Location{Base: "/a", Disk: task.Identity{ID: "disk"}}
	trusted := creating("/a")
	trusted.MakesPath = true
	for name, c := range map[string]struct {
		job  Job
		want v1.HostPathType
	}{
		"resize":                 {resizing(1), v1.HostPathDirectoryOrCreate},
		"default path":           {trusted, v1.HostPathDirectoryOrCreate},
		"clone":                  {jobOf("", task.Task{Create: &task.Create{Source: &inA, Bases: []string{"/b"}}}), v1.HostPathDirectoryOrCreate},
		"discard":                {jobOf("", task.Task{Discard: &task.Held{Location: inA}}), v1.HostPathDirectoryOrCreate},
		"discard without a disk": {jobOf("", task.Task{Discard: &task.Held{Location: task.Location{Base: "/a"}}}), v1.HostPathDirectory},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				c.job.Beside = func() []task.Base { return []task.Base{{Path: "/b"}} }
				r.start(c.job)
				r.expectMounts(workOf(c.job.Task.Kind()), "/a "+string(c.want), "/b Directory")
			})
		})
	}
}

func TestCRIOIsNotAskedForARecursiveMountThatItWouldRefuse(t *testing.T) {
	var node v1.Node
	var mount v1.VolumeMount
	node.Status.NodeInfo.ContainerRuntimeVersion = "cri-o://1.34.0"
	if makeReadOnly(&mount, &node); !mount.ReadOnly || mount.RecursiveReadOnly != nil {
		t.Errorf("got %+v", mount)
	}
}

func TestPathThatCannotBeReadFromAboveIsTriedItselfOnceAndThenLeftOut(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		unread := func(answer *task.Answer) {
			answer.Disks[1].Fault = &task.Fault{Cause: task.DiskError, Base: "/mnt/dead"}
		}
		r.start(creating("/a", "/mnt/dead"))
		r.failMounts(WorkCreate, notADirectory, "/mnt/dead")
		r.answer(WorkCreate, refuse(task.NeedsPath, "/mnt/dead"), unread)
		r.expectMounts(WorkCreate, "/a Directory", "/mnt/dead DirectoryOrCreate")
		r.answer(WorkCreate, place, unread)
		r.start(creating("/a", "/mnt/dead"))
		r.expectMounts(WorkCreate, "/a Directory")
	})
}

func TestHelperThatOnlyAskedForAPathDoesNotCountAsOneThatGaveUp(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ended := r.start(creating("/mnt/a"))
		r.failMounts(WorkCreate, notADirectory, "/mnt/a")
		r.answer(WorkCreate, refuse(task.NeedsPath, "/mnt/a"), lackLast)
		for range maxAnswers - 1 {
			r.answer(WorkCreate, failFirst(task.Postponed))
		}
		r.answer(WorkCreate, place)
		r.must(<-ended)
	})
}
