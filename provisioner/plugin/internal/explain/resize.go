package explain

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// anySize is the annotation that a refusal names where only the size of the filesystem stands in the way.
const anySize = "parameters.anynode.io/overcommit=unlimited"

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
				"anynode", "disks").For(nodesIn(message)...), askForLess(claim), move)
		if strings.Contains(words, anySize) {
			f = f.fix(kubectl.Run("Or, if such a size is meant, let the class allow any. Run this without --dry-run:",
				"annotate", "--dry-run=server", "storageclass", storagehelpers.GetPersistentVolumeClaimClass(claim), anySize))
		}
	case errcode.InvalidClaim:
		f = problem(ResizeRefused, "The volume cannot grow to such a size.").fix(askForLess(claim))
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

// askForLess gives the least that the API server accepts in a round size: a request must stay above the claim's capacity.
func askForLess(claim *v1.PersistentVolumeClaim) kubectl.Step {
	least := resource.NewQuantity(claim.Status.Capacity.Storage().Value()+1<<20, resource.BinarySI)
	return kubectl.Patch("From Kubernetes 1.34, this lowers the request again. Any size above the present one will do:",
		claimTarget(claim), kubectl.At("spec.resources.requests.storage", least.String()))
}
