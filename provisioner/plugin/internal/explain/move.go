package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

var seeMoves = kubectl.Run("See how far it is:", "anynode", "moves")

// lastOfMove returns the latest event of the claim's moves, or nil. A move repeats why it waits, and says when it goes on.
func (w *world) lastOfMove(claim *v1.PersistentVolumeClaim) *v1.Event {
	return w.lastOf(claim, names.ReasonMoveStarted, names.ReasonMoveWaiting, names.ReasonMoveStopsPods, names.ReasonMoved, names.ReasonMoveUndone)
}

// moving covers the time in which a move keeps the volume's pods from starting.
func moving(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	pv := w.objects.Volume(claim.Spec.VolumeName)
	if pv == nil || !volume.IsParked(pv) {
		return nil
	}
	if isExchanged(pv) {
		return exchanging(w, claim, pv)
	}
	f := normal(InProgress, "The volume is being moved, and its pods start again when the last of its data is copied.")
	if last := w.lastOfMove(claim); w.holdsUp(last) {
		f = problem(MoveWaiting, "The volume is being moved, and the move waits. No pod can start on it meanwhile.").detail("%s", last.Message)
	} else if down := w.controllerProblem(); down != nil {
		return down
	}
	return one(w.locate(f, pv).fix(seeMoves))
}

// moveAhead covers a move that has been asked for, and has not stopped the pods.
func moveAhead(w *world, claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) []Finding {
	if !volume.IsMoving(pv) && move.RequestOf(pv).To == "" && !w.isEvacuated(pv) || volume.IsParked(pv) {
		return nil
	}
	if isExchanged(pv) {
		return exchanging(w, claim, pv)
	}
	f := normal(InProgress, "The volume is to be moved. Its pods run until most of its data is copied.")
	if last := w.lastOfMove(claim); w.holdsUp(last) {
		f = problem(MoveWaiting, "The volume is to be moved, and the move waits. Its data is where it was.").detail("%s", last.Message)
	}
	return one(w.locate(f, pv).fix(seeMoves))
}

func (w *world) isEvacuated(pv *v1.PersistentVolume) bool {
	if !move.IsOurs(pv, w.Install.Takeover) {
		return false
	}
	// This is asked of every PV, and nearly always no node is being evacuated.
	if !slices.ContainsFunc(w.nodes, move.IsEvacuating) {
		return false
	}
	node, err := move.NodeOf(pv, w.Install.Takeover, w.nodes)
	return err == nil && move.IsEvacuating(node)
}

// importing covers a claim whose PV an import is yet to make.
func importing(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if _, waits := move.AwaitedImport(claim); !waits || w.objects.Volume(claim.Spec.VolumeName) != nil {
		return nil
	}
	if down := w.controllerProblem(); down != nil {
		return down
	}
	f := normal(InProgress, "A directory is being imported into the claim, which is bound once the copy is done.")
	if last := w.lastOf(claim, names.ReasonImportWaiting); w.holdsUp(last) {
		f = problem(MoveWaiting, "A directory is to be imported into the claim, and the import waits.").detail("%s", last.Message)
	}
	return one(f.fix(seeMoves))
}
