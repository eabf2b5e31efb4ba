//go:build linux

package modeltest

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

var (
	firstSeed = flag.Uint64("seed", 1, "seed of the first random history")
	histories = flag.Uint64("histories", 200, "number of random histories")
)

const actionsInAHistory = 40

// A seed fixes the actions and their times. The order in which the controller's
// goroutines run within one instant is Go's, so a rare failure may need -count.
func TestRandomHistories(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { inWorld(t, seed, func(w *world) { live(w, seed) }) }) {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run RandomHistories -seed %d -histories 1", seed)
		}
	}
}

// history is a world, and the state of the dice that act on it.
type history struct {
	*world
	claimsMade int
	tookOver   bool
	// unsigned has the inherited PVs that do not name the old controller as their writer.
	unsigned []string
}

// action gets dice of its own, so that how it uses them cannot change the next action.
type action struct {
	weight int
	do     func(*history, *rand.Rand)
}

var actions = []action{
	{10, (*history).makeClaim},
	{6, onClaim(func(h *history, claim *v1.PersistentVolumeClaim) { h.deleteClaim(claim.Name) })},
	{2, onBoundClaim((*history).grow)},
	{1, onBoundClaim((*history).restore)},
	{1, onBoundClaim(func(h *history, claim *v1.PersistentVolumeClaim) { h.deleteVolume(claim.Spec.VolumeName) })},
	{1, (*history).retainAVolume},
	{2, (*history).changeMind},
	{2, (*history).makeClone},
	{2, (*history).inheritAVolume},
	{3, (*history).changeTaints},
	{6, (*history).harmAHelper},
	{2, (*history).harmADisk},
	{1, (*history).harmANode},
	{2, (*history).harmTheController},
	{2, (*history).harmTheAPIServer},
}

func live(w *world, seed uint64, more ...action) {
	h, dice := &history{world: w}, rand.New(rand.NewPCG(seed, 0))
	h.bareDrives = seed%2 == 0
	if h.tookOver = dice.IntN(3) == 0; h.tookOver {
		h.takeOver()
	}
	h.act(dice, append(more, actions...))

	h.heal()
	settled := func() error { return errors.Join(h.unsettled(), h.leaks()) }
	h.await(gracePeriod+5*time.Minute, func() error {
		h.releaseUnseenVolumes()
		return settled()
	})
	if clear(h.hidden); h.leaks() != nil {
		h.note("a scan is forced")
		h.provokeScans()
		h.await(time.Minute, settled)
	}
	h.judgeDisks()
}

func (h *history) act(dice *rand.Rand, actions []action) {
	var weighted []action
	for _, a := range actions {
		for range a.weight {
			weighted = append(weighted, a)
		}
	}
	for range actionsInAHistory {
		a, own := pick(dice, weighted), rand.New(rand.NewPCG(dice.Uint64(), 0))
		h.step(func() { a.do(h, own) })
		for range dice.IntN(4) {
			h.tick()
			h.reviveController(dice.IntN(4) == 0)
		}
	}
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func onClaim(do func(*history, *v1.PersistentVolumeClaim)) func(*history, *rand.Rand) {
	return func(h *history, dice *rand.Rand) {
		if claims := h.claims(); len(claims) > 0 {
			do(h, new(pick(dice, claims)))
		}
	}
}

func onBoundClaim(do func(*history, *v1.PersistentVolumeClaim)) func(*history, *rand.Rand) {
	return onClaim(func(h *history, claim *v1.PersistentVolumeClaim) {
		if claim.Status.Phase == v1.ClaimBound && h.volume(claim.Spec.VolumeName) != nil {
			do(h, claim)
		}
	})
}

func (h *history) makeClaim(dice *rand.Rand) {
	h.claimsMade++
	h.addClaim(fmt.Sprintf("c%02d", h.claimsMade), pick(dice, []string{plainClass, poolClass, poolClass, retainClass, immediateClass}),
		gibibytes(1+dice.IntN(8)))
}

func (h *history) makeClone(dice *rand.Rand) {
	onBoundClaim(func(h *history, source *v1.PersistentVolumeClaim) {
		h.claimsMade++
		h.addClaim(fmt.Sprintf("c%02d", h.claimsMade), immediateClass, cloning(source.Name), func(claim *v1.PersistentVolumeClaim) {
			claim.Spec.Resources = source.Spec.Resources
		})
	})(h, dice)
}

// dropHopelessClones deletes the claims that wait for a source which they can no longer get.
func (h *history) dropHopelessClones() {
	for _, claim := range h.claims() {
		if claim.Spec.DataSource == nil || claim.Status.Phase == v1.ClaimBound {
			continue
		}
		source := h.claim(claim.Spec.DataSource.Name)
		if source == nil || source.DeletionTimestamp != nil || source.Spec.Resources.Requests.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) > 0 {
			h.deleteClaim(claim.Name)
		} else if pv := h.volume(source.Spec.VolumeName); pv == nil || !h.isInABay(h.dirOf(pv)) || !canBeCloned(pv) {
			h.deleteClaim(claim.Name)
		}
	}
}

func canBeCloned(pv *v1.PersistentVolume) bool {
	return pv.Spec.StorageClassName != oldClass && pv.Spec.StorageClassName != sharedClass
}

func (h *history) inheritAVolume(dice *rand.Rand) {
	if name := pick(dice, nodeNames); h.tookOver && h.node(name) != nil && h.nodes[name].bays[basePaths[0]].state == healthy {
		h.claimsMade++
		if pv := h.inherit(fmt.Sprintf("c%02d", h.claimsMade), name); dice.IntN(2) == 0 {
			h.signAsOldController(pv)
		} else {
			h.unsigned = append(h.unsigned, pv.Name)
		}
	}
}

// releaseUnseenVolumes does as the event says on an unsigned PV whose claim went before the controller
// saw it Bound. Nothing tells that from a restored PV, so it must have been kept, with that event.
func (h *history) releaseUnseenVolumes() {
	for _, name := range h.unsigned {
		pv := h.volume(name)
		if pv == nil || pv.Status.Phase != v1.VolumeReleased || pv.Annotations[names.SeenBound] == string(pv.UID) {
			continue
		}
		if strings.Contains(h.eventsOn(name), fmt.Sprintf("kubectl annotate --overwrite pv %s %s=%s", name, names.SeenBound, pv.UID)) {
			h.note("an admin lets PV %s be deleted", name)
			h.editVolume(name, func(pv *v1.PersistentVolume) {
				metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.SeenBound, string(pv.UID))
			})
		}
	}
}

// changeMind deletes a claim, and wants its data back at some point of the delete.
func (h *history) changeMind(dice *rand.Rand) {
	onBoundClaim(func(h *history, claim *v1.PersistentVolumeClaim) {
		h.deleteClaim(claim.Name)
		h.after(seconds(dice, pick(dice, []int{3, 20})), func() { h.retain(claim.Spec.VolumeName) })
	})(h, dice)
}

func (h *history) grow(claim *v1.PersistentVolumeClaim) {
	if *claim.Spec.StorageClassName == oldClass {
		return
	}
	h.note("claim %s grows", claim.Name)
	h.editClaim(claim.Name, gibibytes(int(claim.Spec.Resources.Requests.Storage().Value()>>30)+2))
}

func (h *history) restore(claim *v1.PersistentVolumeClaim) {
	// A PV that is restored within half a minute of its making cannot be told from a new one.
	if pv := h.volume(claim.Spec.VolumeName); pv.DeletionTimestamp == nil && time.Since(pv.CreationTimestamp.Time) > 35*time.Second {
		h.restoreFromBackup(claim)
	}
}

func (w *world) deleteVolume(name string) {
	w.note("PV %s is deleted", name)
	w.must(w.volumesAPI().Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

func (w *world) retain(name string) {
	w.note("PV %s is set to Retain", name)
	w.editVolume(name, func(pv *v1.PersistentVolume) {
		pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
		w.retained.Insert(w.dirOf(pv))
	})
}

func (h *history) retainAVolume(dice *rand.Rand) {
	if volumes := h.volumes(); len(volumes) > 0 {
		h.retain(pick(dice, volumes).Name)
	}
}

func (h *history) changeTaints(dice *rand.Rand) {
	h.setTaints(pick(dice, nodeNames), pick(dice, [][]string{{}, {"a"}, {"b"}, {"a", "b"}, {forbiddenKey}, {v1.TaintNodeUnreachable}})...)
}

func (h *history) harmAHelper(dice *rand.Rand) {
	h.mishaps = append(h.mishaps, pick(dice, []mishap{killed, killed, mute, vanishes, late, pulledTooLate, slow, slow, overlapping, overlapping}))
}

func (h *history) harmADisk(dice *rand.Rand) {
	node, base := pick(dice, nodeNames), pick(dice, basePaths)
	if dice.IntN(4) == 0 {
		h.swapDrive(node, base)
		return
	}
	h.setDisk(node, base, pick(dice, []diskState{unmounted, failing, unmountable, hung}))
	h.after(seconds(dice, 60), func() {
		h.mayHideStrays(h.nodes[node].bays[base].driveDir())
		h.setDisk(node, base, healthy)
	})
}

func (h *history) harmANode(dice *rand.Rand) {
	name := pick(dice, nodeNames)
	if h.node(name) != nil && dice.IntN(2) == 0 {
		h.deleteNode(name)
		h.after(seconds(dice, 60), func() {
			h.mayHideStrays(h.nodes[name].drives()...)
			h.registerNode(name)
		})
		return
	}
	h.note("the kubelet of %s is down", name)
	h.nodes[name].kubeletDown = true
	h.after(seconds(dice, 60), func() { h.nodes[name].kubeletDown = false })
}

func (h *history) harmTheController(dice *rand.Rand) {
	switch {
	case h.controller == nil:
	case dice.IntN(4) == 0:
		h.stop()
	default:
		h.controller.writesLeft.Store(int64(1 + dice.IntN(10)))
	}
}

func (h *history) harmTheAPIServer(dice *rand.Rand) {
	line := h.controller
	switch {
	case line == nil:
	case dice.IntN(2) == 0:
		h.note("the API server is away")
		line.away.Store(true)
		h.after(seconds(dice, 20), func() { line.away.Store(false) })
	default:
		h.note("the caches lag")
		line.lag.Store(int64(seconds(dice, 3)))
		h.after(seconds(dice, 20), func() { line.lag.Store(0) })
	}
}

func seconds(dice *rand.Rand, most int) time.Duration {
	return time.Duration(1+dice.IntN(most)) * time.Second
}

func (h *history) reviveController(now bool) {
	if h.controller != nil && h.controller.dead.Load() {
		h.kill()
	}
	if h.controller == nil && now {
		for _, node := range h.nodes {
			h.mayHideStrays(node.drives()...)
		}
		h.startController()
	}
}

// heal ends the faults, and gives every claim room.
func (h *history) heal() {
	h.note("the faults end")
	for len(h.later) > 0 {
		h.tick()
	}
	h.mishaps = nil
	if h.controller != nil {
		h.controller.writesLeft.Store(0)
	}
	h.reviveController(true)
	h.dropHopelessClones()
	for _, name := range nodeNames {
		h.setTaints(name)
		for _, b := range h.nodes[name].bays {
			b.size = 1 << 40
		}
	}
}

// provokeScans restarts the controller with a helper left behind on each node.
func (w *world) provokeScans() {
	w.kill()
	w.leaveHelpers()
	w.startController()
	w.tick()
}

func (w *world) leaveHelpers() {
	for _, node := range nodeNames {
		w.must(w.api.Add(&v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: helperNamespace, Name: "left-on-" + node, Labels: map[string]string{names.HelperLabel: names.ByController},
			},
			Spec:   v1.PodSpec{NodeName: node},
			Status: v1.PodStatus{Phase: v1.PodSucceeded},
		}))
	}
}
