package moving

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

func TestWhatIsSaidOfAMoveInEachPhase(t *testing.T) {
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
	for phase, want := range map[journal.Phase]struct {
		underWay, beforeCommit bool
		shown                  string
	}{
		move.Copying:   {true, true, "Copying"},
		move.Switching: {true, false, "Switching"},
		move.Undoing:   {false, false, "Undoing"},
		move.Undone:    {false, false, "WentBack"},
	} {
		e := move.Entry{Job: move.Job{To: "b", Volumes: []move.Volume{{PV: pv}}, Return: move.Return{Asked: true, Committed: true}}}
		e.Phase = phase
		row, job := MoveRow(e), underWay([]move.Entry{e}, "pv")
		if (job != nil) != want.underWay || row.IsBeforeCommit() != want.beforeCommit || row.ShownPhase() != want.shown {
			t.Errorf("%s: got %+v and %v, want %+v", phase, row, job, want)
		}
	}
}
