package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// pair is a claim that no provisioner serves, with the existing PV that comes nearest to it.
type pair struct {
	// pv is nil if none is left.
	pv         *v1.PersistentVolume
	mismatches []mismatch
	// nodes are those of all the PVs that fit.
	nodes []*v1.Node
}

// pairUp gives each such claim a PV of its own, so that twelve fixes mend twelve PVs.
// PVs that fit are handed out first.
func (w *world) pairUp() {
	w.pairs = map[key]pair{}
	if !w.Saw(view.Volumes, view.Classes) {
		return
	}
	w.spare = filter(pointers(w.Volumes), isSpare)
	claims := filter(pointers(w.Claims), w.wantsExistingVolume)
	taken := map[*v1.PersistentVolume]bool{}
	for _, mustFit := range []bool{true, false} {
		for _, claim := range claims {
			if w.pairs[keyOf(claim)].pv != nil {
				continue
			}
			best := w.nearestVolume(claim, taken)
			if mustFit && len(best.mismatches) > 0 {
				continue
			}
			w.pairs[keyOf(claim)], taken[best.pv] = best, true
		}
	}
}

// isSpare leaves out a provisioner's PVs whose data is some other claim's. Those of
// an agent that publishes a node's disks ahead of any claim do count.
func isSpare(pv *v1.PersistentVolume) bool {
	return pv.DeletionTimestamp == nil && (isHandWritten(pv) || pv.Spec.ClaimRef == nil) &&
		(pv.Status.Phase == v1.VolumeAvailable || pv.Status.Phase == v1.VolumeReleased)
}

func isHandWritten(pv *v1.PersistentVolume) bool {
	return !metav1.HasAnnotation(pv.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned)
}

func (w *world) wantsExistingVolume(claim *v1.PersistentVolumeClaim) bool {
	name, storageClass := storagehelpers.GetPersistentVolumeClaimClass(claim), w.classOf(claim)
	switch {
	case claim.Status.Phase == v1.ClaimBound:
		return false
	case claim.Spec.VolumeName != "":
		return true
	case storageClass != nil:
		return storageClass.Provisioner == storagehelpers.NotSupportedProvisioner
	case name == "" && storagehelpers.PersistentVolumeClaimHasClass(claim):
		return true
	}
	// Hand-written PVs need no StorageClass object. A misspelt name is taken for theirs, unless it looks like a provisioner's class.
	meant := w.objects.Class(nearest(name, namesIn("", w.Classes)))
	mayBeMisspelt := name != "" && (meant == nil || meant.Provisioner == storagehelpers.NotSupportedProvisioner)
	return slices.ContainsFunc(w.spare, func(pv *v1.PersistentVolume) bool {
		class := storagehelpers.GetPersistentVolumeClass(pv)
		return class == name || mayBeMisspelt && isHandWritten(pv) && looksLike(name, class)
	})
}

func (w *world) nearestVolume(claim *v1.PersistentVolumeClaim, taken map[*v1.PersistentVolume]bool) pair {
	nodes := w.nodes
	for _, pod := range w.waiting[keyOf(claim)] {
		nodes = intersect(nodes, w.selectedBy(pod))
	}
	if named := claim.Spec.VolumeName; named != "" {
		if pv := w.objects.Volume(named); pv != nil {
			return pair{pv: pv, mismatches: w.mismatches(claim, pv, nodes)}
		}
		return pair{}
	}
	var best pair
	for _, pv := range w.spare {
		wrong := w.mismatches(claim, pv, nodes)
		if len(wrong) == 0 {
			best.nodes = append(best.nodes, w.nodesOf(pv)...)
		}
		if !taken[pv] && w.looksMeantFor(claim, pv, wrong) && (best.pv == nil || isNearer(claim, pv, wrong, best)) {
			best.pv, best.mismatches = pv, wrong
		}
	}
	best.nodes = distinct(best.nodes)
	return best
}

// looksMeantFor keeps a fix away from the PVs of another purpose.
func (w *world) looksMeantFor(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume, wrong []mismatch) bool {
	if ref := pv.Spec.ClaimRef; ref != nil && !namesClaim(pv, claim) {
		// A claim that was created again has the first right to its old data.
		successor := w.claim(ref.Namespace, ref.Name)
		if pv.Status.Phase != v1.VolumeReleased || successor != nil && successor.Status.Phase != v1.ClaimBound {
			return false
		}
	}
	return namesClaim(pv, claim) || len(wrong) == 1 && isHandWritten(pv) || storagehelpers.GetPersistentVolumeClass(pv) == storagehelpers.GetPersistentVolumeClaimClass(claim)
}

func isNearer(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume, wrong []mismatch, than pair) bool {
	if (len(wrong) == 0) != (len(than.mismatches) == 0) {
		return len(wrong) == 0
	}
	if namesClaim(pv, claim) != namesClaim(than.pv, claim) {
		return namesClaim(pv, claim)
	}
	if len(wrong) != len(than.mismatches) {
		return len(wrong) < len(than.mismatches)
	}
	asked := storagehelpers.GetPersistentVolumeClaimClass(claim)
	class, thanClass := storagehelpers.GetPersistentVolumeClass(pv), storagehelpers.GetPersistentVolumeClass(than.pv)
	return class != thanClass && distance(class, asked) < distance(thanClass, asked)
}

func namesClaim(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name
}

func volumeMismatch(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	paired := w.pairs[keyOf(claim)]
	if len(paired.mismatches) == 0 {
		return nil
	}
	var f Finding
	var fields []string
	for _, m := range paired.mismatches {
		fields = append(fields, m.field)
		detail, step := m.explain(w, claim, paired.pv)
		f = f.detail("PV %s %s.", paired.pv.Name, detail).fix(step)
	}
	summary := problem(VolumeMismatch, "No PV matches the claim. The nearest differs in %s.", and(fields))
	if claim.Spec.VolumeName != "" {
		summary.Summary = "The PV that the claim names does not match it in " + and(fields) + "."
		if ref := paired.pv.Spec.ClaimRef; ref != nil && paired.pv.Status.Phase == v1.VolumeBound && ref.UID != claim.UID {
			summary.Summary = "The PV that the claim names is bound to another claim."
		}
	}
	summary.Details, summary.steps = f.Details, f.steps
	return one(summary)
}

func noVolumeLeft(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if paired, isStatic := w.pairs[keyOf(claim)]; !isStatic || paired.pv != nil {
		return nil
	}
	return one(problem(NoVolume, "No PV of class %q is left for the claim, and no provisioner makes them.", storagehelpers.GetPersistentVolumeClaimClass(claim)).
		fix(kubectl.Say("Write a PV for each claim, or create the claims again with a class of anynode's, which makes its own.")))
}
