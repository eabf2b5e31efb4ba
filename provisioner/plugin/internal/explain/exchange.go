package explain

import (
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// isExchanged says whether the job that holds the PV is a rollback or an undelete. Of several claims, only the first tells.
func isExchanged(pv *v1.PersistentVolume) bool {
	request, _ := exchange.RequestOf(pv)
	return request != nil && request.ID == pv.Annotations[names.Moving]
}

func exchanging(w *world, claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) []Finding {
	f := normal(InProgress, "A rollback or an undelete is giving the claim other data. Its pods start again when that is done or undone.")
	if last := w.lastOf(claim, names.ReasonExchangeWaiting); w.holdsUp(last) {
		f = problem(MoveWaiting, "A rollback or an undelete is giving the claim other data, and waits.").detail("%s", last.Message)
	} else if down := w.controllerProblem(); down != nil {
		return down
	}
	return one(w.locate(f, pv))
}
