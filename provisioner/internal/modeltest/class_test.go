//go:build linux

package modeltest

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

func (w *world) removeOverrides(className string) {
	classes := w.admin.StorageV1().StorageClasses()
	class, err := classes.Get(w.t.Context(), className, metav1.GetOptions{})
	w.must(err)
	class.Annotations = nil
	_, err = classes.Update(w.t.Context(), class, metav1.UpdateOptions{})
	w.must(err)
}

func TestClassThatCannotBeReadLosesNoData(t *testing.T) {
	for _, test := range []struct{ key, value, event string }{
		{"keepDeleted", "1M", "is ambiguous"},
		{"keepDelete", "7d", `did you mean "parameters.anynode.io/keepDeleted"`},
	} {
		inWorld(t, 1, func(w *world) {
			early, late := w.provision("early", plainClass, on("n1")), w.provision("late", plainClass, on("n1"))
			w.setRecoveryParameter(plainClass, test.key, test.value)
			w.awaitEvent(plainClass, test.event, 2*time.Second)
			w.deleteClaim("early")
			w.awaitEvent(early.Name, test.event, 5*time.Second)
			w.pass(2 * time.Minute)

			// That is how a class's parameters are corrected.
			w.deleteClass(plainClass)
			w.deleteClaim("late")
			w.awaitEvent(late.Name, "create the class again", 5*time.Second)
			w.pass(time.Minute)
			w.expectData(early, true)
			w.expectData(late, true)

			w.addClass(plainClass, map[string]string{"paths": basePaths[0], "keepDeleted": "none"}, nil)
			w.awaitGone(early, time.Minute)
			w.awaitGone(late, time.Minute)
		})
	}
}

func TestVolumeWhoseDeleteWasHeldIsKeptForADayIfTheMisspeltKeyIsOnlyRemoved(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		held, later := w.provision("held", plainClass, on("n1")), w.provision("later", plainClass, on("n1"))
		w.setRecoveryParameter(plainClass, "keepDelete", "7d")
		w.deleteClaim("held")
		w.awaitEvent(held.Name, "did you mean", 5*time.Second)
		w.removeOverrides(plainClass)
		w.awaitKept(held)
		w.expectData(held, true)
		if until, _ := kept.Until(w.volume(held.Name)); time.Until(until).Round(time.Hour) != 24*time.Hour {
			t.Errorf("it is kept until %s", until)
		}
		w.deleteClaim("later")
		w.awaitGone(later, time.Minute)
	})
}

func TestKeptVolumeDoesNotExpireWhileItsClassHasAnUnknownKey(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provisionKept("data")
		w.deleteClaim("data")
		w.awaitKept(pv)
		w.setRecoveryParameter(keepingClass, "keepDelete", "7d")
		w.pass(11 * time.Minute)
		w.expectData(pv, true)
		w.removeOverrides(keepingClass)
		w.awaitGone(pv, time.Minute)
	})
}
