package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// notGrown is for a bound claim that asks for more than it has.
func notGrown(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	asked, has := claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage()
	pv := w.boundVolume(claim)
	if pv == nil || has.IsZero() || has.Cmp(*asked) >= 0 {
		return nil
	}
	var found []Finding
	switch message := w.resizeFailure(claim); {
	case message != "":
		found = w.resizeRefused(claim, message)
	case w.isOurs(claim):
		found = w.withoutController(claim)
	case volume.PathOf(pv) != "" && isHandWritten(pv):
		found = one(problem(ResizeRefused, "The volume cannot grow, since its PV was written by hand and no controller resizes it.").
			fix(kubectl.Say("If its disk has the room, raise the PV's spec.capacity.")))
	}
	if handedOver := w.lastOf(claim, "ExternalExpanding"); found == nil && volume.PathOf(pv) != "" && !w.isOurs(claim) &&
		handedOver != nil && w.isSettled(lastSeen(handedOver)) {
		found = one(problem(ResizeRefused, "The volume does not grow, since its provisioner has not taken the request up. Few that make directories do.").
			fix(kubectl.Say("A directory without a quota can use its whole disk already. For a claim that shows the new size, copy the data to a new one.")))
	}
	if found == nil {
		found = one(normal(InProgress, "The volume is being grown, and no failure was reported."))
	}
	for i := range found {
		found[i] = found[i].detail("Claim %s asks for %s, and stays usable at %s.", claim.Name, asked, has)
	}
	return found
}

// resizeFailure prefers the last event, and falls back on the condition, which outlasts events.
func (w *world) resizeFailure(claim *v1.PersistentVolumeClaim) string {
	if last := w.lastOf(claim, names.ReasonResizeFailed, names.ReasonResized); last != nil && last.Reason == names.ReasonResizeFailed {
		return last.Message
	}
	if i := slices.IndexFunc(claim.Status.Conditions, func(c v1.PersistentVolumeClaimCondition) bool {
		return c.Type == v1.PersistentVolumeClaimControllerResizeError || c.Type == v1.PersistentVolumeClaimNodeResizeError
	}); i >= 0 {
		return claim.Status.Conditions[i].Message
	}
	return ""
}

func (w *world) resizeRefused(claim *v1.PersistentVolumeClaim, message string) []Finding {
	move := moveStep("Or move the volume to a disk with room, where it then grows.", claim)
	var f Finding
	codes, words := errcode.Read(message)
	switch codes[0] {
	case errcode.Code(task.NoRoom):
		f = problem(ResizeRefused, "The volume cannot grow, since its disk has too little room.").fix(
			kubectl.Run("Ask for less, enlarge that disk, or delete volumes that have reserved it. Another disk in the class does not help. This shows the sizes:",
				"anynode", "disks").For(nodesIn(message)...), move)
	case errcode.ForeignVolume:
		f = problem(ResizeRefused, "The volume cannot grow, since another provisioner made it.").fix(
			kubectl.Say("Copy the data to a new claim of the size that you need."), move)
	case errcode.Other:
		f = problem(ResizeRefused, "The volume cannot grow, for the reason below.")
		f.apart = message
	default:
		return w.recognizeForVolume(message)
	}
	f.Nodes = nodesIn(message)
	return one(f.detail("%s", words))
}
