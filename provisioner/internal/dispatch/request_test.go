package dispatch

import (
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestOtherBasePathsAreMountedOnlyWhenTheHelperAsks(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		job := creating("/a")
		job.Others = func() []task.Base {
			return []task.Base{{Path: "/a"}, {Path: "/dead", Known: []task.Identity{{ID: "disk"}}}, {Path: "/unused"}}
		}
		expectUnseen := func(request task.Request, view task.View) {
			t.Helper()
			if request.View != view || len(request.Unseen) != 1 || request.Unseen[0].Path != "/dead" {
				t.Errorf("got %+v", request)
			}
		}
		ended := r.start(job)
		r.expectMounts(WorkCreate, "/a Directory")
		expectUnseen(r.answer(WorkCreate, refuse(task.NeedsOthers, "/a")), task.NarrowView)
		r.expectMounts(WorkCreate, "/a Directory", "/dead DirectoryOrCreate", "/unused Directory", "/ Directory ro")
		if pod, _ := r.helper(WorkCreate); pod.Spec.Containers[0].VolumeMounts[3].RecursiveReadOnly == nil {
			t.Error("the filesystems below the node's root are writable")
		}
		r.failMounts(WorkCreate, "input/output error", "/dead")
		expectUnseen(r.answer(WorkCreate, place), task.WideView)
		r.must(<-ended)

		r.start(job)
		r.answer(WorkCreate, refuse(task.NeedsOthers, "/a"))
		r.expectMounts(WorkCreate, "/a Directory", "/unused Directory", "/ Directory ro")
	})
}

func TestHelperThatAsksForWhatItHasIsNotRunAgain(t *testing.T) {
	for _, cause := range []task.Cause{task.NeedsPath, task.NeedsOthers} {
		inRig(t, Config{}, func(r *rig) {
			ended := r.start(creating("/a"))
			r.answer(WorkCreate, refuse(cause, "/a"))
			if left := r.helpers(WorkCreate); len(left) > 0 || !HasCause(<-ended, cause) {
				t.Errorf("after %s there are %d helpers", cause, len(left))
			}
		})
	}
}
