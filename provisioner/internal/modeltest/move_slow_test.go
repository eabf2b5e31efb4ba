//go:build linux

package modeltest

import (
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// stall is longer than errors are borne, and shorter than the time that a helper has to start by default.
const stall = 110 * time.Second

// stallHelpers keeps the helpers of a node that stays ready from starting.
func (w *world) stallHelpers(node string) {
	w.nodes[node].kubeletDown = true
	w.after(stall, func() { w.nodes[node].kubeletDown = false })
}

func TestGoingBackWaitsForASlowHelper(t *testing.T) {
	for name, node := range map[string]string{"at the old copy": "n1", "at the new copy": "n2"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.withStockTimeout()
				a, id, _ := w.moveAndWrite()
				w.scaleDown(a)
				w.stallHelpers(node)
				w.annotateVolume(a.claims[0], names.MoveBack, id)
				w.await(2*stall, func() error {
					e := w.moves()[0]
					return complain(e.Phase != move.Undone, "the move is in %s: %s", e.Phase, e.Job.Return.Abandoned)
				})
				w.expectBack(a)
			})
		})
	}
}

func TestMoveIsNotUndoneForASlowHelper(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.withStockTimeout()
		a := w.startApp("db", plainClass, "n1", 1)
		w.scaleDown(a)
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Stopping, "")
		w.stallHelpers("n1")
		w.awaitEvent(a.claims[0], "Moved to", 2*stall)
		if pause := w.moves()[0].Job.Pause; pause < stall {
			t.Errorf("the move shows a pause of %s, and its volume was out of use for over %s", pause, stall)
		}
	})
}

func TestExchangeIsNotUndoneForASlowHelper(t *testing.T) {
	for name, stage := range exchanges {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(plain *world) {
				w, ask := stage(plain)
				request := ask()
				w.withStockTimeout()
				w.stallHelpers("n1")
				w.must(w.awaitEnd(w.run(request)))
			})
		})
	}
}

func TestOldCopyWaitsWithoutDoubtForASlowHelper(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.withStockTimeout()
		w.moveAndWrite()
		w.stallHelpers("n2")
		w.awaitPhase(move.Moved, "still waiting for helper pod")
		if cause := w.moves()[0].Cause; strings.Contains(cause, "doubt") {
			t.Errorf("the move waits, since %s", cause)
		}
	})
}

func TestMoveForgetsASlowHelperThatHasAnswered(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.withStockTimeout()
		a := w.startApp("db", plainClass, "n1", 1)
		w.copiesPaused = true
		w.stallHelpers("n1")
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Copying, "cannot read claim")
		w.await(2*stall, func() error {
			e := w.moves()[0]
			return complain(e.Phase != move.Copying || e.Cause != "", "the move is in %s, and waits: %s", e.Phase, e.Cause)
		})
	})
}
