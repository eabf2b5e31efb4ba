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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

func inSnapshotWorld(t *testing.T, test func(*snapshotWorld)) {
	t.Helper()
	inWorld(t, 1, func(w *world) { test(w.withSnapshots()) })
}

func (w *world) expectFile(dir, name, want string) {
	w.t.Helper()
	if data, err := os.ReadFile(filepath.Join(dir, name)); string(data) != want {
		w.t.Errorf("%s in %s has %q (%v), want %q", name, dir, data, err, want)
	}
}

func (w *snapshotWorld) awaitNoContent(limit time.Duration) {
	w.t.Helper()
	w.await(limit, func() error { return complain(len(w.contents()) > 0, "a content is left") })
}

func (w *world) deleteWorkloadPod(name string) {
	w.must(w.admin.CoreV1().Pods(claimNamespace).Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

func TestSnapshotOutlivesItsSourceAndIsRestoredOnAnyNode(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		source := w.addSource()
		w.addSnapshot("nightly", "source", "")
		dir := w.awaitSnapshot("nightly")
		w.must(os.WriteFile(filepath.Join(w.dirOf(source), "original"), []byte("later"), 0o600))
		w.deleteClaim("source")
		w.awaitGone(source, time.Minute)
		w.provokeScans()
		w.pass(time.Minute)
		if events := w.eventsOn("n1") + w.eventsOn("nightly"); strings.Contains(events, "Warning") {
			t.Errorf("a sound snapshot has caused:\n%s", events)
		}

		for claim, node := range map[string]string{"here": "n1", "there": "n2"} {
			w.addPod("reader-"+claim, selecting(node), claim)
			pv := w.provision(claim, plainClass, restoring("nightly"), on(node))
			if w.expectFile(w.dirOf(pv), "original", "hello"); pv.Annotations[names.Node] != node {
				t.Errorf("claim %s is on %s", claim, pv.Annotations[names.Node])
			}
		}
		w.deleteSnapshot("nightly")
		w.awaitNoContent(time.Minute)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s is left", dir)
		}
		w.awaitEvent("n1", "which was snapshot shop/nightly of claim source", time.Second)
	})
}

func TestRetainedSnapshotKeepsItsData(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshotClass("retaining", snapshot.Retain, "")
		w.addSnapshot("nightly", "source", "retaining")
		dir := w.awaitSnapshot("nightly")
		w.deleteSnapshot("nightly")
		w.pass(time.Minute)
		w.must(w.snapshots.VolumeSnapshotContents().Delete(t.Context(), w.contents()[0].Name, metav1.DeleteOptions{}))
		w.awaitNoContent(time.Minute)
		w.expectFile(dir, "original", "hello")
	})
}

func TestDeletedContentKeepsDataThatASnapshotOrAnotherContentNeeds(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshot("nightly", "source", "")
		dir, original := w.awaitSnapshot("nightly"), w.contents()[0]
		w.must(w.snapshots.VolumeSnapshotContents().Delete(t.Context(), original.Name, metav1.DeleteOptions{}))
		w.pass(time.Minute)
		w.expectFile(dir, "original", "hello")

		twin := &snapshot.Content{ObjectMeta: metav1.ObjectMeta{Name: "twin", Annotations: original.Annotations}, Spec: original.Spec}
		twin.Spec.VolumeSnapshotRef = v1.ObjectReference{Namespace: "other", Name: "shared"}
		_, err := w.snapshots.VolumeSnapshotContents().Create(t.Context(), twin, metav1.CreateOptions{})
		w.must(err)
		w.tick()
		w.deleteSnapshot("nightly")
		w.await(time.Minute, func() error { return complain(len(w.contents()) > 1, "the content is left") })
		w.expectFile(dir, "original", "hello")
	})
}

func TestSnapshotOfAVolumeInUseWaitsAndHoldsItsClaim(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		source := w.addSource()
		w.addPod("db", v1.PodSpec{NodeName: "n1"}, "source")
		w.addSnapshotClass("waiting", snapshot.Delete, "wait")
		w.addSnapshot("nightly", "source", "waiting")
		w.awaitEvent("nightly", "pod db uses claim source", time.Minute)
		helpers := len(w.helpers)
		w.deleteClaim("source")
		w.pass(11 * time.Minute)
		if status := w.contents()[0].Status; *status.ReadyToUse || status.Error != nil || len(w.helpers) > helpers {
			t.Fatalf("it has %+v, after %d more helpers", status, len(w.helpers)-helpers)
		}
		if cause := snapshot.WaitingFor(w.contents()[0]); !strings.Contains(cause, "whileInUse") {
			t.Errorf("it waits for %q", cause)
		}
		w.deleteWorkloadPod("db")
		w.expectFile(w.awaitSnapshot("nightly"), "original", "hello")
		w.awaitGone(source, time.Minute)
	})
}

func TestSnapshotThatIsDeletedWhileItWaitsLeavesNothing(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addPod("db", v1.PodSpec{NodeName: "n1"}, "source")
		w.addSnapshotClass("retaining", snapshot.Retain, "wait")
		w.addSnapshot("nightly", "source", "retaining")
		w.awaitEvent("nightly", "pod db uses claim source", time.Minute)
		w.deleteSnapshot("nightly")
		w.awaitNoContent(time.Minute)
		if held := w.claim("source").Finalizers; len(held) > 0 {
			t.Errorf("the claim still has %v", held)
		}
	})
}

func TestCopiesOfAVolumeInUseAreWarnedOf(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addWriter("db", w.addSource())
		w.addSnapshotClass("live", snapshot.Delete, " Copy")
		w.addSnapshot("nightly", "source", "live")
		w.awaitSnapshot("nightly")
		w.provision("restored", plainClass, restoring("nightly"), on("n1"))
		for _, name := range []string{"nightly", "restored"} {
			w.awaitEvent(name, "file by file", time.Second)
		}
	})
}

func TestSnapshotThatCannotBeTakenSaysWhy(t *testing.T) {
	for event, stage := range map[string]func(*snapshotWorld){
		"no snapshot-controller": func(w *snapshotWorld) { w.noController = true; w.addSnapshot("nightly", "source", "") },
		"must be pause, wait or copy": func(w *snapshotWorld) {
			w.addSnapshotClass("typo", snapshot.Delete, "true")
			w.addSnapshot("nightly", "source", "typo")
		},
		"claim thief is not Bound": func(w *snapshotWorld) {
			w.addClaim("thief", plainClass, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = w.claim("source").Spec.VolumeName })
			w.addSnapshot("nightly", "thief", "default")
		},
		"[NoRoom]": func(w *snapshotWorld) {
			w.nodes["n1"].bays[basePaths[0]].size = 10 << 30
			w.addClass("tight", map[string]string{"paths": basePaths[0], "overcommit": "1"}, nil)
			w.provision("large", "tight", on("n1"), gibibytes(9))
			w.addSnapshot("nightly", "large", "")
		},
	} {
		t.Run(event, func(t *testing.T) {
			inSnapshotWorld(t, func(w *snapshotWorld) {
				w.addSource()
				stage(w)
				w.awaitEvent("nightly", event, time.Minute)
				if dir := w.snapshotDir(w.snapshot("nightly").UID); dir != "" {
					t.Errorf("%s was made", dir)
				}
			})
		})
	}
}

func TestOnlyItsOwnSnapshotGivesANamespaceTheData(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource(gibibytes(2))
		w.addSnapshot("nightly", "source", "")
		w.awaitSnapshot("nightly")
		w.addClaim("small", plainClass, restoring("nightly"), on("n1"))
		w.awaitEvent("small", "ask for at least", time.Minute)

		// The content now is another namespace's, and the snapshot here only says that it is bound to it.
		w.patchContent(w.contents()[0].Name, `{"spec":{"volumeSnapshotRef":{"namespace":"bank"}}}`)
		w.addClaim("thief", plainClass, restoring("nightly"), on("n1"), gibibytes(2))
		w.awaitEvent("thief", "belongs to another snapshot", time.Minute)
		w.addClaim("restored", plainClass, restoring("gone"), on("n1"))
		w.awaitEvent("restored", "it does not exist in namespace shop", time.Minute)
		if volumes := w.volumes(); len(volumes) != 1 {
			t.Errorf("%d PVs were made", len(volumes))
		}
	})
}

func TestDeletedSnapshotWaitsForANodeThatIsGone(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshot("nightly", "source", "")
		w.awaitSnapshot("nightly")
		w.deleteNode("n1")
		w.deleteSnapshot("nightly")
		if w.pass(gracePeriod - 5*time.Second); len(w.contents()) == 0 {
			t.Error("the content went before the grace period was over")
		}
		w.awaitEvent("nightly", "Dropped the snapshot", time.Minute)
		w.awaitNoContent(time.Second)
	})
}

func TestCloneThatWaitsForAPodSaysSoAndKeepsTheDataOfItsDeletedSource(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		source := w.addSource()
		for _, clone := range []string{"renamed", "unwanted"} {
			w.addClaim(clone, plainClass, cloning("source"))
			w.awaitEvent(clone, "Normal: Nothing has been copied from claim source yet", 5*time.Second)
		}
		w.deleteClaim("source")
		w.awaitEvent(source.Name, "[StillWanted]", time.Minute)
		if w.pass(time.Minute); strings.Contains(w.eventsOn("renamed"), "Warning") {
			t.Errorf("the clone has the events:\n%s", w.eventsOn("renamed"))
		}
		w.editClaim("renamed", on("n1"))
		w.expectCopy("renamed")
		w.deleteClaim("unwanted")
		w.awaitGone(source, 3*time.Minute)
	})
}

func TestCloneOfAClaimThatIsGoneGivesAWayOut(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.addClaim("backup", plainClass, cloning("source"))
		w.awaitEvent("backup", "Warning: Cannot clone claim source", 5*time.Second)
		w.editClaim("backup", on("n1"))
		if w.pass(time.Minute); w.claim("backup").Spec.VolumeName != "" || strings.Count(w.eventsOn("backup"), "without dataSource") < 2 {
			t.Errorf("the claim is bound, or its provisioner gives no way out:\n%s", w.eventsOn("backup"))
		}
	})
}

// livedSnapshot is a snapshot in a random history. Dir is set while it is ready and not deleted.
type livedSnapshot struct {
	name, volume, dir string
	uid               types.UID
}

// snapshotAClaim has a snapshot taken, perhaps restored, and deleted some time later.
func (w *snapshotWorld) snapshotAClaim(s *livedSnapshot, dice *rand.Rand) {
	claims := w.claims()
	if len(claims) == 0 {
		return
	}
	claim := pick(dice, claims)
	if claim.Status.Phase != v1.ClaimBound {
		return
	}
	w.addSnapshot(s.name, claim.Name, "default")
	s.volume, s.uid = claim.Spec.VolumeName, w.snapshot(s.name).UID
	restored, restoresAt := "from-"+s.name, seconds(dice, 20)
	w.after(restoresAt, func() { w.addClaim(restored, plainClass, restoring(s.name), gibibytes(40)) })
	w.after(restoresAt+seconds(dice, 60), func() {
		if copied := w.claim(restored); copied != nil && copied.Status.Phase != v1.ClaimBound {
			w.deleteClaim(restored)
		} else if copied != nil && w.volume(copied.Spec.VolumeName) != nil {
			_, err := os.Lstat(filepath.Join(w.dirOf(w.volume(copied.Spec.VolumeName)), "link-"+s.volume))
			w.must(err)
		}
		s.dir = ""
		w.deleteSnapshot(s.name)
	})
}

func TestRandomHistoriesKeepEachReadySnapshotAndLeakNone(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(1, *histories/10); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, seed, func(plain *world) {
				w, dice, lived := plain.withSnapshots(), rand.New(rand.NewPCG(seed, 2)), make([]livedSnapshot, 8)
				for i := range lived {
					lived[i].name = fmt.Sprint("s", i)
					w.after(seconds(dice, 60), func() { w.snapshotAClaim(&lived[i], dice) })
				}
				w.everyTick = append(w.everyTick, func() { w.judgeSnapshots(lived) })
				live(plain, seed)
				w.awaitNoContent(gracePeriod + time.Minute)
				for _, s := range lived {
					if dir := w.snapshotDir(s.uid); dir != "" && !strings.Contains(w.eventsOn(s.name), "Dropped the snapshot") {
						t.Errorf("%s is left", dir)
					}
				}
			})
		})
	}
}

func (w *snapshotWorld) judgeSnapshots(lived []livedSnapshot) {
	for i := range lived {
		s := &lived[i]
		if w.claim("from-"+s.name) == nil {
			// A copy whose claim is deleted just before its PV is saved has data, so it is left as an orphan.
			w.hidden.Insert(slices.DeleteFunc(w.strays(w.mountedDirs()), func(dir string) bool { return !strings.HasSuffix(dir, "from-"+s.name) })...)
		}
		if now := w.snapshot(s.name); now != nil && snapshot.IsReady(now) {
			if s.dir == "" {
				s.dir = w.snapshotDir(s.uid)
			}
			w.expectFile(s.dir, "data", s.volume)
		}
	}
}
