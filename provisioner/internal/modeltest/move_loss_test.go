//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// movedAndIdle returns the PV of a move that has just entered its grace period, and where the old copy is.
func (w *world) movedAndIdle(class string) (pv *v1.PersistentVolume, oldCopy string) {
	a := w.startApp("db", class, "n1", 1)
	a.stopped = true
	w.deletePod(a)
	w.ask(a.claims[0], move.Request{To: "n2"})
	w.awaitPhase(move.Moved, "")
	return w.volumesOf(a)[0], filepath.Join(filepath.Dir(w.dirOf(a.first[0])), ".anynode/held", a.first[0].Name)
}

func (w *world) expectLogIn(dir string) {
	w.t.Helper()
	if log, err := os.ReadFile(filepath.Join(dir, "log")); len(log) == 0 {
		w.t.Errorf("%s has no data: %v", dir, err)
	}
}

func (w *world) removeVolumeByForce(name string) {
	w.deleteVolume(name)
	w.editVolume(name, func(pv *v1.PersistentVolume) { pv.Finalizers = nil })
}

func TestOldCopyStaysWhenTheNewDirectoryIsRemoved(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		pv, oldCopy := w.movedAndIdle(plainClass)
		w.must(os.RemoveAll(w.dirOf(pv)))
		w.awaitPhase(move.Moved, "the new one is in doubt")
		w.expectLogIn(oldCopy)
	})
}

func TestOldCopyStaysWhileAClaimHasLostItsPV(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		pv, oldCopy := w.movedAndIdle(plainClass)
		w.removeVolumeByForce(pv.Name)
		w.awaitPhase(move.Moved, "has lost its PV")
		w.expectLogIn(oldCopy)
	})
}

func TestOldCopyEndsAsAnOrphanWhenThePVGoesWithoutADelete(t *testing.T) {
	for name, lose := range map[string]func(*world, *v1.PersistentVolume){
		"directory": func(w *world, pv *v1.PersistentVolume) { w.must(os.RemoveAll(w.dirOf(pv))) },
		"node":      func(w *world, _ *v1.PersistentVolume) { w.deleteNode("n2") },
	} {
		t.Run(name, func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				pv, _ := w.movedAndIdle(retainClass)
				lose(w, pv)
				w.deleteClaim("db-0")
				w.removeVolumeByForce(pv.Name)
				w.awaitEvent("db-0", "The old copy stays", 2*gracePeriod)
				w.expectLogIn(w.dirOf(w.apps[0].first[0]))
			})
		})
	}
}

func TestOldCopyGoesWithAClaimThatIsDeletedAfterItsMove(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.movedAndIdle(plainClass)
		w.deleteClaim("db-0")
		w.awaitMovesEnded()
		if left := w.volumes(); len(left) > 0 {
			t.Errorf("PV %s is left", left[0].Name)
		}
	})
}

func TestClaimThatIsDeletedWhileItsPVIsParkedKeepsIt(t *testing.T) {
	for _, phase := range []string{"before the commit", "after the commit"} {
		t.Run(phase, func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.startApp("db", plainClass, "n1", 1)
				w.editClaim("db-0", func(claim *v1.PersistentVolumeClaim) { claim.Annotations["cnpg.io/pvcStatus"] = "ready" })
				w.ask("db-0", move.Request{To: "n2"})
				w.awaitPhase(move.Finishing, "")
				if a.stopped = true; phase == "after the commit" {
					w.controller.refusesVolumes.Store(true)
					w.awaitPhase(move.Switching, "denied")
				}
				w.deletePod(a)
				w.deleteClaim("db-0")
				w.controller.refusesVolumes.Store(false)
				w.awaitMovesEnded()

				pv := w.volume(a.first[0].Name)
				if pv == nil || !kept.Waits(pv) || kept.Claim(pv).Annotations["cnpg.io/pvcStatus"] != "ready" {
					t.Fatalf("the PV is %v", pv)
				}
				w.expectLogIn(w.dirOf(pv))
			})
		})
	}
}

func TestMovedClaimSelectsItsNewNode(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.movedAndIdle(plainClass)
		if node := w.claim("db-0").Annotations[storagehelpers.AnnSelectedNode]; node != "n2" {
			t.Errorf("the claim names node %s", node)
		}

		// An earlier release left it so.
		w.kill()
		w.editClaim("db-0", on("n1"))
		w.startController()
		w.await(time.Minute, func() error {
			return complain(w.claim("db-0").Annotations[storagehelpers.AnnSelectedNode] != "n2", "the claim names its former node")
		})
	})
}

func TestPodsAreLetBackAsSoonAsTheTargetIsKnownToBeDown(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, release := w.stopPodsAndHold()
		w.stopNode("n2", 5*time.Minute)
		w.pass(45 * time.Second)
		release()
		w.await(20*time.Second, func() error { return w.unwell(a) })
		w.expectOn(a, "n1")
	})
}
