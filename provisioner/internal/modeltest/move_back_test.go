//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// strand returns an app whose move to n2 is committed, and whose pod cannot be scheduled there.
func (w *world) strand(volumes int) *app {
	w.t.Helper()
	a := w.startWorkload("db", poolClass, "n1", volumes, workload{shuns: []string{"n2"}})
	w.ask(a.claims[0], move.Request{To: "n2"})
	w.awaitPhase(move.Moved, "")
	return a
}

func (w *world) expectBack(a *app) {
	w.t.Helper()
	for i, pv := range w.volumesOf(a) {
		if w.dirOf(pv) != w.dirOf(a.first[i]) {
			w.t.Errorf("%s is in %s, and was in %s", pv.Name, w.dirOf(pv), w.dirOf(a.first[i]))
		}
	}
}

func TestMoveGoesBackThoughTheControllerDiesAtAnyWrite(t *testing.T) {
	for n, wasOver := int64(1), false; !wasOver && !t.Failed(); n += int64(2**stride - 1) {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.strand(2)
				w.pass(move.GoBackAfter - 5*time.Second)
				first := w.controller
				first.writesLeft.Store(n)
				w.awaitMovesEnded()
				w.expectBack(a)
				wasOver = w.controller == first
			})
		})
	}
}

func TestMoveDoesNotGoBackFromACopyThatHasChanged(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.strand(2)
		late := filepath.Join(w.dirAtPathOf(w.volumesOf(a)[1]), "late")
		w.must(os.WriteFile(late, []byte("written by a pod that came and went"), 0o600))
		w.awaitEvent(a.claims[0], "stays on node n2 after all, since the new copy has been written to", 3*time.Minute)
		a.workload.shuns = nil
		w.awaitMovesEnded()
		w.expectOn(a, "n2")
		if _, err := os.Stat(late); err != nil {
			t.Error(err)
		}
	})
}

// The third move fills the directory of the first again, which is then unchanged, and far ahead of the first's old copy.
func TestMoveDoesNotGoBackPastLaterOnes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		for i, to := range []string{"n2", "n3"} {
			w.ask(a.claims[0], move.Request{To: to})
			w.awaitStarts(a, i+2, time.Minute)
			w.pass(3 * time.Second)
		}
		a.workload.shuns = []string{"n2"}
		w.editNode("n3", func(node *v1.Node) { node.Spec.Unschedulable = true })
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.pass(3 * time.Minute)
		w.expectOn(a, "n2")
		a.workload.shuns = nil
		w.expectNoneWorseOff()
	})
}

func TestEvacuationTakesAStrandedPodToAnotherNode(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startWorkload("db", plainClass, "n1", 1, workload{shuns: []string{"n2"}})
		w.setEvacuating("n1", true)
		w.awaitStarts(a, 2, 3*time.Minute)
		w.awaitEvent(a.claims[0], "could not be scheduled on node n2", time.Second)
		w.awaitMovesEnded()
		w.expectMoved(a, "n3")
	})
}

func TestInheritedVolumeGoesBackToItsProvisioner(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.takeOver()
		a := &app{name: "db", claims: []string{"data"}, workload: workload{shuns: []string{"n2"}}}
		w.addApp(a)
		w.inherit("data", "n1")
		w.awaitStarts(a, 1, time.Minute)
		w.ask("data", move.Request{To: "n2"})
		w.awaitStarts(a, 2, 3*time.Minute)
		if pv := w.volumesOf(a)[0]; volume.IsNative(pv) {
			t.Errorf("the PV has the annotations %v", pv.Annotations)
		}
		w.removeApp(a)
		w.awaitMovesEnded()
	})
}

// moveAndWrite returns an app that runs on n2, its move, and how many writes its old copy has.
func (w *world) moveAndWrite() (a *app, id string, oldWrites int64) {
	w.t.Helper()
	a = w.startApp("db", poolClass, "n1", 2)
	w.ask(a.claims[0], move.Request{To: "n2"})
	w.awaitPhase(move.Finishing, "")
	oldWrites = a.acknowledged
	w.awaitStarts(a, 2, time.Minute)
	w.pass(5 * time.Second)
	return a, w.moves()[0].ID, oldWrites
}

func TestMoveGoesBackOnRequestAndGivesUpTheLaterWrites(t *testing.T) {
	for name, lose := range map[string]func(*world, *app){
		"from a healthy node": func(*world, *app) {},
		"from a lost drive": func(w *world, a *app) {
			w.scaleDown(a)
			w.swapDrive("n2", basePaths[0])
			w.swapDrive("n2", basePaths[1])
		},
		"from a lost node": func(w *world, a *app) { w.scaleDown(a); w.deleteNode("n2") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				a, id, oldWrites := w.moveAndWrite()
				w.step(func() { lose(w, a) })
				a.stopped = true
				w.annotateVolume(a.claims[1], names.MoveBack, id)
				w.awaitPhase(move.Undone, "")
				a.acknowledged = oldWrites
				w.expectNoneWorseOff()
				w.expectBack(a)
			})
		})
	}
}

func TestRequestToGoBackOutlastsTheControllersDeath(t *testing.T) {
	// The first writes are the helpers that show the old copies, the marks on the PVs, and the journal's next phase.
	for n := int64(1); n <= 6 && !t.Failed(); n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				a, id, _ := w.moveAndWrite()
				w.scaleDown(a)
				w.controller.writesLeft.Store(n)
				w.annotateVolume(a.claims[0], names.MoveBack, id)
				w.await(2*time.Minute, func() error {
					(&history{world: w}).reviveController(true)
					return complain(w.moves()[0].Phase != move.Undone, "the move has not gone back")
				})
				w.expectBack(a)
			})
		})
	}
}

func TestReturnThatIsGivenUpIsNotTriedAgain(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		a, id, _ := w.moveAndWrite()
		w.controller.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			eviction, isEviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
			return isEviction && len(eviction.DeleteOptions.DryRun) == 0, nil, errors.New("a webhook refuses all but trials")
		})
		w.annotateVolume(a.claims[0], names.MoveBack, id)
		w.awaitEvent(a.claims[0], "stays on node n2 after all", 3*time.Minute)
		w.pass(20 * time.Second)
		if e := w.moves()[0]; e.Phase != move.Moved || e.Job.Return.Number != 1 {
			t.Errorf("the move is in %s, after %d tries to go back", e.Phase, e.Job.Return.Number)
		}
	})
}

func TestTargetThatStopsRightAfterTheLastPass(t *testing.T) {
	for name, end := range map[string]func(*world, *app){
		"is left on request": func(w *world, a *app) {
			w.annotateVolume(a.claims[0], names.MoveBack, w.moves()[0].ID)
			w.awaitPhase(move.Undone, "")
			w.expectNoneWorseOff()
			w.expectBack(a)
		},
		"is used when it returns": func(w *world, a *app) {
			w.awaitMovesEnded()
			w.expectOn(a, "n2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.startApp("db", plainClass, "n1", 1)
				w.scaleDown(a)
				w.ask(a.claims[0], move.Request{To: "n2"})
				w.awaitPhase(move.Switching, "")
				w.stopNode("n2", 90*time.Second)
				w.pass(50 * time.Second)
				w.awaitPhase(move.Moved, "")
				if w.nodes["n2"].kubeletDown {
					end(w, a)
				} else {
					t.Error("the move has waited for its target")
				}
			})
		})
	}
}

func TestMoveRefusesToGoBack(t *testing.T) {
	for cause, stage := range map[string]func(*world, *app){
		"the old copy is in doubt": func(w *world, _ *app) { w.swapDrive("n1", basePaths[1]) },
		"may still be running":     func(w *world, _ *app) { w.stopNode("n2", time.Hour); w.pass(45 * time.Second) },
		"has grown since":          func(w *world, a *app) { (&history{world: w}).grow(w.claim(a.claims[0])); w.pass(10 * time.Second) },
	} {
		t.Run(cause, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				a, id, _ := w.moveAndWrite()
				w.step(func() { stage(w, a) })
				w.annotateVolume(a.claims[0], names.MoveBack, id)
				w.awaitEvent(a.claims[0], cause, time.Minute)
				w.pass(10 * time.Second)
				if pv := w.volumesOf(a)[0]; a.starts != 2 || w.unwell(a) != nil || move.HasRequest(pv.ObjectMeta) || volume.IsMoving(pv) {
					t.Errorf("the pod has started %d times, and the PV has %v", a.starts, pv.Annotations)
				}
			})
		})
	}
}
