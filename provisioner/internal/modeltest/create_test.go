//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func (w *world) helpersFor(work string) []*v1.Pod {
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.helpers), func(pod *v1.Pod) bool { return pod.Annotations[names.WorkAnnotation] != work })
}

func TestHelperHasNoMoreRightsThanItsTasksNeed(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("data", plainClass, on("n1"))
		w.provision("more", plainClass, on("n1"))
		spec := w.helpersFor("create")[1].Spec
		security := spec.Containers[0].SecurityContext
		if *spec.AutomountServiceAccountToken || spec.HostNetwork || spec.HostPID || spec.PriorityClassName != "" ||
			security.Privileged != nil || *security.AllowPrivilegeEscalation || !*security.ReadOnlyRootFilesystem ||
			!slices.Equal(security.Capabilities.Drop, []v1.Capability{"ALL"}) || slices.Contains(security.Capabilities.Add, "SYS_ADMIN") ||
			len(spec.Containers[0].Resources.Requests) > 0 || len(spec.Volumes) != 1 || spec.Volumes[0].HostPath.Path != basePaths[0] {
			w.t.Errorf("the helper is %v", &spec)
		}
	})
}

func TestBurstSharesHelpers(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		for i := range 100 {
			w.addClaim(fmt.Sprint("c", i), plainClass, on("n1"))
		}
		w.await(10*time.Second, w.unsettled)
		if n := len(w.helpersFor("create")); n > 3 {
			w.t.Errorf("100 claims took %d helpers", n)
		}
	})
}

func TestStalledNodeHoldsUpNoOther(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.nodes["n1"].kubeletDown = true
		// More than the library has workers.
		for i := range 300 {
			w.step(func() { w.addClaim(fmt.Sprint("c", i), plainClass, on("n1")) })
		}
		w.awaitEvent("c0", "Waiting for helper pod", 10*time.Second)
		w.addClaim("elsewhere", plainClass, on("n2"))
		w.awaitBound("elsewhere", 2*time.Second)

		w.nodes["n1"].kubeletDown = false
		w.await(time.Minute, w.unsettled)
	})
}

func TestUnmountableDiskStopsNoOther(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.setDisk("n1", basePaths[0], unmountable)
		w.addClaim("either", poolClass, on("n1"))
		w.addClaim("only", plainClass, on("n1"))
		if base := w.awaitBound("either", 10*time.Second).Annotations[names.BasePath]; base != basePaths[1] {
			w.t.Errorf("the volume is on %s", base)
		}
		w.awaitEvent("only", basePaths[0]+" cannot be mounted into the helper", 10*time.Second)
	})
}

func TestNothingLandsUnderAnUnmountedDisk(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.provision("first", plainClass, on("n1"))
		w.setDisk("n1", basePaths[0], unmounted)
		w.addClaim("second", plainClass, on("n1"))
		w.awaitEvent("second", "mount the disk again", 10*time.Second)
		if found := volumeDirs(w.nodes["n1"].bays[basePaths[0]].systemDir()); len(found) > 0 {
			w.t.Errorf("the system disk has %v", found)
		}
	})
}

func TestFullNodeIsNotAskedAgainAndAgain(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.addClaim("big", poolClass, gibibytes(11))
		for range 15 {
			w.step(func() { w.editClaim("big", on("n1")) })
			w.tick()
		}
		if n := len(w.helpersFor("create")); n != 1 || w.claim("big").Annotations[storagehelpers.AnnSelectedNode] != "" {
			w.t.Errorf("%d helpers ran, and the claim has %v", n, w.claim("big").Annotations)
		}
		w.awaitEvent("big", "the volume needs 11Gi", 0)
	})
}

func TestClaimDeletedWhileItsHelperIsSlowLeaksNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.nodes["n1"].kubeletDown = true
		w.addClaim("data", plainClass, on("n1"))
		w.pass(12 * time.Second)
		w.deleteClaim("data")
		w.nodes["n1"].kubeletDown = false
		w.pass(30 * time.Second)
		if err := w.leaks(); err != nil || len(w.made) != 1 || len(w.volumes()) > 0 {
			w.t.Errorf("%d volumes were made, and %d PVs are left: %v", len(w.made), len(w.volumes()), err)
		}
	})
}

func TestWhatCannotBeServedIsRefusedWithoutAHelper(t *testing.T) {
	type spec = v1.PersistentVolumeClaimSpec
	from := func(group, kind string, namespace *string) func(*spec) {
		return func(s *spec) {
			s.DataSourceRef = &v1.TypedObjectReference{APIGroup: &group, Kind: kind, Name: "origin", Namespace: namespace}
			// The API server copies a reference within the namespace.
			if namespace == nil {
				s.DataSource = &v1.TypedLocalObjectReference{APIGroup: &group, Kind: kind, Name: "origin"}
			}
		}
	}
	for want, edit := range map[string]func(*spec){
		"volumeMode Block is not supported":                   func(s *spec) { s.VolumeMode = new(v1.PersistentVolumeBlock) },
		"a selector is not supported":                         func(s *spec) { s.Selector = &metav1.LabelSelector{} },
		`volumeAttributesClassName "gold" is not`:             func(s *spec) { s.VolumeAttributesClassName = new("gold") },
		"snapshot origin: anynode's snapshots are turned off": from("snapshot.storage.k8s.io", "VolumeSnapshot", nil),
		"PersistentVolumeClaim other/origin is not":           from("", "PersistentVolumeClaim", new("other")),
		"Normal: Waiting for the volume populator of Hub":     from("example.test", "Hub", nil),
	} {
		inWorld(t, 1, func(w *world) {
			w.addClaim("data", plainClass, on("n1"), func(claim *v1.PersistentVolumeClaim) { edit(&claim.Spec) })
			w.awaitEvent("data", want, 2*time.Second)
			if w.pass(time.Minute); len(w.helpers) > 0 {
				w.t.Errorf("%s: a helper ran", want)
			}
		})
	}
}

func TestVolumeIsNotTiedToALabelThatTwoNodesShare(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.editNode("n2", func(node *v1.Node) { node.Labels = w.node("n1").Labels })
		if node := w.provision("data", plainClass, on("n1")).Annotations[names.Node]; node != "n3" {
			w.t.Errorf("the volume is on %s", node)
		}
		w.awaitEvent("data", "matches both n1 and n2", 0)
	})
}

func TestIdleControllerAsksNothing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("data", plainClass, on("n1"))
		w.pass(10 * time.Second)
		before := w.controller.requests.Load()
		w.pass(time.Hour)
		if n := w.controller.requests.Load() - before; n > 0 || strings.Contains(w.eventsOn("data"), "Warning") {
			w.t.Errorf("%d requests in an idle hour; events: %s", n, w.eventsOn("data"))
		}
	})
}

func TestStopLetsARunningHelperFinish(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.nodes["n1"].kubeletDown, w.nodes["n2"].kubeletDown = true, true
		w.addClaim("slow", plainClass, on("n1"))
		w.addClaim("stalled", plainClass, on("n2"))
		w.tick()
		w.after(3*time.Second, func() { w.nodes["n1"].kubeletDown = false })
		w.stop()
		if len(w.volumes()) != 1 || len(w.pods()) > 0 {
			w.t.Errorf("want the slow claim's PV and no helper, got %d PVs and %d helpers", len(w.volumes()), len(w.pods()))
		}
	})
}

func TestRefusedVolumeIsToldOfAndDoesNotLookRestored(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.controller.refusesVolumes.Store(true)
		w.addClaim("data", plainClass, on("n1"))
		w.awaitEvent("data", "denied by a policy", 5*time.Second)
		w.deleteClaim("data")
		w.pass(2 * time.Minute)
		w.controller.refusesVolumes.Store(false)
		w.pass(time.Minute)
		if err := errors.Join(w.unsettled(), w.leaks()); err != nil {
			w.t.Error(err)
		}
	})
}

// By room alone, both claims would go to the disk that the large volume has left empty.
func TestClaimsOfOnePodGetSeparateDisksThoughTheyAreNoSiblings(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		for _, node := range []string{"n1", "n2"} {
			w.provision("large-"+node, plainClass, on(node), gibibytes(5))
		}
		a := &app{name: "db", claims: []string{"db-0", "db-1"}}
		w.schedulerPaused = true
		for _, claim := range a.claims {
			w.addClaim(claim, poolClass)
		}
		w.addApp(a)
		w.tick()
		for _, claim := range a.claims {
			w.editClaim(claim, on("n1"))
		}
		w.awaitStarts(a, 1, time.Minute)
		expectApart := func() {
			w.t.Helper()
			pvs := w.volumesOf(a)
			if base := pvs[0].Annotations[names.BasePath]; base == pvs[1].Annotations[names.BasePath] {
				w.t.Errorf("both claims are in %s on %s", base, pvs[0].Annotations[names.Node])
			}
		}
		expectApart()
		w.ask("db-0", move.NewRequest("n2", ""))
		w.awaitMovesEnded()
		w.expectOn(a, "n2")
		expectApart()
	})
}

func TestSuccessorGetsTheDiskOfTheSiblingThatIsLeaving(t *testing.T) {
	labelled := func(claim *v1.PersistentVolumeClaim) { claim.Labels = map[string]string{"app": "db"} }
	inWorld(t, 1, func(w *world) {
		w.provision("stays", poolClass, on("n1"), labelled)
		old := w.provision("renewed", poolClass, on("n1"), labelled, gibibytes(3))
		w.deleteClaim("renewed")
		if base := w.provision("renewed-2", poolClass, on("n1"), labelled).Annotations[names.BasePath]; base != old.Annotations[names.BasePath] {
			w.t.Errorf("the successor is on %s, beside the sibling that stays", base)
		}
	})
}
