//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func (w *world) restartController() {
	w.kill()
	w.startController()
}

func (w *world) expectNothingUnderTheMount(node, base string) {
	w.t.Helper()
	if found := volumeDirs(w.nodes[node].bays[base].systemDir()); len(found) > 0 {
		w.t.Errorf("%s on %s has %v on the system disk", base, node, found)
	}
}

func TestClaimWaitsForADiskOfWhichThereIsASign(t *testing.T) {
	passBy := func(w *world, node string) {
		pv := w.provision("earlier", plainClass, on(node))
		w.deleteClaim("earlier")
		w.awaitGone(pv, time.Minute)
		w.restartController()
	}
	for sign, stage := range map[string]func(*world){
		"this node had a disk there before": func(w *world) { passBy(w, "n1") },
		"a disk of its own on node n2":      func(w *world) { passBy(w, "n2") },
		"a disk of its own on node n3": func(w *world) {
			// An earlier release leaves only its PVs.
			w.provision("earlier", plainClass, on("n3"))
			w.kill()
			configMaps := w.admin.CoreV1().ConfigMaps(helperNamespace)
			history, err := configMaps.List(w.t.Context(), metav1.ListOptions{LabelSelector: names.MountsLabel})
			w.must(err)
			w.must(configMaps.Delete(w.t.Context(), history.Items[0].Name, metav1.DeleteOptions{}))
			w.startController()
		},
		"/etc/fstab has a filesystem for /mnt/a": func(w *world) {
			w.must(os.WriteFile(w.hostPath("n1", "/etc/fstab"), []byte("LABEL=a /mnt/a xfs nofail\n"), 0o644))
		},
	} {
		t.Run(sign, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.schedulerPaused = true
				stage(w)
				w.setDisk("n1", basePaths[0], unmounted)
				w.addClaim("data", plainClass, on("n1"))
				w.awaitEvent("data", sign+`; mount the disk there, or, if this place is meant, give the class requireMount: "false"`, 10*time.Second)
				w.setDisk("n1", basePaths[0], healthy)
				w.editClaim("data", on("n1"))
				w.schedulerPaused = false
				w.awaitBound("data", 2*time.Minute)
				w.expectNothingUnderTheMount("n1", basePaths[0])
			})
		})
	}
}

func TestOnlyTheFirstUseOfABasePathShowsAHelperTheNodesEtc(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.provision("first", plainClass, on("n1"))
		w.provision("second", plainClass, on("n1"))
		if first, second := w.helpers[0].Spec.Volumes, w.helpers[1].Spec.Volumes; len(first) != 2 || len(second) != 1 || !w.helpers[0].Spec.Containers[0].VolumeMounts[1].ReadOnly {
			t.Errorf("the helpers mount %v and %v", first, second)
		}
	})
}

func TestMoveDoesNotLeaveADriveForTheSystemDisk(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		// With a ledger there, the system disk takes new volumes.
		w.setDisk("n2", basePaths[0], unmounted)
		w.provision("small", plainClass, on("n2"))
		a := w.startApp("db", plainClass, "n1", 1)
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitEvent(a.claims[0], "would take the data from a disk of its own to the system disk", time.Minute)
		w.expectOn(a, "n1")

		w.cancel(a.claims[0])
		w.awaitMovesEnded()
		w.setRecoveryParameter(plainClass, "requireMount", "false")
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Moved, "")
		w.expectOn(a, "n2")
	})
}

func TestDiskThatComesBackIsFoundWithNoOtherWorkOnItsNode(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
		w.setDisk("n1", basePaths[0], unmounted)
		w.deleteClaim("data")
		w.awaitGone(pv, gracePeriod+time.Minute)
		w.restartController()
		before := len(w.helpers)
		w.pass(10 * time.Minute)
		if looks := len(w.helpers) - before; looks > 5 {
			t.Errorf("the disk was looked for %d times in ten minutes", looks)
		}
		w.setDisk("n1", basePaths[0], healthy)
		w.awaitEvent("n1", "without a PV are left alone", 10*time.Minute)
	})
}

func TestVolumeInASharedBasePathIsMadeClonedAndDeletedBehindAClosedDirectory(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		for _, node := range []string{"n1", "n2"} {
			drive := w.nodes[node].bays[basePaths[0]].driveDir()
			w.must(os.MkdirAll(drive, 0o755))
			w.must(os.Chmod(drive, 0o755))
			w.must(os.WriteFile(filepath.Join(drive, "README"), nil, 0o644))
		}
		volumes := map[string]*v1.PersistentVolume{"source": w.addSource()}
		for claim, node := range map[string]string{"here": "n1", "there": "n2"} {
			w.addPod("reader-"+claim, selecting(node), claim)
			volumes[claim] = w.provision(claim, plainClass, cloning("source"), on(node))
		}
		for claim, pv := range volumes {
			if !strings.HasPrefix(volume.PathOf(pv), basePaths[0]+"/"+task.PrivateDir+"/") {
				t.Errorf("claim %s is at %s", claim, volume.PathOf(pv))
			}
			w.expectFile(w.dirAtPathOf(pv), "original", "hello")
			w.deleteClaim(claim)
			w.awaitGone(pv, time.Minute)
			w.expectData(pv, false)
		}
	})
}
