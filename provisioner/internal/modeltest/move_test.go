//go:build linux

package modeltest

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var stride = flag.Int("stride", 5, "stage a fault at each such step of a move; `make model` stages it at every one")

// longEnough covers a move's grace period, and the time for which an undone one stays listed.
const longEnough = 20 * time.Minute

// inMoveWorld is inWorld with a short grace period for old copies.
func inMoveWorld(t *testing.T, seed uint64, test func(*world)) {
	t.Helper()
	inWorld(t, seed, func(w *world) {
		w.kill()
		w.extraFlags = []string{"--move-grace-period=10s"}
		w.startController()
		test(w)
	})
}

func (w *world) ask(claim string, request move.Request) {
	w.note("claim %s is to move to %+v", claim, request)
	w.editVolume(w.claim(claim).Spec.VolumeName, request.Ask)
}

func (w *world) cancel(claim string) {
	w.note("the move of claim %s is cancelled", claim)
	w.editVolume(w.claim(claim).Spec.VolumeName, move.Withdraw)
}

func (w *world) setEvacuating(name string, evacuating bool) {
	w.note("node %s is evacuated: %v", name, evacuating)
	w.editNode(name, func(node *v1.Node) {
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, move.IsEvacuateTaint); evacuating {
			node.Spec.Taints = append(node.Spec.Taints, move.EvacuateTaint())
		}
	})
}

func (w *world) evacuateDrive(name, path string) {
	w.note("%s on node %s is evacuated", path, name)
	w.step(func() {
		w.editNode(name, func(node *v1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.EvacuatePaths, path) })
	})
}

func (w *world) moves() []move.Entry {
	entries, err := move.Journal(w.admin, helperNamespace).List(w.t.Context())
	w.must(err)
	return entries
}

func (w *world) awaitPhase(phase journal.Phase, cause string) {
	w.t.Helper()
	w.await(longEnough, func() error {
		isIt := func(e move.Entry) bool { return e.Phase == phase && strings.Contains(e.Cause, cause) }
		return complain(!slices.ContainsFunc(w.moves(), isIt), "no move is in %s with the cause %q", phase, cause)
	})
}

// awaitMovesEnded keeps a controller running until the apps are well, and nothing is left of any move.
func (w *world) awaitMovesEnded() {
	w.t.Helper()
	h := &history{world: w}
	w.await(longEnough, func() error {
		h.reviveController(true)
		if moves := w.moves(); len(moves) > 0 {
			e := moves[0]
			if len(moves) == 1 && e.Phase == move.Undone && e.Job.Volumes[0].Order == nil && len(w.later)+len(w.pods()) == 0 {
				// It is only listed by now, and five minutes of ticks would be most of the test's time.
				time.Sleep(30 * time.Second)
			}
			return fmt.Errorf("the move of %s is in %s: %s", e.Job, e.Phase, e.Cause)
		}
		problems := []error{w.unsettled(), w.leaks(), w.leftOfJobs()}
		for _, a := range w.apps {
			problems = append(problems, w.unwell(a))
		}
		return errors.Join(problems...)
	})
	// A process that has just started is yet to look at its data.
	w.tick()
}

func (w *world) expectOn(a *app, nodes ...string) {
	w.t.Helper()
	for _, pv := range w.volumesOf(a) {
		if got := pv.Annotations[names.Node]; !slices.Contains(nodes, got) {
			w.t.Errorf("%s is on %s, want %s", pv.Name, got, nodes)
		}
	}
}

// atEach stages a harm at each point of a move of two volumes, to another node and to another drive, until harm says that the move was over by then.
func atEach(t *testing.T, harm func(w *world, a *app, to string, n int) (wasOver bool)) {
	for _, to := range []string{"n2", "n1"} {
		for n, wasOver := 0, false; !wasOver && !t.Failed(); n += *stride {
			t.Run(fmt.Sprint(to, "/", n), func(t *testing.T) {
				inMoveWorld(t, uint64(n), func(w *world) {
					a := w.startApp("db", poolClass, "n1", 2)
					for _, claim := range a.claims {
						w.ask(claim, move.Request{To: to})
					}
					if wasOver = harm(w, a, to, n); wasOver && n < 5 {
						t.Errorf("the move had only %d steps", n)
					}
				})
			})
		}
	}
}

// expectMoved also fails if the app was stopped more than once.
func (w *world) expectMoved(a *app, to string) {
	w.t.Helper()
	w.expectOn(a, to)
	for i, pv := range w.volumesOf(a) {
		if w.dirOf(pv) == w.dirOf(a.first[i]) || a.starts != 2 {
			w.t.Errorf("%s is in %s, and its pod has started %d times", pv.Name, w.dirOf(pv), a.starts)
		}
	}
}

func TestMoveOutlastsTheControllersDeathAtEveryWrite(t *testing.T) {
	atEach(t, func(w *world, a *app, to string, n int) bool {
		first := w.controller
		first.writesLeft.Store(int64(n + 1))
		w.awaitMovesEnded()
		w.expectMoved(a, to)
		return w.controller == first
	})
}

func TestMoveOutlastsAnyMishapOfEveryHelper(t *testing.T) {
	for _, fate := range []mishap{killed, mute, vanishes, late} {
		t.Run(string(fate), func(t *testing.T) {
			atEach(t, func(w *world, a *app, to string, n int) bool {
				w.mishaps = append(make([]mishap, n), fate)
				w.awaitMovesEnded()
				w.expectMoved(a, to)
				return len(w.mishaps) > 0
			})
		})
	}
}

// atEachSecond is atEach for a harm that comes from outside.
func atEachSecond(t *testing.T, harm func(w *world, a *app, to string)) {
	atEach(t, func(w *world, a *app, to string, n int) bool {
		w.pass(time.Duration(n+1) * time.Second)
		wasOver := !slices.ContainsFunc(w.moves(), func(e move.Entry) bool { return !move.IsOver(e.Phase) })
		w.step(func() { harm(w, a, to) })
		w.awaitMovesEnded()
		return wasOver
	})
}

func TestMoveThatIsCancelledAtAnyMomentEndsWhole(t *testing.T) {
	atEachSecond(t, func(w *world, a *app, _ string) { w.cancel(a.claims[1]) })
}

func TestClaimThatIsDeletedAtAnyMomentOfItsMoveLeavesNothing(t *testing.T) {
	atEachSecond(t, func(w *world, a *app, _ string) { w.removeApp(a) })
}

func TestMoveOutlastsAPodThatIsDeletedByForceAtAnyMoment(t *testing.T) {
	atEachSecond(t, func(w *world, a *app, _ string) {
		a.lingers = 30 * time.Second
		w.forceDelete(a)
	})
}

// stopNode cuts a node off. Its processes go on writing.
func (w *world) stopNode(name string, period time.Duration) {
	w.nodes[name].kubeletDown = true
	w.after(40*time.Second, func() { w.setTaints(name, v1.TaintNodeUnreachable) })
	w.after(period, func() {
		w.nodes[name].kubeletDown = false
		w.setTaints(name)
	})
}

func TestMoveOutlastsEitherNodeStoppingAtAnyMoment(t *testing.T) {
	t.Run("source", func(t *testing.T) {
		atEachSecond(t, func(w *world, _ *app, _ string) { w.stopNode("n1", 2*time.Minute) })
	})
	t.Run("target", func(t *testing.T) {
		atEachSecond(t, func(w *world, _ *app, to string) { w.stopNode(to, 2*time.Minute) })
	})
}

// stopPodsAndHold returns a move that waits for its pod to end.
func (w *world) stopPodsAndHold() (a *app, release func()) {
	w.t.Helper()
	a = w.startApp("db", poolClass, "n1", 1)
	a.lingers = time.Hour
	w.ask(a.claims[0], move.Request{To: "n2"})
	w.awaitPhase(move.Stopping, "pod db")
	return a, func() { a.lingers, a.processes[0].endsAt = 0, time.Now() }
}

func TestMoveWaitsForAProcessThatHasOutlivedItsPod(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, release := w.stopPodsAndHold()
		w.forceDelete(a)
		w.pass(3 * time.Minute)
		w.awaitPhase(move.Stopping, "mounted at")
		release()
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
		w.awaitEvent(a.claims[0], "Removed the old copy of PV "+a.first[0].Name+", "+a.first[0].Spec.Local.Path+" on node n1", time.Second)
	})
}

func TestPodsAreLetBackWhenTheNetworkStaysCut(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, release := w.stopPodsAndHold()
		w.networkCut = true
		release()
		w.awaitEvent(a.claims[0], "Warning: The move was undone", 3*time.Minute)
		w.awaitMovesEnded()
		w.expectOn(a, "n1")
		w.awaitEvent(a.claims[0], "Removed the unfinished copy of PV "+a.first[0].Name+", "+basePaths[0]+"/shop/db-0 on node n2", time.Second)
	})
}

func TestRetainThatIsAskedForDuringAMoveHolds(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, release := w.stopPodsAndHold()
		w.retain(w.volumesOf(a)[0].Name)
		release()
		w.awaitMovesEnded()
		if policy := w.volumesOf(a)[0].Spec.PersistentVolumeReclaimPolicy; policy != v1.PersistentVolumeReclaimRetain {
			t.Errorf("the policy is %s", policy)
		}
	})
}

func TestOldCopyIsKeptWhenTheNewDriveIsLost(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		a.stopped = true
		w.deletePod(a)
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Moved, "")
		w.swapDrive("n2", basePaths[0])
		w.pass(2 * gracePeriod)
		w.awaitPhase(move.Moved, "the new one is in doubt")
		old, _ := filepath.Glob(filepath.Join(w.nodes["n1"].bays[basePaths[0]].driveDir(), ".anynode/held/*/log"))
		if len(old) != 1 {
			t.Errorf("the old copies are %q", old)
		}
	})
}

func TestVolumeMovesBackWithinTheGracePeriod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		for i, to := range []string{"n2", "n1"} {
			w.ask(a.claims[0], move.Request{To: to})
			w.await(2*time.Minute, func() error { return complain(a.starts != i+2, "the pod has started %d times", a.starts) })
			w.expectOn(a, to)
		}
		w.awaitMovesEnded()
	})
}

func TestEvacuationHonoursBudgets(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		apps := []*app{w.startApp("a", poolClass, "n1", 2), w.startApp("b", plainClass, "n1", 1), w.startApp("c", retainClass, "n1", 1)}
		guarded := w.startApp("guarded", plainClass, "n1", 1)
		w.editPod(guarded, func(pod *v1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, budgeted, "yes") })
		w.editNode("n1", func(node *v1.Node) { node.Spec.Unschedulable = true })
		if w.pass(time.Minute); len(w.moves()) > 0 {
			t.Fatal("a cordon has started a move")
		}

		w.setEvacuating("n1", true)
		w.await(5*time.Minute, func() error {
			return complain(slices.ContainsFunc(apps, func(a *app) bool { return a.starts != 2 }), "not all have moved")
		})
		w.awaitPhase(move.Checking, "never forces an eviction")
		w.expectOn(guarded, "n1")

		w.editPod(guarded, func(pod *v1.Pod) { pod.Annotations = nil })
		w.awaitMovesEnded()
		for _, a := range w.apps {
			w.expectOn(a, "n2", "n3")
		}
	})
}

func TestMoveToAnyNodePassesOverOneWhoseDisksAreFull(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", poolClass, "n1", 2)
		w.nodes["n2"].bays[basePaths[0]].size, w.nodes["n2"].bays[basePaths[1]].size = 3<<30, 1<<30
		w.ask(a.claims[0], move.Request{To: names.AnyNode})
		w.awaitMovesEnded()
		w.expectMoved(a, "n3")
	})
}

func TestInheritedVolumeEndsWholeWheneverItsMoveIsCancelled(t *testing.T) {
	for n, isMoved := 1, false; !isMoved && !t.Failed(); n += *stride {
		inMoveWorld(t, 1, func(w *world) {
			w.takeOver()
			a := &app{name: "db", claims: []string{"data"}}
			w.addApp(a)
			w.inherit("data", "n1")
			w.await(time.Minute, func() error { return w.unwell(a) })
			w.ask("data", move.Request{To: "n2"})
			w.pass(time.Duration(n) * time.Second)
			w.cancel("data")
			w.awaitMovesEnded()
			if isMoved = volume.IsNative(w.volumesOf(a)[0]); !isMoved && n > 60 {
				t.Error("it is never moved")
			}
			w.removeApp(a)
			w.awaitMovesEnded()
		})
	}
}
