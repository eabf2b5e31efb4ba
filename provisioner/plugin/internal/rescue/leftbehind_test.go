package rescue

import (
	"context"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// heldBy is a job's copy of pvc-1 on node a.
func heldBy(job string, kind task.RecordKind) []Directory {
	held := task.HeldRecord{Kind: kind, Held: task.Held{Location: directory().location, Attempt: task.Attempt{Job: job, Number: 1}}}
	return Copies([]survey.Scan{{Node: node("a", v1.ConditionTrue), Outcome: dispatch.Outcome{Result: task.Result{Held: []task.HeldRecord{held}}}}})
}

func TestOnlyTheCopyOfAJobThatHasEndedIsLeftBehind(t *testing.T) {
	client := fake.NewClientset(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "system", Name: "anynode-move-lasts", Labels: map[string]string{names.JournalLabel: "move"},
	}})
	for job, want := range map[string]int{"ended": 1, "lasts": 0, "snapshot-1": 0} {
		if left, err := LeftBehind(t.Context(), client, "system", heldBy(job, task.Incoming)); err != nil || len(left) != want {
			t.Errorf("the job %s has left %v (%v)", job, left, err)
		}
	}
}

func TestWhatACloneUnderWayHasSavedIsOfferedToNobody(t *testing.T) {
	client := fake.NewClientset(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "system", Name: "anynode-clone-pvc-lasts", Labels: map[string]string{names.JournalLabel: "clone"},
	}})
	for name, want := range map[string]int{"instant-ended": 1, "instant-lasts": 0} {
		if left, err := LeftBehind(t.Context(), client, "system", heldBy(name, task.Incoming)); err != nil || len(left) != want {
			t.Errorf("the unfinished %s is listed as %v (%v)", name, left, err)
		}
		if rows, err := WithoutInstants(t.Context(), client, "system", []Snapshot{{Handle: name, State: Unlisted}}); err != nil || len(rows) != want {
			t.Errorf("the finished %s is listed as %v (%v)", name, rows, err)
		}
	}
}

// nodeWith answers a scan with its volumes, and notes a Discard.
type nodeWith struct {
	volumes   []task.Volume
	discarded *bool
}

func (n nodeWith) Wait(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	if job.Task.Scan != nil {
		return dispatch.Outcome{Result: task.Result{Volumes: n.volumes}}, nil
	}
	err := job.Check(ctx)
	*n.discarded = err == nil && job.Task.Discard != nil
	return dispatch.Outcome{}, err
}

func TestOldCopyIsPurgedUnlessItMayBeTheLast(t *testing.T) {
	a, b, moved := node("a", v1.ConditionTrue), node("b", v1.ConditionTrue), pv("pvc-1", "b", "new-disk", "data")
	newCopy := task.Location{Volume: "pvc-1", Base: "/mnt", Dir: "data", Disk: task.Identity{ID: "new-disk"}}
	for name, test := range map[string]struct {
		state   task.State
		objects []runtime.Object
		refusal string
	}{
		"the new copy is there":     {task.Filled, []runtime.Object{a, b, moved, claim("pvc-1")}, ""},
		"the volume is deleted":     {task.Unfinished, []runtime.Object{a, b}, ""},
		"the new copy is lost":      {task.Unfinished, []runtime.Object{a, b, moved}, "may be the only copy"},
		"its node is gone":          {task.Filled, []runtime.Object{a, moved}, "may be the only copy"},
		"the PV points here again":  {task.Filled, []runtime.Object{a, b, pv("pvc-1", "a", "disk", "data")}, "is in use"},
		"the claim has lost its PV": {task.Filled, []runtime.Object{a, b, claim("pvc-1")}, "is in use"},
	} {
		t.Run(name, func(t *testing.T) {
			runner := nodeWith{[]task.Volume{{Location: newCopy, State: test.state}}, new(false)}
			given(test.refusal).check(t, Purge(t.Context(), fake.NewClientset(test.objects...), runner, heldBy("ended", task.Fenced)[0]))
			if *runner.discarded != (test.refusal == "") {
				t.Errorf("discarded is %t", *runner.discarded)
			}
		})
	}
}
