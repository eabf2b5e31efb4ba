//go:build linux

package modeltest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func (w *world) annotateVolume(claim, key, value string) {
	w.editVolume(w.claim(claim).Spec.VolumeName, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, key, value) })
}

func TestJobWithoutRetriesIsLeftToFinishAndKeepsItsClaimsTogether(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startWorkload("nightly", poolClass, "n1", 2, workload{runsFor: time.Minute})
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Checking, "no retry left")
		w.awaitMovesEnded()
		w.expectOn(a, "n2")
		w.expectNoneWorseOff()
	})
}

func TestJobThatSlipsInBeforeThePVIsParkedUndoesTheMove(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startWorkload("nightly", plainClass, "n1", 1, workload{runsFor: 20 * time.Second})
		w.scaleDown(a)
		w.ask(a.claims[0], move.Request{To: "n2"})
		// The controller dies once it has stored that the pods are to stop, and the Job starts before its successor does.
		first := w.controller
		first.PrependReactor("get", "persistentvolumeclaims", func(clienttesting.Action) (bool, runtime.Object, error) {
			first.dead.Store(slices.ContainsFunc(w.moves(), func(e move.Entry) bool { return e.Phase == move.Stopping }))
			return false, nil, nil
		})
		w.await(time.Minute, func() error { return complain(!first.dead.Load(), "the controller lives") })
		a.stopped = false
		w.awaitStarts(a, 2, 10*time.Second)
		w.awaitMovesEnded()
		w.awaitEvent(a.claims[0], "has just started, and would not come back", time.Second)
		w.expectNoneWorseOff()
	})
}

func TestOldCopyStaysUntilAPodThatIsWantedHasProvedTheNewOne(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		a.workload.isHeldBack = true
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Moved, "has not been made")
		w.pass(time.Minute)
		w.awaitPhase(move.Moved, "has not been made")
		a.workload.isHeldBack = false
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}

func TestMoveThatWouldPauseTooLongStopsNoPod(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", poolClass, "n1", 2)
		w.annotateVolume(a.claims[1], names.MoveMaxPause, "1s")
		w.setEvacuating("n1", true)
		w.awaitEvent(a.claims[0], "over the limit of 1s", 2*time.Minute)
		w.await(longEnough, func() error { return complain(len(w.moves()) > 0, "a move is listed") })
		if w.pass(time.Minute); len(w.moves()) > 0 || a.starts != 1 {
			t.Fatalf("the evacuation has gone on unasked, with %d moves and %d starts", len(w.moves()), a.starts)
		}
		for _, pv := range w.volumesOf(a) {
			w.editVolume(pv.Name, move.Withdraw)
		}
		w.awaitStarts(a, 2, time.Minute)
		w.awaitMovesEnded()
		w.expectOn(a, "n2", "n3")
	})
}

// stallLastPass returns a move to n2 whose pod is down, and whose last pass gets nowhere.
func (w *world) stallLastPass(how workload, request func(*app)) *app {
	w.t.Helper()
	a := w.startWorkload("db", plainClass, "n1", 1, how)
	a.lingers = 5 * time.Second
	request(a)
	w.awaitPhase(move.Stopping, "")
	w.copiesPaused = true
	w.awaitPhase(move.Finishing, "")
	w.pass(2 * time.Second)
	return a
}

func TestPauseThatOverrunsIsUndoneAndNotRepeated(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.stallLastPass(workload{toleratesAll: true}, func(a *app) {
			w.annotateVolume(a.claims[0], names.MoveMaxPause, "15s")
			w.setEvacuating("n1", true)
		})
		w.awaitStarts(a, 2, 25*time.Second)
		w.awaitEvent(a.claims[0], "not copied within 15s", time.Second)
		w.copiesPaused = false
		w.await(longEnough, func() error { return complain(len(w.moves()) > 0, "a move is listed") })
		w.pass(time.Minute)
		w.awaitStarts(a, 2, 0)

		w.setEvacuating("n1", false)
		w.awaitMovesEnded()
		w.expectOn(a, "n1")
	})
}

func TestMountThatIsLeftKeepsThePodDownNoLongerThanTheLimit(t *testing.T) {
	const agent = 7
	for name, test := range map[string]struct {
		halfway func(*world)
		reason  string
	}{
		"if it stays":      {func(*world) {}, "it has waited for 1m30s, and cannot take claim"},
		"across a restart": {func(w *world) { w.kill(); w.startController() }, "it has waited for 1m30s, and cannot take claim"},
		"with a slow last pass after it": {func(w *world) {
			w.copiesPaused = true
			w.setMounts("n1", agent)
			w.awaitPhase(move.Finishing, "")
		}, "not copied within 1m30s"},
	} {
		t.Run(name, func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.startApp("db", plainClass, "n1", 1)
				pv := a.first[0]
				held := filepath.Join(w.nodes["n1"].bays[basePaths[0]].visibleDir(), task.LedgerDir, "held", pv.Name)
				w.setMounts("n1", agent, w.dirAtPathOf(pv), held)
				w.annotateVolume(a.claims[0], names.MoveMaxPause, "90s")
				w.ask(a.claims[0], move.Request{To: "n2"})
				w.awaitPhase(move.Stopping, "mounted at")
				limit := time.Now().Add(90 * time.Second)
				w.pass(30 * time.Second)
				test.halfway(w)
				w.pass(time.Until(limit) - 15*time.Second)
				w.awaitStarts(a, 1, 0)

				w.awaitStarts(a, 2, 25*time.Second)
				w.awaitEvent(a.claims[0], test.reason, time.Second)
				w.copiesPaused = false
				w.setMounts("n1", agent)
				w.awaitMovesEnded()
				w.expectOn(a, "n1")
			})
		})
	}
}

func TestPauseThatOverrunsGoesOnIfThePodCannotReturn(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.stallLastPass(workload{}, func(a *app) {
			w.annotateVolume(a.claims[0], names.MoveMaxPause, "15s")
			w.setEvacuating("n1", true)
		})
		w.pass(25 * time.Second)
		w.awaitPhase(move.Finishing, "")
		w.copiesPaused = false
		w.awaitStarts(a, 2, 20*time.Second)
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}

func TestDeadTargetIsLeftAtOnce(t *testing.T) {
	for name, test := range map[string]struct {
		request func(*world, *app)
		endsOn  string
	}{
		"for the source":         {func(w *world, a *app) { w.ask(a.claims[0], move.Request{To: "n2"}) }, "n1"},
		"for another, if closed": {func(w *world, _ *app) { w.setEvacuating("n1", true) }, "n3"},
	} {
		t.Run(name, func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.stallLastPass(workload{}, func(a *app) { test.request(w, a) })
				w.setTaints("n2", v1.TaintNodeUnreachable)
				w.pass(2 * time.Second)
				w.copiesPaused = false
				w.awaitStarts(a, 2, 30*time.Second)
				w.setTaints("n2")
				w.awaitMovesEnded()
				w.expectOn(a, test.endsOn)
			})
		})
	}
}

func TestDeadTargetIsWaitedForIfNothingElseWouldRunThePod(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.stallLastPass(workload{only: []string{"n1", "n2"}}, func(*app) { w.setEvacuating("n1", true) })
		w.setTaints("n2", v1.TaintNodeUnreachable)
		w.pass(90 * time.Second)
		w.awaitPhase(move.Finishing, "is not undone")
		w.copiesPaused = false
		w.setTaints("n2")
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}

func TestRequestOnAClaimIsAnswered(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		w.editClaim(a.claims[0], func(claim *v1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, names.MoveTo, "n2")
		})
		w.awaitEvent(a.claims[0], "asked for on the PV", 5*time.Second)
		if moves := w.moves(); len(moves) > 0 {
			t.Errorf("a tenant has started the move of %s", moves[0].Job)
		}
	})
}

func TestBlockedMoveListsNoPodsOfTheWholeCluster(t *testing.T) {
	for cause, block := range map[string]func(*world, *app){
		"never forces": func(w *world, a *app) {
			w.editPod(a, func(pod *v1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, budgeted, "yes") })
		},
		"too little pods": func(w *world, _ *app) {
			for _, name := range nodeNames {
				w.editNode(name, func(node *v1.Node) { node.Status.Allocatable = v1.ResourceList{} })
			}
		},
	} {
		inMoveWorld(t, 1, func(w *world) {
			a := w.startApp("db", plainClass, "n1", 1)
			block(w, a)
			w.ask(a.claims[0], move.Request{To: names.AnyNode})
			w.awaitPhase(move.Checking, cause)
			w.controller.ClearActions()
			w.pass(2 * time.Minute)
			for _, action := range w.controller.Actions() {
				if action.Matches("list", "pods") && action.GetNamespace() == metav1.NamespaceAll {
					t.Fatalf("a move that waits (%s) has listed pods in all namespaces", cause)
				}
			}
		})
	}
}

func TestNoNewVolumeLandsOnADriveThatIsBeingEvacuated(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.evacuateDrive("n1", basePaths[0])
		for _, pv := range w.startApp("db", poolClass, "n1", 3).first {
			if strings.HasPrefix(pv.Spec.Local.Path, basePaths[0]) {
				t.Errorf("%s is in %s", pv.Name, pv.Spec.Local.Path)
			}
		}
	})
}

func TestMoveUnderWayLandsOnNoDriveThatIsBeingEvacuated(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", poolClass, "n1", 1)
		w.copiesPaused = true
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.pass(10 * time.Second)
		reserved := w.moves()[0].Job.Volumes[0].Target.Base
		w.evacuateDrive("n2", reserved)
		w.copiesPaused = false
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
		if pv := w.volumesOf(a)[0]; pv.Annotations[names.BasePath] == reserved {
			t.Errorf("%s is in %s", pv.Name, reserved)
		}
	})
}

func TestFenceThatFailsIsTriedAgainIfThePodCannotReturn(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		a.lingers = 5 * time.Second
		w.setEvacuating("n1", true)
		w.awaitPhase(move.Stopping, "")
		w.setDisk("n1", basePaths[0], failing)
		w.pass(2 * time.Minute)
		w.setDisk("n1", basePaths[0], healthy)
		w.awaitStarts(a, 2, time.Minute)
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}

func TestRequestForAnotherDriveDoesNotBringAMovedPodBack(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 2)
		w.ask(a.claims[1], move.Request{To: "n1"})
		w.awaitPhase(move.Checking, "there already")
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}
