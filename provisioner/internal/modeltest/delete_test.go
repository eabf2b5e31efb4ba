//go:build linux

package modeltest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func (w *world) expectData(pv *v1.PersistentVolume, want bool) {
	w.t.Helper()
	if _, err := os.Stat(w.dirOf(pv) + "/data"); (err == nil) != want {
		w.t.Errorf("want the data of %s to exist: %t; got %v", pv.Name, want, err)
	}
}

func TestChangeOfMindWhileADeleteIsQueuedKeepsTheData(t *testing.T) {
	naming := func(pv *v1.PersistentVolume) claimEdit {
		return func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name }
	}
	for name, change := range map[string]func(*world, *v1.PersistentVolume){
		"set to Retain":        func(w *world, pv *v1.PersistentVolume) { w.retain(pv.Name) },
		"named by other claim": func(w *world, pv *v1.PersistentVolume) { w.addClaim("other", plainClass, naming(pv)) },
		"named by its own claim, unseen by the cache": func(w *world, pv *v1.PersistentVolume) {
			w.controller.lag.Store(int64(10 * time.Second))
			w.addClaim("data", plainClass, naming(pv))
		},
		"made Available": func(w *world, pv *v1.PersistentVolume) {
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef, pv.Status.Phase = nil, v1.VolumeAvailable })
		},
		"given a second PV": (*world).addStaticVolume,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				ahead, pv := w.provision("ahead", plainClass, on("n1")), w.provision("data", plainClass, on("n1"))
				w.nodes["n1"].kubeletDown = true
				w.deleteClaim("ahead")
				w.pass(2 * time.Second)
				w.deleteClaim("data")
				w.pass(2 * time.Second)
				change(w, pv)
				w.nodes["n1"].kubeletDown = false
				w.pass(time.Minute)
				w.expectData(ahead, false)
				w.expectData(pv, true)
				w.controller.lag.Store(0)
			})
		})
	}
}

func TestRestoredVolumeIsKeptReboundAndThenDeletable(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		// The second backup has the mark that the first restore earned.
		for range 2 {
			w.pass(time.Minute)
			w.restoreFromBackup(w.claim("data"))
			w.awaitEvent(pv.Name, "looks restored from a backup", 5*time.Second)
			w.await(2*time.Minute, w.unsettled)
			w.expectData(pv, true)
		}
		w.deleteClaim("data")
		w.awaitGone(pv, time.Minute)
		w.expectData(pv, false)
	})
}

func TestGoneNodeDropsOnlyReleasedVolumesAfterTheGracePeriod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		bound, released := w.provision("bound", plainClass, on("n1")), w.provision("released", plainClass, on("n1"))
		w.deleteNode("n1")
		w.deleteClaim("released")
		w.pass(gracePeriod - 10*time.Second)
		w.awaitEvent(released.Name, "the PV is dropped without its data", 0)
		if w.volume(released.Name) == nil {
			w.t.Fatal("the PV was dropped early")
		}
		w.kill()
		w.startController()
		w.awaitGone(released, time.Minute)
		w.pass(2 * gracePeriod)
		if events := w.eventsOn(released.Name); w.volume(bound.Name) == nil || !strings.Contains(events, "Dropped the PV") {
			w.t.Errorf("the Bound PV is %v; events of the other: %s", w.volume(bound.Name), events)
		}
	})
}

func TestVolumeIsNeverDroppedWhileItsNodeAndDiskAreThere(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"failing disk":     func(w *world) { w.setDisk("n1", basePaths[0], failing) },
		"unreachable node": func(w *world) { w.setTaints("n1", v1.TaintNodeUnreachable) },
		"forbidden taint":  func(w *world) { w.setTaints("n1", forbiddenKey) },
		"two nodes match":  func(w *world) { w.editNode("n2", func(node *v1.Node) { node.Labels = w.node("n1").Labels }) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				pv := w.provision("data", plainClass, on("n1"))
				w.setDisk("n1", basePaths[0], unmounted)
				w.deleteClaim("data")
				w.awaitEvent(pv.Name, "mount the disk again", 10*time.Second)
				w.await(10*time.Second, func() error { return complain(len(w.pods()) > 0, "a helper is running") })
				w.setDisk("n1", basePaths[0], healthy)
				harm(w)
				w.pass(3 * gracePeriod)
				if live := w.volume(pv.Name); live == nil || live.Annotations[names.GoneSince] != "" {
					w.t.Errorf("the PV is %v", live)
				}
			})
		})
	}
}

func TestDeleteOnAnotherDriveIsNoSuccess(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		w.swapDrive("n1", basePaths[0])
		w.provision("new", plainClass, on("n1"))
		w.deleteClaim("data")
		w.awaitEvent(pv.Name, "put the volume's disk back", 10*time.Second)
		w.nodes["n1"].bays[basePaths[0]].drive--
		w.awaitGone(pv, time.Minute)
		w.expectData(pv, false)
	})
}

func TestOnlyADeleteUnderPressureWithAFreeSlotIsCritical(t *testing.T) {
	for _, test := range []struct{ slots, want string }{{"110", "system-node-critical"}, {"0", ""}} {
		inWorld(t, 1, func(w *world) {
			w.editNode("n1", func(node *v1.Node) {
				node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeDiskPressure, Status: v1.ConditionTrue})
				node.Status.Allocatable[v1.ResourcePods] = resource.MustParse(test.slots)
			})
			pv := w.provision("data", plainClass, on("n1"))
			w.deleteClaim("data")
			w.awaitGone(pv, time.Minute)
			create, remove := w.helpersFor("create")[0].Spec.PriorityClassName, w.helpersFor("delete")[0].Spec.PriorityClassName
			if create != "" || remove != test.want {
				w.t.Errorf("with %s slots, the create has priority %q and the delete %q", test.slots, create, remove)
			}
		})
	}
}

func TestVolumeSetToRetainAndBackIsDeleted(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("ahead", plainClass, on("n1"))
		pv := w.provision("data", plainClass, on("n1"))
		w.nodes["n1"].kubeletDown = true
		w.deleteClaim("ahead")
		w.pass(2 * time.Second)
		w.deleteClaim("data")
		w.awaitEvent(pv.Name, "Waiting for helper pod", 10*time.Second)
		// The queued delete is withdrawn while nobody waits for its outcome.
		w.retain(pv.Name)
		w.nodes["n1"].kubeletDown = false
		w.pass(time.Minute)
		w.editVolume(pv.Name, func(pv *v1.PersistentVolume) {
			pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
		})
		w.awaitGone(pv, time.Minute)
	})
}

func TestStreamOfDeletesSharesHelpers(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		const claims = 60
		for i := range claims {
			w.addClaim(fmt.Sprint("c", i), plainClass, on("n1"))
		}
		w.await(10*time.Second, w.unsettled)
		// Five a second, for twelve seconds.
		for i := range claims {
			w.deleteClaim(fmt.Sprint("c", i))
			w.step(w.bind)
			time.Sleep(200 * time.Millisecond)
			if i%5 == 4 {
				w.step(w.runHelpers)
			}
		}
		if n := len(w.helpersFor("delete")); n < 3 || n > 6 {
			w.t.Errorf("%d helpers ran meanwhile, want one about every three seconds", n)
		}
		w.await(3*time.Second, w.unsettled)
	})
}
