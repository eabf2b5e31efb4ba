//go:build linux

package modeltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// moveActions are those of a history in which apps write to their volumes all the time.
var moveActions = []action{
	{8, onApp((*history).askForAMove)},
	{2, onApp(func(h *history, a *app, dice *rand.Rand) { h.cancel(pick(dice, a.claims)) })},
	{2, (*history).evacuateForAWhile},
	{2, onApp((*history).harmAPod)},
	{1, onApp(func(h *history, a *app, dice *rand.Rand) {
		if dice.IntN(2) == 0 {
			h.removeApp(a)
		}
	})},
	{1, onApp(func(h *history, a *app, dice *rand.Rand) { h.grow(h.claim(pick(dice, a.claims))) })},
	{1, (*history).changeTaints},
	{4, (*history).harmAHelper},
	{1, (*history).takeADiskAway},
	{1, (*history).cutTheNetwork},
	{1, (*history).harmANode},
	{3, (*history).harmTheController},
	{2, (*history).harmTheAPIServer},
}

// These are longer than the others, so there are fewer.
func TestRandomHistoriesOfMoves(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*histories+9)/10; seed++ {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { inMoveWorld(t, seed, func(w *world) { liveWithMoves(w, seed) }) }) {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run RandomHistoriesOfMoves -seed %d -histories 1", seed)
		}
	}
}

// workloadActions are those of a history in which workloads are idle, or are Jobs, or cannot be scheduled everywhere.
var workloadActions = []action{
	{10, func(h *history, dice *rand.Rand) { h.askForAMove(pick(dice, h.apps), dice) }},
	{1, func(h *history, dice *rand.Rand) { h.cancel(pick(dice, pick(dice, h.apps).claims)) }},
	{3, (*history).evacuateForAWhile},
	{3, (*history).scaleAWorkload},
	{4, func(h *history, dice *rand.Rand) { h.pass(seconds(dice, 30)) }},
	{2, (*history).harmAHelper},
	{2, (*history).harmTheController},
	{1, (*history).harmTheAPIServer},
}

func TestRandomHistoriesLeaveNoWorkloadWorseOff(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*histories+49)/50; seed++ {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { inMoveWorld(t, seed, func(w *world) { liveWithWorkloads(w, seed) }) }) {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run NoWorkloadWorseOff -seed %d -histories 1", seed)
		}
	}
}

func liveWithWorkloads(w *world, seed uint64) {
	h, dice := &history{world: w}, rand.New(rand.NewPCG(seed, 0))
	h.startWorkload(sleeper, retainClass, "n1", 2, workload{only: []string{"n1", "n3"}})
	h.startWorkload("nightly", retainClass, "n1", 2, workload{runsFor: 15 * time.Second})
	h.startWorkload("picky", plainClass, "n1", 1, workload{shuns: []string{"n2"}})
	h.act(dice, workloadActions)

	h.heal()
	// A request for a place that cannot be had waits for ever, as it should.
	for _, claim := range slices.Concat(h.apps[0].claims, h.apps[2].claims) {
		h.cancel(claim)
	}
	h.apps[1].stopped = true
	h.awaitMovesEnded()
	h.expectNoneWorseOff()
}

// sleeper is the workload that is scaled down and up.
const sleeper = "sleeper"

func (h *history) scaleAWorkload(*rand.Rand) {
	a := h.apps[0]
	h.note("%s is stopped: %v", sleeper, !a.stopped)
	if a.stopped = !a.stopped; a.stopped {
		h.deletePod(a)
	}
}

func liveWithMoves(w *world, seed uint64) {
	h, dice := &history{world: w}, rand.New(rand.NewPCG(seed, 0))
	h.startApp("a", poolClass, "n1", 2)
	h.startApp("b", poolClass, "n1", 1)
	h.startApp("c", immediateClass, "n2", 1)
	h.act(dice, moveActions)

	h.heal()
	h.awaitMovesEnded()
}

func onApp(do func(*history, *app, *rand.Rand)) func(*history, *rand.Rand) {
	return func(h *history, dice *rand.Rand) {
		if a := pick(dice, h.apps); !a.stopped {
			do(h, a, dice)
		}
	}
}

func (h *history) askForAMove(a *app, dice *rand.Rand) {
	h.ask(pick(dice, a.claims), move.Request{To: pick(dice, append([]string{names.AnyNode}, nodeNames...))})
}

func (h *history) evacuateForAWhile(dice *rand.Rand) {
	node := pick(dice, nodeNames)
	h.setEvacuating(node, true)
	h.after(seconds(dice, 60), func() { h.setEvacuating(node, false) })
}

func (h *history) harmAPod(a *app, dice *rand.Rand) {
	if a.lingers = seconds(dice, 20); dice.IntN(2) == 0 {
		h.forceDelete(a)
	} else {
		h.deletePod(a)
	}
}

// takeADiskAway brings the disk back, since no move could save the data of a drive that is lost.
func (h *history) takeADiskAway(dice *rand.Rand) {
	node, base := pick(dice, nodeNames), pick(dice, basePaths)
	h.setDisk(node, base, pick(dice, []diskState{unmounted, failing, unmountable}))
	h.after(seconds(dice, 60), func() { h.setDisk(node, base, healthy) })
}

func (h *history) cutTheNetwork(dice *rand.Rand) {
	h.note("the network is cut")
	h.networkCut = true
	h.after(time.Minute+seconds(dice, 60), func() { h.networkCut = false })
}
