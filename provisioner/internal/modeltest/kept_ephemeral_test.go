//go:build linux

package modeltest

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func ownedByPod(name string) claimEdit {
	return func(claim *v1.PersistentVolumeClaim) {
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, UID: "pod", Controller: new(true)}}
	}
}

func TestKeepDeletedSparesAllButTheClaimsOfEphemeralVolumes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		scratch := w.provisionKept("build-scratch", ownedByPod("build"))
		// A StatefulSet that deletes claims on a scale-down makes the pod their owner.
		scaledDown := w.provision("data-db-1", keepingClass, ownedByPod("db-1"), on("n1"))
		disowned := w.provision("build-cache", keepingClass, ownedByPod("build"), on("n1"))
		w.editClaim("build-cache", func(claim *v1.PersistentVolumeClaim) { claim.OwnerReferences = nil })
		w.tick()
		for _, claim := range []string{"build-scratch", "data-db-1", "build-cache"} {
			w.deleteClaim(claim)
		}
		w.awaitGone(scratch, time.Minute)
		w.awaitKept(scaledDown)
		w.awaitKept(disowned)
	})
}
