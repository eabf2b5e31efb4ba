//go:build linux

package modeltest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// forgetVolume removes a PV as an admin would, finalizer and all.
func (w *world) forgetVolume(pv *v1.PersistentVolume) {
	w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Finalizers = nil })
	w.must(w.volumesAPI().Delete(w.t.Context(), pv.Name, metav1.DeleteOptions{}))
}

// empty removes what the workload wrote.
func (w *world) empty(pv *v1.PersistentVolume) {
	delete(w.precious, pv.Name)
	w.must(os.Remove(w.dirOf(pv) + "/data"))
	w.must(os.Remove(w.dirOf(pv) + "/link-" + pv.Name))
}

// addStaticVolume writes by hand a second PV for the directory of another.
func (w *world) addStaticVolume(like *v1.PersistentVolume) {
	static := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "static"}}
	static.Spec.Local, static.Spec.NodeAffinity = like.Spec.Local, like.Spec.NodeAffinity
	_, err := w.volumesAPI().Create(w.t.Context(), static, metav1.CreateOptions{})
	w.must(err)
}

func TestAfterACrashOnlyEmptyUnwantedOrphansAreRemoved(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		filled := w.provision("filled", retainClass, on("n1"))
		lostPV, unused := w.provision("lost-pv", plainClass, on("n1")), w.provision("unused", plainClass, on("n1"))
		for _, pv := range []*v1.PersistentVolume{lostPV, unused} {
			w.empty(pv)
		}

		// The helper of this claim outlives the controller, and the claim does not.
		w.step(func() { w.addClaim("abandoned", plainClass, on("n1")) })
		w.kill()
		w.tick()
		w.deleteClaim("abandoned")
		w.deleteClaim("filled")
		w.forgetVolume(filled)
		w.forgetVolume(lostPV)
		w.startController()
		w.pass(time.Minute)

		w.awaitEvent("n1", "_shop_abandoned, which held nothing", 0)
		w.awaitEvent("n1", "Directories without a PV are left alone (2,", 0)
		w.expectData(filled, true)
		for _, pv := range []*v1.PersistentVolume{lostPV, unused} {
			if _, err := os.Stat(w.dirOf(pv)); err != nil {
				w.t.Errorf("an empty volume that a claim names is gone: %v", err)
			}
		}
		if len(w.pods()) > 0 {
			w.t.Error("a helper is left")
		}
		for _, helper := range w.helpersFor("delete") {
			if slices.Contains(volumesIn(helper), filled.Name) {
				w.t.Error("a helper was sent to remove an orphan that holds data")
			}
		}
	})
}

func TestRescheduledClaimLeavesNoDirectoryOnItsFirstNode(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.mishaps = []mishap{mute}
		w.addClaim("data", plainClass, on("n1"))
		w.await(5*time.Second, func() error { return complain(len(w.made) == 0, "no helper has run") })
		w.editClaim("data", on("n2"))
		w.nodes["n2"].kubeletDown = true
		w.pass(10 * time.Second)
		if found := volumeDirs(w.nodes["n1"].bays[basePaths[0]].driveDir()); len(found) != 1 {
			w.t.Fatalf("while the claim may still come back, n1 has %v", found)
		}
		w.nodes["n2"].kubeletDown = false
		w.awaitBound("data", time.Minute)
		w.await(time.Minute, w.leaks)
	})
}

func TestDirectoryOfAHandWrittenVolumeIsNoOrphan(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", retainClass, on("n1"))
		w.empty(pv)
		w.deleteClaim("data")
		w.forgetVolume(pv)
		w.addStaticVolume(pv)
		w.provokeScans()
		w.pass(time.Minute)
		if _, err := os.Stat(w.dirOf(pv)); err != nil || w.eventsOn("n1") != "" || len(w.helpersFor("scan")) == 0 {
			w.t.Errorf("the directory: %v; events of the node: %s", err, w.eventsOn("n1"))
		}
	})
}

func TestDataOfADroppedVolumeIsReportedOnceWhenItIsBack(t *testing.T) {
	for name, absence := range map[string]struct{ begin, end func(*world) }{
		"node": {func(w *world) { w.deleteNode("n1") }, func(w *world) { w.registerNode("n1") }},
		"disk": {
			func(w *world) { w.setDisk("n1", basePaths[0], unmounted) },
			func(w *world) {
				// The pool's other disk serves meanwhile.
				w.provision("meanwhile", poolClass, on("n1"))
				w.pass(time.Minute)
				w.setDisk("n1", basePaths[0], healthy)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				pv := w.provision("data", plainClass, on("n1"))
				absence.begin(w)
				w.deleteClaim("data")
				w.awaitGone(pv, 2*gracePeriod)
				absence.end(w)
				w.provision("next", plainClass, on("n1"))
				w.awaitEvent("n1", "Directories without a PV are left alone (1,", time.Minute)

				scans := len(w.helpersFor("scan"))
				w.provision("one-more", plainClass, on("n1"))
				if w.pass(5 * time.Minute); len(w.helpersFor("scan")) > scans {
					w.t.Error("the node was scanned again for the same orphan")
				}
			})
		})
	}
}

func TestOrdinaryWorkCostsNoScan(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("kept", poolClass, on("n1"))
		w.pass(time.Minute)
		w.editClaim("kept", gibibytes(2))
		w.provision("passing", plainClass, on("n1"))
		w.deleteClaim("passing")
		if w.pass(5 * time.Minute); len(w.helpersFor("scan")) > 0 {
			w.t.Error("a node was scanned")
		}
	})
}

func TestManyOrphansAreJudgedAFewAtATime(t *testing.T) {
	const orphans = task.MaxTasks + 20
	inWorld(t, 1, func(w *world) {
		for i := range orphans {
			w.addClaim(fmt.Sprint("c", i), retainClass, on("n1"))
		}
		w.await(time.Minute, w.unsettled)
		w.kill()
		for _, pv := range w.volumes() {
			w.empty(&pv)
			w.deleteClaim(pv.Spec.ClaimRef.Name)
			w.forgetVolume(&pv)
		}
		w.provokeScans()
		// The scan has ended, and the first removal does not.
		w.nodes["n1"].kubeletDown = true
		w.pass(3 * time.Second)

		judged := sets.New[string]()
		for _, action := range w.controller.Actions() {
			if action.Matches("get", "persistentvolumes") {
				judged.Insert(action.(clienttesting.GetAction).GetName())
			}
		}
		if judged.Len() == 0 || judged.Len() > task.MaxTasks {
			w.t.Errorf("%d orphans were judged at once", judged.Len())
		}
		w.nodes["n1"].kubeletDown = false
		w.await(time.Minute, w.leaks)
	})
}

func TestNodeIsScannedAgainWhenItsOrphanIsAdopted(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", retainClass, on("n1"))
		w.deleteClaim("data")
		w.forgetVolume(pv)
		w.awaitEvent("n1", "Directories without a PV are left alone (1,", time.Minute)
		w.pass(time.Minute)
		scans := len(w.helpersFor("scan"))
		_, err := w.volumesAPI().Create(t.Context(), pv, metav1.CreateOptions{})
		w.must(err)
		w.await(5*time.Second, func() error { return complain(len(w.helpersFor("scan")) == scans, "no scan has run") })
	})
}

func TestHelperThatRanThoughItWasGivenUpLeaksNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.mishaps = []mishap{pulledTooLate}
		w.addClaim("data", plainClass, on("n1"))
		w.awaitEvent("data", "cannot get its image", 10*time.Second)
		w.deleteClaim("data")
		w.awaitEvent("n1", "_shop_data, which held nothing", 10*time.Second)
	})
}

func TestOrphanThatIsClaimedWhileItsRemovalIsQueuedIsKept(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", retainClass, on("n1"))
		w.provision("ahead", plainClass, on("n1"))
		w.empty(pv)
		w.deleteClaim("data")
		w.forgetVolume(pv)
		// The scan ends while the helper of this delete is still to run.
		w.nodes["n1"].kubeletDown = true
		w.provokeScans()
		scan := w.pods()[0]
		w.deleteClaim("ahead")
		w.tick()
		w.step(func() { w.runHelper(w.node("n1"), &scan) })
		w.addClaim("again", retainClass, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
		w.nodes["n1"].kubeletDown = false
		w.awaitEvent("n1", "Directories without a PV are left alone (1,", 10*time.Second)
	})
}

func TestControllerStopsThoughItCannotRemoveALeftoverHelper(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.kill()
		w.leaveHelpers()
		w.api.failsDeletes.Store(true)
		w.startController()
		w.pass(5 * time.Second)
		if len(w.pods()) == 0 {
			w.t.Fatal("the leftovers were removed")
		}
		w.stop()
	})
}

func TestReservationThatAMoveNeverHeardOfIsFreedOnceTheMoveHasEnded(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		// The move must outlast the scans that its own copying causes.
		w.kill()
		w.extraFlags = []string{"--move-grace-period=3m"}
		w.startController()
		a := w.startApp("db", poolClass, "n2", 1)
		// The estimate is answered, and the reservation is not. The cut keeps the next one empty.
		w.mishaps, w.networkCut = append(make([]mishap, 1), mute), true
		w.ask(a.claims[0], move.Request{To: "n1"})
		w.await(longEnough, func() error { return complain(len(w.basesWithRecordOf(a, "n1")) == 0, "nothing is reserved") })
		first := w.basesWithRecordOf(a, "n1")[0]
		w.setDisk("n1", first, failing)
		w.awaitPhase(move.Copying, "could not connect")

		w.setDisk("n1", first, healthy)
		w.provision("finds-the-disk-back", poolClass)
		w.pass(2 * time.Minute)
		if reserved := w.basesWithRecordOf(a, "n1"); len(reserved) != 2 {
			t.Errorf("while the move lasts, only %v are reserved", reserved)
		}

		w.networkCut = false
		w.awaitMovesEnded()
		w.expectMoved(a, "n1")
		w.awaitEvent("n1", "Removed the empty reservation in "+first, time.Second)
	})
}

func (w *world) basesWithRecordOf(a *app, node string) []string {
	return slices.DeleteFunc(slices.Clone(basePaths), func(base string) bool {
		_, err := os.Stat(filepath.Join(w.nodes[node].bays[base].driveDir(), task.LedgerDir, "volumes", a.first[0].Name))
		return err != nil
	})
}
