//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

func TestCopyThatWasLeftBehindBlocksNoMoveBack(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Moved, "")
		w.swapDrive("n1", basePaths[0])
		w.awaitEvent(a.claims[0], "Gave up on the old copy", 3*gracePeriod)
		w.nodes["n1"].bays[basePaths[0]].drive--
		old := filepath.Join(w.nodes["n1"].bays[basePaths[0]].driveDir(), ".anynode/held", a.first[0].Name)
		_, err := os.Stat(old)
		w.must(err)

		w.ask(a.claims[0], move.Request{To: "n1"})
		w.awaitEvent(a.claims[0], "Removed the left-behind copy", time.Minute)
		w.awaitMovesEnded()
		w.expectOn(a, "n1")
		if _, err := os.Stat(old); err == nil {
			t.Error("the copy is still there")
		}
	})
}

func TestMoveOffANodeUnderDiskPressureHasCriticalHelpersThere(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		w.editNode("n1", func(node *v1.Node) {
			node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeDiskPressure, Status: v1.ConditionTrue})
		})
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Moved, "")
		w.awaitMovesEnded()
		for _, work := range []string{"estimate", "copy", "move", "delete"} {
			helpers := w.helpersFor(work)
			if len(helpers) == 0 {
				t.Errorf("there was no helper for the %s", work)
			}
			for _, helper := range helpers {
				if isCritical := helper.Spec.PriorityClassName != ""; isCritical != (helper.Spec.NodeName == "n1") {
					t.Errorf("a helper for the %s on %s has the priority %q", work, helper.Spec.NodeName, helper.Spec.PriorityClassName)
				}
			}
		}
	})
}
