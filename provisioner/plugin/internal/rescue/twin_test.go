package rescue

import (
	"context"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// oneDirectory says whether a mark that is set in one place shows in the other.
type oneDirectory bool

func (isOne oneDirectory) Wait(_ context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	if bool(isOne) && job.Task.Mark.Step == task.MissMark {
		return dispatch.Outcome{}, &dispatch.FaultError{Faults: []task.Fault{{Cause: task.Occupied}}}
	}
	return dispatch.Outcome{}, nil
}

func TestAnotherNodesLiveVolumeIsNeitherListedNorOfferedForRemoval(t *testing.T) {
	for _, isOne := range []oneDirectory{true, false} {
		d := directory()
		client := fake.NewClientset(d.node, node("b", v1.ConditionTrue), pv("pvc-1", "b", "disk", "data"))
		scans := []survey.Scan{{Node: d.node, Outcome: dispatch.Outcome{Result: task.Result{Volumes: []task.Volume{{Location: d.location}}}}}}
		if err := DropLiveTwins(t.Context(), client, isOne, scans); err != nil {
			t.Fatal(err)
		}
		isListed, refusal := len(Directories(scans)) > 0, ProveNoLiveTwin(t.Context(), client, isOne, d)
		if isListed == bool(isOne) || (refusal != nil) != bool(isOne) {
			t.Errorf("one directory: %t; listed: %t; refusal: %v", isOne, isListed, refusal)
		}
	}
}
