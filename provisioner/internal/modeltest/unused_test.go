//go:build linux

package modeltest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// lastHelperMounts says whether the kubelet has had to make the base path for the latest helper.
func (w *world) lastHelperMounts(path string) bool {
	return mountsPath(w.helpers[len(w.helpers)-1], path)
}

func mountsPath(helper *v1.Pod, path string) bool {
	return slices.ContainsFunc(requestOf(helper).Bases, func(base task.Base) bool { return base.Path == path })
}

func TestHelperMountsThePathsOfAnotherClassOnlyWhereThatHasBeenUsed(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		for _, class := range []string{poolClass, retainClass, immediateClass} {
			w.must(w.admin.StorageV1().StorageClasses().Delete(t.Context(), class, metav1.DeleteOptions{}))
		}
		w.addClass("weighing", map[string]string{"paths": basePaths[1], "overcommit": "1"}, nil)
		w.tick()
		if w.provision("first", "weighing", on("n1")); w.lastHelperMounts(basePaths[0]) {
			t.Errorf("%s was mounted before its class was used", basePaths[0])
		}

		// A snapshot reserves room without a PV.
		source := w.addSource()
		w.addSnapshot("nightly", "source", "")
		w.awaitSnapshot("nightly")
		w.deleteClaim("source")
		w.awaitGone(source, time.Minute)
		w.kill()
		w.startController()
		if w.provision("second", "weighing", on("n1")); !w.lastHelperMounts(basePaths[0]) {
			t.Errorf("%s was left out, though it has a snapshot", basePaths[0])
		}
	})
}

// Two base paths may share a filesystem, so the later job must see what the earlier has promised.
func TestQueuedCreateMountsThePathThatTheOneBeforeItWasTheFirstToUse(t *testing.T) {
	for name, harm := range map[string]func(*world){
		"with its answer":    func(*world) {},
		"without its answer": func(w *world) { w.mishaps = []mishap{mute} },
		"across a restart": func(w *world) {
			w.kill()
			w.nodes["n1"].kubeletDown = false
			w.runHelpers()
			w.startController()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				for _, class := range []string{poolClass, retainClass, immediateClass} {
					w.must(w.admin.StorageV1().StorageClasses().Delete(t.Context(), class, metav1.DeleteOptions{}))
				}
				w.addClass("weighing", map[string]string{"paths": basePaths[1], "overcommit": "1"}, nil)
				w.nodes["n1"].kubeletDown = true
				w.addClaim("first", plainClass, on("n1"))
				w.pass(time.Second)
				w.addClaim("second", "weighing", on("n1"))
				w.pass(time.Second)
				harm(w)
				w.nodes["n1"].kubeletDown = false
				w.awaitBound("second", time.Minute)
				w.expectMountedTogether(basePaths[1], basePaths[0])
			})
		})
	}
}

// expectMountedTogether looks at the first create that has the base path.
func (w *world) expectMountedTogether(path, other string) {
	w.t.Helper()
	creates := w.helpersFor("create")
	first := creates[slices.IndexFunc(creates, func(helper *v1.Pod) bool { return mountsPath(helper, path) })]
	if !mountsPath(first, other) {
		w.t.Errorf("helper %s has only %v", first.Name, requestOf(first).Bases)
	}
}

// A first claim takes three pods: one that cannot start, one that looks from above, and one that makes the volume.
func TestOnlyAClaimThatFitsMakesABasePathWhateverBefallsItsHelpers(t *testing.T) {
	harms := map[string]func(*world){"the controller dies": func(w *world) {
		w.kill()
		w.startController()
	}}
	for _, fate := range []mishap{killed, mute, vanishes, late} {
		harms["a helper "+string(fate)] = func(w *world) { w.mishaps = []mishap{fate} }
	}
	for name, harm := range harms {
		for pods := range 3 {
			t.Run(fmt.Sprintf("%s after %d pods", name, pods), func(t *testing.T) {
				inWorld(t, 1, func(w *world) {
					w.bareDrives, w.schedulerPaused = true, true
					w.addClaim("small", plainClass, on("n1"))
					w.addClaim("large", poolClass, gibibytes(11), on("n2"))
					w.await(time.Minute, func() error { return complain(len(w.helpers) < 2*(pods+1)-1, "too few helpers have started") })
					harm(w)
					w.awaitBound("small", 2*time.Minute)
					w.awaitEvent("large", "the volume needs 11Gi", 2*time.Minute)
					w.pass(2 * time.Minute)
					w.must(w.leaks())
					w.expectBasePaths("n1 " + basePaths[0])
				})
			})
		}
	}
}

func (w *world) expectBasePaths(want ...string) {
	w.t.Helper()
	var made []string
	for _, node := range nodeNames {
		for _, base := range basePaths {
			if w.nodes[node].bays[base].hasBasePath() {
				made = append(made, node+" "+base)
			}
		}
	}
	if !slices.Equal(made, want) {
		w.t.Errorf("the base paths %q exist, want %q", made, want)
	}
}
