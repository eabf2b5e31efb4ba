//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// startImport does what the plugin does. The app that it returns is the judge: it must find the three writes that the directory has.
func (w *world) startImport(name, class, from, to string, edits ...claimEdit) *app {
	w.t.Helper()
	w.note("%s is imported from %s to %s", name, from, to)
	original := filepath.Join(w.hostPath(from, "/srv/"+name), "log")
	w.must(errors.Join(os.MkdirAll(filepath.Dir(original), 0o755), os.WriteFile(original, []byte("..."), 0o600)))
	w.t.Cleanup(func() {
		if data, _ := os.ReadFile(original); string(data) != "..." {
			w.t.Errorf("the original of %s is now %q", name, data)
		}
	})
	a := &app{name: name, claims: []string{name}, acknowledged: 3}
	w.addApp(a)
	entry := move.ImportEntry{ID: name, Job: move.Import{Namespace: claimNamespace, Claim: name, From: from, Directory: "/srv/" + name, To: to}}
	entry.Enter(move.Checking)
	_, err := move.Imports(w.admin, helperNamespace).Save(w.t.Context(), entry)
	w.must(err)
	w.addClaim(name, class, append(edits, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = move.ImportedVolume(name) })...)
	return a
}

func (w *world) isImporting(name string) bool {
	has, err := move.Imports(w.admin, helperNamespace).Has(w.t.Context(), name)
	w.must(err)
	return has
}

// atEachStepOfAnImport stages a harm at each point of an import, on one node and across two, until harm says that it was over by then.
// harm calls start when it is ready.
func atEachStepOfAnImport(t *testing.T, harm func(w *world, start func() *app, to string, n int) (wasOver bool)) {
	for _, to := range []string{"n1", "n2"} {
		for n, wasOver := 0, false; !wasOver && !t.Failed(); n++ {
			t.Run(fmt.Sprint(to, "/", n), func(t *testing.T) {
				inWorld(t, uint64(n), func(w *world) {
					start := func() *app { return w.startImport("data", poolClass, "n1", to) }
					if wasOver = harm(w, start, to, n); wasOver && n < 3 {
						t.Errorf("the import had only %d steps", n)
					}
				})
			})
		}
	}
}

func TestImportOutlastsTheControllersDeathAtEveryWrite(t *testing.T) {
	atEachStepOfAnImport(t, func(w *world, start func() *app, to string, n int) bool {
		first := w.controller
		first.writesLeft.Store(int64(n + 1))
		a := start()
		w.awaitMovesEnded()
		w.expectOn(a, to)
		return w.controller == first
	})
}

func TestImportOutlastsAnyMishapOfEveryHelper(t *testing.T) {
	for _, fate := range []mishap{killed, mute, vanishes, late} {
		t.Run(string(fate), func(t *testing.T) {
			atEachStepOfAnImport(t, func(w *world, start func() *app, to string, n int) bool {
				w.mishaps = append(make([]mishap, n), fate)
				a := start()
				w.awaitMovesEnded()
				w.expectOn(a, to)
				return len(w.mishaps) > 0
			})
		})
	}
}

func TestImportEndsWholeOrLeavesNothingWhateverHappensInAnySecond(t *testing.T) {
	for name, harm := range map[string]func(w *world, a *app, to string){
		"the claim is deleted": func(w *world, a *app, _ string) { w.removeApp(a) },
		"the source stops":     func(w *world, _ *app, _ string) { w.stopNode("n1", time.Minute) },
		"the target stops":     func(w *world, _ *app, to string) { w.stopNode(to, time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			atEachStepOfAnImport(t, func(w *world, start func() *app, to string, n int) bool {
				a := start()
				w.pass(time.Duration(n) * time.Second)
				wasOver := !w.isImporting("data")
				w.step(func() { harm(w, a, to) })
				w.awaitMovesEnded()
				return wasOver
			})
		})
	}
}

var importActions = []action{
	{5, func(h *history, dice *rand.Rand) {
		h.startImport(fmt.Sprint("i", len(h.apps)), pick(dice, []string{plainClass, immediateClass}), pick(dice, nodeNames), pick(dice, nodeNames))
	}},
	{2, onApp(func(h *history, a *app, _ *rand.Rand) { h.removeApp(a) })},
	{1, (*history).changeTaints},
	{5, (*history).harmAHelper},
	{1, (*history).takeADiskAway},
	{1, (*history).cutTheNetwork},
	{1, (*history).harmANode},
	{3, (*history).harmTheController},
	{2, (*history).harmTheAPIServer},
}

func TestRandomHistoriesOfImports(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*histories+39)/40; seed++ {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { inWorld(t, seed, func(w *world) { liveWithImports(w, seed) }) }) {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run RandomHistoriesOfImports -seed %d -histories 1", seed)
		}
	}
}

func liveWithImports(w *world, seed uint64) {
	h := &history{world: w}
	h.startImport("first", poolClass, "n1", "n2")
	h.act(rand.New(rand.NewPCG(seed, 0)), importActions)
	h.heal()
	// A disk that has come back with a reservation is noticed by the next helper that mounts it.
	for _, node := range nodeNames {
		h.addClaim("next-on-"+node, poolClass, on(node))
	}
	h.awaitMovesEnded()
}

func TestImportIsRefusedWhatANewClaimIs(t *testing.T) {
	for want, start := range map[string]func(*world){
		"matches both n2 and n3": func(w *world) {
			w.step(func() {
				w.editNode("n3", func(node *v1.Node) { node.Labels[v1.LabelHostname] = w.node("n2").Labels[v1.LabelHostname] })
			})
			w.startImport("data", plainClass, "n1", "n2")
		},
		"is above the limit of 1Pi": func(w *world) {
			w.startImport("data", plainClass, "n1", "n2", func(claim *v1.PersistentVolumeClaim) {
				claim.Spec.Resources.Requests[v1.ResourceStorage] = resource.MustParse("9Ei")
			})
		},
	} {
		inWorld(t, 1, func(w *world) {
			start(w)
			w.awaitEvent("data", want, 5*time.Second)
			if len(w.helpers) > 0 {
				t.Errorf("%s: a helper ran", want)
			}
		})
	}
}

func TestImportIntoAReplacedProvisionersClassGetsNoMountOptions(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.takeOver()
		w.step(func() {
			w.addClass("ignored-options", map[string]string{}, func(class *storagev1.StorageClass) {
				class.Provisioner, class.Parameters, class.MountOptions = oldProvisioner, nil, []string{"nfsvers=4"}
			})
		})
		a := w.startImport("data", "ignored-options", "n1", "n1")
		w.awaitMovesEnded()
		if options := w.volumesOf(a)[0].Spec.MountOptions; len(options) > 0 {
			t.Errorf("the PV has the mount options %q", options)
		}
	})
}

func TestImportEndsIfItsVolumeIsDeletedBeforeTheCommitIsHeardOf(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		// The fourth helper commits.
		w.mishaps = []mishap{none, none, none, mute, mute, mute, mute, mute}
		a := w.startImport("data", plainClass, "n1", "n1")
		w.awaitEvent("data", "cannot record", time.Minute)
		w.removeApp(a)
		w.awaitMovesEnded()
	})
}
