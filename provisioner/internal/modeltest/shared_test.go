//go:build linux

package modeltest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	sharedClass = "shared"
	sharePath   = "/mnt/share"
)

// shareDir lies with the first node's drives only because every directory needs some node.
func (w *world) shareDir() string { return filepath.Join(w.root, nodeNames[0], "share") }

// addShare mounts one filesystem on every node, and gives it a class.
func (w *world) addShare() {
	for _, n := range w.nodes {
		n.bays[sharePath] = &bay{dir: w.shareDir(), base: sharePath, state: healthy, size: 10 << 30, isShare: true}
	}
	w.addClass(sharedClass, map[string]string{"paths": sharePath, "shared": "true", "overcommit": "1"}, nil)
	judged := 0
	w.everyTick = append(w.everyTick, func() {
		if found, _ := os.ReadDir(w.nodes["n1"].bays[sharePath].systemDir()); len(found) > 0 {
			w.t.Errorf("%s was written below the mount point of a missing share", found[0].Name())
		}
		for ; judged < len(w.helpers); judged++ {
			w.judgeMountsOf(w.helpers[judged])
		}
	})
}

func (w *world) judgeMountsOf(helper *v1.Pod) {
	for _, v := range helper.Spec.Volumes {
		if v.HostPath == nil || v.HostPath.Path != sharePath {
			continue
		}
		if *v.HostPath.Type != v1.HostPathDirectory {
			w.t.Errorf("helper %s lets the kubelet make the path of the share", helper.Name)
		}
		if len(requestOf(helper).Bases) > 1 {
			w.t.Errorf("helper %s mounts the share with a local disk, and would hang with it", helper.Name)
		}
	}
}

func (w *world) setShare(state diskState, nodes ...string) {
	for _, node := range nodes {
		w.setDisk(node, sharePath, state)
	}
}

func inWorldWithShare(t *testing.T, test func(*world)) {
	t.Helper()
	inWorld(t, 1, func(w *world) {
		w.addShare()
		w.tick()
		test(w)
	})
}

func TestRandomHistoriesWithAShare(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(1, *histories/8); seed++ {
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				w.addShare()
				live(w, seed, action{12, (*history).makeSharedClaim}, action{5, (*history).harmTheShare})
			})
		})
		if !passed {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run RandomHistoriesWithAShare -seed %d -histories 1", seed)
		}
	}
}

func (h *history) makeSharedClaim(dice *rand.Rand) {
	h.claimsMade++
	h.addClaim(fmt.Sprintf("c%02d", h.claimsMade), sharedClass, gibibytes(1+dice.IntN(3)))
}

// harmTheShare takes it from one node or from all.
func (h *history) harmTheShare(dice *rand.Rand) {
	nodes := pick(dice, [][]string{{"n1"}, {"n2"}, {"n3"}, nodeNames})
	h.setShare(pick(dice, []diskState{unmounted, unmounted, failing, unmountable, hung}), nodes...)
	h.after(seconds(dice, 60), func() {
		h.mayHideStrays(h.nodes["n1"].bays[sharePath].driveDir())
		h.setShare(healthy, nodes...)
	})
}

func TestSharedVolumeAdmitsEveryNodeAndOutlivesTheOneThatMadeIt(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		pv := w.provision("data", sharedClass, on("n1"))
		for _, name := range nodeNames {
			if !admit(w.node(name), pv) {
				t.Errorf("the PV does not admit %s", name)
			}
		}
		w.deleteNode("n1")
		w.setShare(unmounted, "n2")
		w.setTaints("n3", "dedicated")
		w.editClaim("data", gibibytes(3))
		w.await(time.Minute, w.unsettled)
		w.deleteClaim("data")
		w.awaitGone(pv, time.Minute)
		w.expectData(pv, false)
	})
}

func TestImmediateSharedClaimIsBoundThoughEveryNodeIsTaintedAndOneHasTheShare(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.schedulerPaused = true
		w.addClass("at-once", map[string]string{"paths": sharePath, "shared": "true"}, func(class *storagev1.StorageClass) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
			class.AllowedTopologies = []v1.TopologySelectorTerm{{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{
				{Key: v1.LabelHostname, Values: []string{"n2.example", "n3.example"}},
			}}}
		})
		w.setTaints("n3", "dedicated")
		w.setShare(unmounted, "n2")
		pv := w.provision("data", "at-once")
		if admit(w.node("n1"), pv) || !admit(w.node("n2"), pv) || !admit(w.node("n3"), pv) {
			t.Errorf("the PV is for %s", volume.DescribeAffinity(pv.Spec.NodeAffinity))
		}
	})
}

func TestPodLeavesANodeThatLacksTheShare(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.schedulerPaused = true
		w.setShare(unmounted, "n1", "n2")
		w.addClaim("data", sharedClass)
		w.addPod("server", v1.PodSpec{}, "data")
		w.insistOn("n1", time.Minute, "data")
		w.awaitBound("data", 0)
	})
}

func TestCloneOntoAShareIsRefusedBeforeItHasAPod(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.provision("local", plainClass, on("n1"))
		w.schedulerPaused = true
		w.addClaim("onto-share", sharedClass, cloning("local"))
		w.awaitEvent("onto-share", "copies nothing onto a shared filesystem", 5*time.Second)
		if events := w.eventsOn("onto-share"); strings.Contains(events, "Nothing has been copied") {
			t.Errorf("the clone is promised a copy:\n%s", events)
		}
	})
}

func TestReservationsOnAShareCountOnEveryNode(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.provision("first", sharedClass, on("n1"), gibibytes(8))
		w.addClaim("second", sharedClass, on("n2"), gibibytes(8))
		w.awaitEvent("second", "has 2Gi of 10Gi left to reserve", 10*time.Second)
	})
}

func TestMissingShareIsNeverTakenForADeletedVolume(t *testing.T) {
	for _, state := range []diskState{unmounted, unmountable} {
		t.Run(string(state), func(t *testing.T) {
			inWorldWithShare(t, func(w *world) {
				pv := w.provision("data", sharedClass, on("n1"))
				w.setShare(state, nodeNames...)
				w.deleteClaim("data")
				w.addClaim("new", sharedClass, on("n2"))
				w.pass(2 * gracePeriod)
				w.awaitEvent(pv.Name, "[NoShare]", 0)
				w.awaitEvent("new", "[NoShare]", 0)
				if w.volume(pv.Name) == nil {
					t.Fatal("the PV was dropped")
				}
				w.setShare(healthy, "n3")
				w.awaitGone(pv, 5*time.Minute)
				w.expectData(pv, false)
			})
		})
	}
}

func TestRetainStopsASharedDeleteOnEachNodeThatItHasGoneTo(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		pv := w.provision("data", sharedClass, on("n1"))
		// A new controller tries the volume's first node, until another is seen to have the share.
		w.kill()
		w.startController()
		w.nodes["n1"].kubeletDown = true
		w.deleteClaim("data")
		w.await(5*time.Second, func() error { return complain(len(w.helpersFor("delete")) == 0, "no helper is pending") })
		w.provision("other", sharedClass, on("n2"))
		w.nodes["n2"].kubeletDown = true
		w.await(20*time.Second, func() error { return complain(len(w.helpersFor("delete")) < 2, "only one node has a helper") })

		w.retain(pv.Name)
		w.pass(2 * time.Second)
		w.nodes["n1"].kubeletDown, w.nodes["n2"].kubeletDown = false, false
		w.awaitEvent(pv.Name, "Normal: Cancelled the delete in time", time.Minute)
		w.expectData(pv, true)
	})
}

func TestVolumeThatIsTiedToANodeNeitherVouchesForAShareNorNeedsOne(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.setDisk("n1", basePaths[0], unmounted)
		w.addClass("anywhere", map[string]string{"paths": basePaths[0], "requireMount": "false"}, nil)
		w.provision("below-the-mount-point", "anywhere", on("n1"))
		w.addClass(sharedClass, map[string]string{"paths": basePaths[0], "shared": "true"}, nil)
		w.addClaim("shared", sharedClass, on("n1"))
		w.awaitEvent("shared", "[NoShare]", 10*time.Second)
		w.provision("local", plainClass, on("n2"))
	})
}

func TestShareThatBlocksItsHelperHoldsUpNoLocalVolume(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		old := w.provision("old", poolClass, on("n1"))
		w.provision("doomed", sharedClass, on("n1"))
		// As a kubelet does that waits for a dead server, this one starts no helper that mounts the share.
		w.nodes["n1"].kubeletDown = true
		w.everyTick = append(w.everyTick, func() {
			for _, pod := range w.pods() {
				if pod.Status.Phase == "" && !strings.Contains(pod.Spec.Containers[0].Args[0], sharePath) {
					w.runHelper(w.node("n1"), &pod)
				}
			}
		})
		w.deleteClaim("doomed")
		w.addClaim("stuck", sharedClass, on("n1"))
		w.pass(2 * time.Second)
		w.deleteClaim("old")
		w.addClaim("new", poolClass, on("n1"))
		w.awaitBound("new", 5*time.Second)
		w.awaitGone(old, 5*time.Second)
	})
}

func TestSharedVolumeIsLeftAloneByEvacuationAndNodeLossAndRefusesCopies(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.setRecoveryParameter(sharedClass, "onNodeLoss", "recreate")
		w.recreateOnNodeLoss()
		pv := w.provision("data", sharedClass, on("n1"))
		w.provision("local", retainClass, on("n2"))
		w.addReplica("db-0", v1.ConditionFalse, "data")
		w.addClaim("from-share", immediateClass, cloning("data"))
		w.addClaim("onto-share", sharedClass, cloning("local"), on("n2"))
		w.awaitEvent("from-share", "is on a shared filesystem", 10*time.Second)
		w.awaitEvent("onto-share", "copies nothing onto a shared filesystem", 10*time.Second)

		w.setTaints("n1", names.EvacuateTaint)
		w.pass(time.Minute)
		if events := w.eventsOn(pv.Name) + w.eventsOn("data"); strings.Contains(events, "Warning") {
			t.Errorf("the evacuation has caused:\n%s", events)
		}
		if annotations := w.node("n3").Annotations; len(annotations) > 0 {
			t.Errorf("a node is held for a shared volume: %v", annotations)
		}
		w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Annotations[names.MoveTo] = "n2" })
		w.awaitEvent(pv.Name, "is on a shared filesystem", 10*time.Second)

		for _, name := range nodeNames {
			w.deleteNode(name)
		}
		w.pass(gracePeriod + time.Minute)
		if strings.Contains(w.eventsOn("data"), "this claim is deleted") || w.volume(pv.Name).UID != pv.UID {
			t.Errorf("the volume was not left alone:\n%s", w.eventsOn("data"))
		}
	})
}

func TestSnapshotOfASharedVolumeIsRefusedByName(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addShare()
		w.provision("data", sharedClass, on("n1"))
		w.addSnapshot("nightly", "data", "")
		w.awaitEvent("nightly", "is on a shared filesystem", 10*time.Second)
	})
}

func TestSharedVolumeIsKeptAndUndeleted(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		w.setRecoveryParameter(sharedClass, "keepDeleted", "1h")
		pv := w.provision("data", sharedClass, on("n1"))
		w.deleteClaim("data")
		w.awaitKept(pv)
		w.undelete(pv)
		w.expectData(pv, true)
	})
}

func TestShareIsMeasuredOnceFromANodeThatHasIt(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		pv := w.provision("a", sharedClass, on("n1"))
		w.provision("b", sharedClass, on("n1"))
		w.setShare(unmounted, "n1")
		w.monitorEachMinute()
		w.pass(110 * time.Second)
		var nodes []string
		for _, helper := range w.helpersFor("measure") {
			nodes = append(nodes, helper.Spec.NodeName)
		}
		if !slices.Equal(nodes, []string{"n1", "n2", "n2"}) || strings.Contains(w.eventsOn("a"), "Warning") {
			t.Errorf("helpers went to %q, and the claim has the events:\n%s", nodes, w.eventsOn("a"))
		}
		w.setShare(unmounted, nodeNames...)
		w.awaitEvent("a", "the share of "+sharePath+" is not mounted", time.Minute)
		w.expectData(pv, true)
	})
}

func TestEmptyOrphanOnAShareIsRemovedAndAFullOneReported(t *testing.T) {
	inWorldWithShare(t, func(w *world) {
		empty, full := w.provision("empty", sharedClass, on("n1")), w.provision("full", sharedClass, on("n2"))
		live := w.provision("live", sharedClass, on("n3"))
		w.empty(empty)
		w.empty(live)
		w.kill()
		for name, pv := range map[string]*v1.PersistentVolume{"empty": empty, "full": full} {
			w.deleteClaim(name)
			w.forgetVolume(pv)
		}
		w.provokeScans()
		w.awaitEvent("n2", "Directories without a PV are left alone (1, such as "+volume.PathOf(full), time.Minute)
		if found := volumeDirs(filepath.Dir(w.dirOf(live))); len(found) != 2 || slices.Contains(found, filepath.Base(w.dirOf(empty))) {
			t.Errorf("the share holds %q", found)
		}
	})
}

func TestRanchersShareIsServedAndItsOldVolumesAreDeletedWhereItIsMounted(t *testing.T) {
	for name, config := range map[string]string{
		"for all classes": `{"sharedFileSystemPath": "` + sharePath + `"}`,
		"for one class":   `{"storageClassConfigs": {"` + oldClass + `": {"sharedFileSystemPath": "` + sharePath + `/"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			inWorldWithShare(t, func(w *world) {
				w.takeOverWith(config)
				old := w.inheritIn("old", w.nodes["n1"].bays[sharePath], nil)
				w.setShare(unmounted, nodeNames...)
				w.deleteClaim("old")
				w.pass(gracePeriod + time.Minute)
				w.awaitEvent(old.Name, "[NoShare]", 0)
				w.setShare(healthy, "n3")
				w.awaitGone(old, 5*time.Minute)
				w.expectData(old, false)

				// The old provisioner's volumes belong to root.
				w.setRecoveryParameter(oldClass, "owner", fmt.Sprint(os.Getuid()))
				w.setRecoveryParameter(oldClass, "group", fmt.Sprint(os.Getgid()))
				if pv := w.provision("new", oldClass, on("n3")); !volume.IsShared(pv) || filepath.Dir(volume.PathOf(pv)) != sharePath {
					t.Errorf("the new volume is at %s, for %s", volume.PathOf(pv), volume.DescribeAffinity(pv.Spec.NodeAffinity))
				}
			})
		})
	}
}
