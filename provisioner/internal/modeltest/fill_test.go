//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

func TestJobWhoseJournalIsLostLeavesNoHelperKeyOrReservation(t *testing.T) {
	for kind, start := range map[string]func(*world) (loseJournal func() error){
		"move": func(w *world) func() error {
			w.ask(w.startApp("db", plainClass, "n1", 1).claims[0], move.Request{To: "n2"})
			return func() error {
				// Or the next move would begin at once, with helpers of its own.
				defer w.cancel("db-0")
				return move.Journal(w.admin, helperNamespace).Delete(w.t.Context(), w.moves()[0].ID)
			}
		},
		"import": func(w *world) func() error {
			w.startImport("data", plainClass, "n1", "n2")
			return func() error { return move.Imports(w.admin, helperNamespace).Delete(w.t.Context(), "data") }
		},
	} {
		for when, restarts := range map[string]bool{"under the controller": false, "while none runs": true} {
			t.Run(kind+" "+when, func(t *testing.T) {
				inWorld(t, 1, func(w *world) {
					w.copiesPaused = true
					loseJournal := start(w)
					w.awaitCopiers(2)
					if restarts {
						w.kill()
					}
					w.must(loseJournal())
					if restarts {
						w.startController()
					}
					w.awaitEvent("n2", "Removed the empty reservation", time.Minute)
					w.expectNothingLeftOfCopies()
					w.must(w.leftOfJobs())
				})
			})
		}
	}
}

// startAppThatHolds returns an app on n1, with a volume for each of these sizes in KiB.
func (w *world) startAppThatHolds(class string, sizes ...int) *app {
	a := w.startApp("db", class, "n1", len(sizes))
	for i, pv := range a.first {
		w.must(os.WriteFile(filepath.Join(w.dirOf(pv), "table"), []byte(strings.Repeat("x", sizes[i]<<10)), 0o600))
	}
	return a
}

func TestCopiesOfOneMoveAreNotPromisedTheSameRoom(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startAppThatHolds(plainClass, 550, 550)
		w.nodes["n2"].bays[basePaths[0]].size = 820 << 10
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Checking, "that other copies have yet to write")
		if len(w.helpersFor("copy")) > 0 {
			t.Error("a copy was begun")
		}
		w.cancel(a.claims[0])
		w.awaitMovesEnded()
	})
}

func TestLargestCopyOfAMoveChoosesFirst(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.addClass("two-disks", map[string]string{"paths": strings.Join(basePaths, ",")}, nil)
		a := w.startAppThatHolds("two-disks", 500, 900)
		w.nodes["n2"].bays[basePaths[0]].size, w.nodes["n2"].bays[basePaths[1]].size = 1000<<10, 600<<10
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}
