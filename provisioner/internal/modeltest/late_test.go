//go:build linux

package modeltest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// stallDelete leaves the delete of a new volume in a pod that is pending.
func (w *world) stallDelete() *v1.PersistentVolume {
	pv := w.provision("data", plainClass, on("n1"))
	w.nodes["n1"].kubeletDown = true
	w.deleteClaim("data")
	w.await(5*time.Second, func() error { return complain(len(w.pods()) == 0, "no helper is pending") })
	return pv
}

func TestRetainWhileTheHelperIsPendingKeepsTheData(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.stallDelete()
		w.retain(pv.Name)
		w.nodes["n1"].kubeletDown = false
		w.awaitEvent(pv.Name, "Normal: Cancelled the delete in time", time.Minute)
		w.expectData(pv, true)
	})
}

func TestHelperThatNobodyCouldStopLeavesTheDataOnceItsCheckIsOld(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.stallDelete()
		w.kill()
		w.retain(pv.Name)
		w.pass(window + time.Second)
		w.nodes["n1"].kubeletDown = false
		w.tick()
		if pods := w.pods(); len(pods) != 1 || pods[0].Status.Phase == "" {
			w.t.Fatalf("the helper has not run: %v", pods)
		}
		w.expectData(pv, true)
	})
}

func TestRetainThatLosesTheRaceGetsAWarning(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.stallDelete()
		pod := w.pods()[0]
		w.step(func() { w.retain(pv.Name) })
		// The kubelet has not heard that the pod is gone.
		w.nodes["n1"].kubeletDown = false
		w.work(&pod, -1)
		w.awaitEvent(pv.Name, "Warning: The PV was wanted again after the delete", time.Minute)
		w.awaitEvent(pv.Name, "its data is gone", 0)
	})
}

func TestVolumeThatIsKeptTooLateIsNotOfferedToUndelete(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.stallDelete()
		pod := w.pods()[0]
		w.setRecoveryParameter(plainClass, "keepDeleted", "7d")
		w.awaitKept(pv)
		w.nodes["n1"].kubeletDown = false
		w.work(&pod, -1)
		w.awaitEvent(pv.Name, "its data is gone", time.Minute)
		w.awaitGone(pv, time.Minute)
	})
}

func TestVolumeThatIsKeptInTimeStaysKeptThoughAScanCannotListIt(t *testing.T) {
	for want, spoil := range map[string]func(record string) string{
		"its record is damaged": func(string) string { return "{" },
		"a job is at work on it": func(record string) string {
			return strings.Replace(record, `"version":1`, `"version":2,"kind":"`+string(task.Fenced)+`","attempt":{"job":"undelete","number":1}`, 1)
		},
	} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				pv := w.stallDelete()
				w.setRecoveryParameter(plainClass, "keepDeleted", "7d")
				w.awaitKept(pv)
				file := filepath.Join(w.nodes["n1"].bays[basePaths[0]].visibleDir(), task.LedgerDir, "volumes", pv.Name)
				record, err := os.ReadFile(file)
				w.must(errors.Join(err, os.WriteFile(file, []byte(spoil(string(record))), 0o600)))
				w.nodes["n1"].kubeletDown = false
				w.awaitEvent(pv.Name, want, time.Minute)
				w.must(os.WriteFile(file, record, 0o600))
				w.pass(time.Minute)
				w.awaitKept(pv)
				w.expectData(pv, true)
			})
		})
	}
}

func TestEachRemovalLeavesAnEvent(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		w.deleteClaim("data")
		w.awaitEvent(pv.Name, "Removed "+pv.Spec.Local.Path+" on node n1, the data of claim shop/data in PV "+pv.Name, 10*time.Second)
	})
}

func TestGracePeriodStartsAnewAfterARebind(t *testing.T) {
	for name, away := range map[string]bool{"seen by the controller": false, "while no controller runs": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				pv := w.provision("data", plainClass, on("n1"))
				w.deleteNode("n1")
				w.deleteClaim("data")
				w.awaitEvent(pv.Name, "the PV is dropped without its data", 5*time.Second)
				if away {
					w.kill()
				}
				w.addClaim("again", plainClass, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
				claim := w.claim("again")
				w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID = claim.Name, claim.UID })
				w.pass(2 * gracePeriod)
				w.deleteClaim("again")
				w.tick()
				if away {
					w.startController()
				}
				w.pass(gracePeriod - 10*time.Second)
				if w.volume(pv.Name) == nil {
					w.t.Fatal("the PV was dropped early")
				}
				w.awaitGone(pv, time.Minute)
			})
		})
	}
}

func TestHungDiskStopsNoOtherAndIsNoticedWhenItIsBack(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		doomed := w.provision("doomed", plainClass, on("n1"))
		w.setDisk("n1", basePaths[0], hung)
		w.deleteClaim("doomed")
		if pv := w.provision("data", poolClass, on("n1")); !strings.HasPrefix(pv.Spec.Local.Path, basePaths[1]) {
			w.t.Errorf("the volume is at %s", pv.Spec.Local.Path)
		}
		w.awaitEvent("n1", basePaths[0]+" does not answer", 0)
		w.pass(2 * gracePeriod)
		w.awaitEvent(doomed.Name, basePaths[0]+" does not answer", 0)
		w.expectData(doomed, true)

		w.setDisk("n1", basePaths[0], healthy)
		w.awaitEvent("n1", basePaths[0]+" answers again", time.Minute)
		w.awaitGone(doomed, time.Minute)
		w.expectData(doomed, false)
	})
}

func TestPathThatLostItsDiskTakesVolumesOnceAnAdminSaysThatItWasReplaced(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		replaced := "replaced.anynode.io/" + w.provision("old", plainClass, on("n1")).Annotations[names.DiskID]
		w.setDisk("n1", basePaths[0], unmounted)
		w.addClaim("new", plainClass, on("n1"))
		w.awaitEvent("new", "kubectl annotate node n1 "+replaced+"=true", 10*time.Second)

		w.editNode("n1", func(node *v1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, replaced, "true") })
		// The node's refusal is remembered for a while, and then the scheduler comes back.
		w.pass(30 * time.Second)
		w.editClaim("new", on("n1"))
		w.expectBoundOn("new", "n1", time.Minute)
	})
}

func TestReplacedDiskIsNoLeaveToUseTheSystemDiskAgainstTheClass(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addClass("strict", map[string]string{"paths": basePaths[0], "requireMount": "true"}, nil)
		replaced := names.ReplacedDiskPrefix + w.provision("old", "strict", on("n1")).Annotations[names.DiskID]
		w.schedulerPaused = true
		w.setDisk("n1", basePaths[0], unmounted)
		w.editNode("n1", func(node *v1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, replaced, "true") })
		w.tick()
		w.addClaim("new", "strict", on("n1"))
		w.awaitEvent("new", "[SystemDisk]", 10*time.Second)
	})
}
