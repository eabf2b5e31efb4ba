//go:build linux

package modeltest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

const keepingClass = "keeping"

func (w *world) setRecoveryParameter(className, key, value string) {
	classes := w.admin.StorageV1().StorageClasses()
	class, err := classes.Get(w.t.Context(), className, metav1.GetOptions{})
	w.must(err)
	metav1.SetMetaDataAnnotation(&class.ObjectMeta, "parameters.anynode.io/"+key, value)
	_, err = classes.Update(w.t.Context(), class, metav1.UpdateOptions{})
	w.must(err)
}

// provisionKept makes a volume whose data outlives its claim by ten minutes.
func (w *world) provisionKept(name string, edits ...claimEdit) *v1.PersistentVolume {
	w.addClass(keepingClass, map[string]string{"paths": basePaths[0], "keepDeleted": "10m"}, nil)
	return w.provision(name, keepingClass, append(edits, on("n1"))...)
}

func (w *world) awaitKept(pv *v1.PersistentVolume) {
	w.t.Helper()
	w.await(time.Minute, func() error {
		now := w.volume(pv.Name)
		return complain(now == nil || !kept.Waits(now), "PV %s is not kept", pv.Name)
	})
}

// undelete does what the plugin and Kubernetes do between them.
func (w *world) undelete(pv *v1.PersistentVolume) {
	name := pv.Spec.ClaimRef.Name
	w.addClaim(name, pv.Spec.StorageClassName, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
	w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.UID = w.claim(name).UID })
	w.awaitBound(name, 5*time.Second)
}

func (w *world) expectKeptFor(pv *v1.PersistentVolume, period time.Duration) {
	w.t.Helper()
	w.pass(period - 5*time.Second)
	w.expectData(pv, true)
	w.awaitGone(pv, time.Minute)
	w.expectData(pv, false)
}

func TestDeletedClaimIsKeptAcrossRestartsAndWithoutItsClass(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provisionKept("data", func(claim *v1.PersistentVolumeClaim) { claim.Labels = map[string]string{"app": "db"} })
		w.kill()
		w.must(w.admin.StorageV1().StorageClasses().Delete(t.Context(), keepingClass, metav1.DeleteOptions{}))
		w.deleteClaim("data")
		w.startController()
		w.awaitEvent(pv.Name, "kubectl anynode undelete data -n shop", 5*time.Second)
		if claim := kept.Claim(w.volume(pv.Name)); claim.Labels["app"] != "db" {
			t.Errorf("the claim would come back with the labels %v", claim.Labels)
		}
		w.pass(5 * time.Minute)
		w.kill()
		w.startController()
		w.expectKeptFor(pv, 5*time.Minute)
	})
}

func TestKeepDeletedHoldsFromTheMomentThatItIsTurnedOn(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		// These changes queue up before the one that matters, so the cache of classes is further behind than that of PVs.
		w.controller.lag.Store(int64(10 * time.Second))
		for _, value := range []string{"0", "none", "0s", "0d", "10m"} {
			w.setRecoveryParameter(plainClass, "keepDeleted", value)
		}
		w.deleteClaim("data")
		w.awaitKept(pv)
		w.controller.lag.Store(0)
		w.expectKeptFor(pv, 10*time.Minute)
	})
}

func TestKeepDeletedIsTurnedOffOnlyByAClassThatSaysSo(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		for _, step := range []struct{ value, want string }{{"7 days", "7d"}, {"", "7d"}, {"a week", "7d"}, {"none", ""}} {
			w.setRecoveryParameter(plainClass, "keepDeleted", step.value)
			w.tick()
			if got := w.volume(pv.Name).Annotations[names.KeepDeleted]; got != step.want {
				t.Errorf("after %q the PV has %q, want %q", step.value, got, step.want)
			}
		}
		w.deleteClaim("data")
		w.awaitGone(pv, time.Minute)
	})
}

func TestMistypedKeepDeletedDeletesNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		w.setRecoveryParameter(plainClass, "keepDeleted", "7")
		w.deleteClaim("data")
		w.awaitEvent(pv.Name, `has keepDeleted "7", which must be a time`, time.Minute)
		w.pass(time.Minute)
		w.setRecoveryParameter(plainClass, "keepDeleted", "7m")
		w.awaitKept(pv)
		w.expectKeptFor(pv, 7*time.Minute)
	})
}

func TestUndeletedVolumeGetsAWholePeriodAgain(t *testing.T) {
	for _, controllerDown := range []bool{false, true} {
		t.Run(fmt.Sprint("controller down: ", controllerDown), func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				pv := w.provisionKept("data")
				w.deleteClaim("data")
				w.awaitKept(pv)
				if controllerDown {
					w.kill()
				}
				w.undelete(pv)
				w.pass(15 * time.Minute)
				if now := w.volume(pv.Name); !controllerDown && now.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete {
					t.Errorf("the undeleted PV has policy %s", now.Spec.PersistentVolumeReclaimPolicy)
				}
				w.deleteClaim("data")
				w.tick()
				if controllerDown {
					w.startController()
				}
				w.expectKeptFor(pv, 10*time.Minute)
			})
		})
	}
}

func TestRetainAfterTheExpiryHolds(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provisionKept("data")
		w.setTaints("n1", forbiddenKey)
		w.deleteClaim("data")
		w.awaitEvent(pv.Name, "is now removed", 11*time.Minute)
		w.retain(pv.Name)
		w.setTaints("n1")
		w.pass(2 * time.Minute)
		w.expectData(pv, true)
	})
}

func TestKeptVolumeKeepsItsRoomAndIsNamedToWhoeverNeedsIt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.nodes["n1"].bays[basePaths[0]].size = 10 << 30
		w.addClass(keepingClass, map[string]string{
			"paths": basePaths[0], "keepDeleted": "1d", "overcommit": "1", "spread": "required", "pathPattern": "{{.PVC.Name}}",
		}, nil)
		sibling := func(claim *v1.PersistentVolumeClaim) { claim.Labels = map[string]string{"app": "db"} }
		pv := w.provision("data", keepingClass, on("n1"), gibibytes(6), sibling)
		w.deleteClaim("data")
		w.awaitKept(pv)

		w.provision("sibling", keepingClass, on("n1"), sibling)
		w.addClaim("large", keepingClass, on("n1"), gibibytes(6))
		w.awaitEvent("large", "Kept volumes of deleted claims hold 6Gi on this node", time.Minute)
		w.addClaim("data", keepingClass, on("n1"))
		w.awaitEvent("data", "kubectl anynode undelete data -n shop", time.Minute)
		w.expectData(pv, true)

		w.deleteVolume(pv.Name)
		w.awaitEvent("data", "kubectl anynode adopt "+pv.Name, time.Minute)
		if events := w.eventsOn("data"); strings.Contains(events, "{{ .PVName }}") {
			t.Errorf("an event leads away from the data:\n%s", events)
		}
	})
}

func TestRandomHistoriesDeleteNothingBeforeItsTime(t *testing.T) {
	const period = 40 * time.Second
	for seed := *firstSeed; seed < *firstSeed+max(1, *histories/10); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				for _, class := range []string{plainClass, poolClass, immediateClass} {
					w.setRecoveryParameter(class, "keepDeleted", period.String())
				}
				check := w.checkKeptFor(period)
				for second := range 240 {
					w.after(time.Duration(second)*time.Second, check)
				}
				live(w, seed)
			})
		})
	}
}

// checkKeptFor returns a check, to be called each second, that no volume is given up sooner than the period after its claim.
func (w *world) checkKeptFor(period time.Duration) func() {
	lastBound := map[string]time.Time{}
	return func() {
		for _, claim := range w.claims() {
			if claim.Status.Phase == v1.ClaimBound && *claim.Spec.StorageClassName != oldClass {
				lastBound[claim.Spec.VolumeName] = time.Now()
			}
		}
		w.api.mu.Lock()
		defer w.api.mu.Unlock()
		for name, at := range lastBound {
			if _, wanted := w.precious[name]; !wanted && time.Since(at) < period-time.Second {
				w.t.Errorf("%s is deleted %s after its claim", name, time.Since(at))
			}
		}
	}
}
