//go:build linux

package modeltest

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// tightClass reserves on one disk of 10Gi, so that what fits is easy to tell.
const tightClass = "tight"

func (w *world) addTightClass() {
	w.step(func() { w.addClass(tightClass, map[string]string{"paths": basePaths[0], "overcommit": "1"}, nil) })
}

func (w *world) deleteClass(name string) {
	w.step(func() {
		w.must(w.admin.StorageV1().StorageClasses().Delete(w.t.Context(), name, metav1.DeleteOptions{}))
	})
}

// awaitSize waits until the claim and its PV show the size, with or without a refusal.
func (w *world) awaitSize(name, size string, refused bool, limit time.Duration) {
	w.t.Helper()
	w.await(limit, func() error {
		status, pv := w.claim(name).Status, w.volume(w.claim(name).Spec.VolumeName)
		return complain(status.Capacity.Storage().String() != size || pv.Spec.Capacity.Storage().String() != size || len(status.Conditions) > 0 != refused,
			"the claim has %s with %v, and its PV %s", status.Capacity.Storage(), status.Conditions, pv.Spec.Capacity.Storage())
	})
}

func TestRefusedResizeChangesNothingAndCostsFewHelpers(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addTightClass()
		w.provision("data", tightClass, on("n1"))
		w.editClaim("data", gibibytes(11))
		w.awaitEvent("data", "cannot grow the volume to 11Gi: on node n1: /mnt/a/vols has 10Gi of 10Gi left to reserve", 5*time.Second)
		w.editClaim("data", func(claim *v1.PersistentVolumeClaim) { claim.Labels = map[string]string{"team": "shop"} })
		w.pass(4 * time.Minute)
		w.awaitSize("data", "1Gi", true, 0)
		if resizes := len(w.helpersFor("create")) - 1; resizes != 1 {
			w.t.Errorf("the resize took %d helpers in four minutes", resizes)
		}
		w.provision("rest", tightClass, on("n1"), gibibytes(9))
	})
}

func TestRefusedResizeGoesAheadOnceItFits(t *testing.T) {
	for name, test := range map[string]struct {
		mend  func(*world)
		size  string
		limit time.Duration
	}{
		"a neighbour of another class is deleted": {func(w *world) { w.deleteClaim("neighbour") }, "8Gi", 5 * time.Second},
		"the request is lowered":                  {func(w *world) { w.editClaim("data", gibibytes(5)) }, "5Gi", 5 * time.Second},
		"the disk is enlarged":                    {func(w *world) { w.nodes["n1"].bays[basePaths[0]].size *= 2 }, "8Gi", 6 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.addTightClass()
				w.provision("data", tightClass, on("n1"))
				w.provision("neighbour", plainClass, on("n1"), gibibytes(5))
				w.editClaim("data", gibibytes(8))
				w.awaitSize("data", "1Gi", true, 5*time.Second)
				test.mend(w)
				w.awaitSize("data", test.size, false, test.limit)
			})
		})
	}
}

func TestResizePastTheWholeFilesystemWaitsToBeTakenBackOrAllowed(t *testing.T) {
	const typo = 10 << 10
	allow := func(overcommit string) func(*world) {
		return func(w *world) {
			w.deleteClass(plainClass)
			w.addClass(plainClass, map[string]string{"paths": basePaths[0]}, func(class *storagev1.StorageClass) {
				class.Annotations = map[string]string{names.ParameterPrefix + "overcommit": overcommit}
			})
			w.tick()
			w.editClaim("data", gibibytes(20))
		}
	}
	for name, test := range map[string]struct {
		mend func(*world)
		size string
	}{
		"the request is lowered": {func(w *world) { w.editClaim("data", gibibytes(10)) }, "10Gi"},
		"the class has no limit": {allow("unlimited"), "20Gi"},
		"the class has a ratio":  {allow("3"), "20Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.provision("data", plainClass, on("n1"))
				w.editClaim("data", gibibytes(typo))
				w.awaitEvent("data", "cannot grow the volume to 10Ti: on node n1: the whole filesystem of /mnt/a/vols has only 10Gi", 5*time.Second)
				w.awaitEvent("data", names.ParameterPrefix+"overcommit=unlimited", 0)
				w.awaitSize("data", "1Gi", true, 2*time.Second)
				test.mend(w)
				w.awaitSize("data", test.size, false, 5*time.Second)
			})
		})
	}
}

func TestRefusalFromBeforeADeleteDoesNotHoldBackTheResize(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addTightClass()
		w.provision("data", tightClass, on("n1"))
		w.provision("neighbour", plainClass, on("n1"), gibibytes(5))
		// The resize's helper runs just before the delete's, when nobody is waiting for its answer.
		w.nodes["n1"].kubeletDown = true
		w.editClaim("data", gibibytes(8))
		w.pass(25 * time.Second)
		w.deleteClaim("neighbour")
		w.pass(2 * time.Second)
		w.nodes["n1"].kubeletDown = false
		w.awaitSize("data", "8Gi", false, 5*time.Second)
	})
}

func TestResizeSurvivesACrashAtEveryWrite(t *testing.T) {
	for writes := range int64(5) {
		inWorld(t, 1, func(w *world) {
			w.addTightClass()
			w.provision("data", tightClass, on("n1"))
			w.controller.writesLeft.Store(writes + 1)
			w.editClaim("data", gibibytes(6))
			w.pass(5 * time.Second)
			w.kill()
			w.startController()
			w.awaitSize("data", "6Gi", false, time.Minute)
			w.addClaim("late", tightClass, on("n1"), gibibytes(5))
			w.awaitEvent("late", "has 4Gi of 10Gi left to reserve", 10*time.Second)
		})
	}
}

func TestSecondResizeDoesNotPassOnTheAnswerToTheFirst(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addTightClass()
		w.provision("data", tightClass, on("n1"))
		w.nodes["n1"].kubeletDown = true
		w.editClaim("data", gibibytes(2))
		w.awaitEvent("data", "Normal: Waiting for helper pod", 15*time.Second)
		w.step(func() { w.editClaim("data", gibibytes(11)) })
		w.nodes["n1"].kubeletDown = false
		w.awaitSize("data", "2Gi", true, time.Minute)
	})
}

func TestRefusalIsClearedThoughTheKubeletWroteTheSize(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("data", plainClass, on("n1"))
		w.editClaim("data", func(claim *v1.PersistentVolumeClaim) {
			claim.Status.Conditions = []v1.PersistentVolumeClaimCondition{{Type: v1.PersistentVolumeClaimControllerResizeError}}
		})
		w.awaitSize("data", "1Gi", false, 2*time.Second)
	})
}

func TestResizeThatCannotBeJudgedIsRefusedWithoutAHelper(t *testing.T) {
	for want, harm := range map[string]func(*world, *v1.PersistentVolume){
		"anynode did not make PV": func(w *world, pv *v1.PersistentVolume) {
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { delete(pv.Annotations, names.Format) })
		},
		"create the class again": func(w *world, _ *v1.PersistentVolume) { w.deleteClass(plainClass) },
		`unknown parameter "pahts"`: func(w *world, _ *v1.PersistentVolume) {
			w.deleteClass(plainClass)
			w.addClass(plainClass, map[string]string{"pahts": basePaths[0]}, nil)
		},
		"it was made on node n1, and no node matches": func(w *world, _ *v1.PersistentVolume) { w.deleteNode("n1") },
		"above the limit of 1Pi": func(w *world, _ *v1.PersistentVolume) {
			w.editClaim("data", func(claim *v1.PersistentVolumeClaim) {
				claim.Spec.Resources.Requests[v1.ResourceStorage] = resource.MustParse("1e30")
			})
		},
	} {
		inWorld(t, 1, func(w *world) {
			pv := w.provision("data", plainClass, on("n1"))
			w.step(func() { harm(w, pv) })
			if w.claim("data").Spec.Resources.Requests.Storage().String() == "1Gi" {
				w.editClaim("data", gibibytes(2))
			}
			w.awaitEvent("data", want, 2*time.Second)
			if w.awaitSize("data", "1Gi", true, 2*time.Second); len(w.helpers) != 1 {
				w.t.Errorf("%s: a helper ran", want)
			}
		})
	}
}

func TestAnotherDriversResizeIsLeftAlone(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		w.deleteClass(plainClass)
		w.addClass(plainClass, map[string]string{}, func(class *storagev1.StorageClass) { class.Provisioner = "csi.example.test" })
		w.step(func() { w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Annotations = nil }) })
		w.editClaim("data", gibibytes(2))
		w.pass(5 * time.Second)
		w.awaitSize("data", "1Gi", false, 0)
		if events := w.eventsOn("data"); strings.Contains(events, "grow") {
			w.t.Errorf("the claim has the events %s", events)
		}
	})
}
