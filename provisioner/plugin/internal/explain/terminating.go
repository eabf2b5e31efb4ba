package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

func claimTerminating(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if claim.DeletionTimestamp == nil {
		return nil
	}
	// Kubernetes keeps a claim for each pod that has a node, even one that has ended.
	holders := filter(w.users[keyOf(claim)], func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
	staying := slices.ContainsFunc(holders, func(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil })
	snapshots := w.snapshotsHolding(claim)
	var f Finding
	switch {
	case !staying && !w.isSettled(claim.DeletionTimestamp.Time):
		return one(normal(InProgress, "The claim was deleted less than a minute ago, and is about to go."))
	case len(holders) > 0:
		f = problem(ClaimTerminating, "The claim is deleted, and stays only as long as a pod holds it. No new pod can use it.")
		for _, pod := range holders {
			f = f.detail("Pod %s holds claim %s.", pod.Name, claim.Name)
		}
	case len(snapshots) > 0:
		f = problem(ClaimTerminating, "The claim is deleted, and stays until its snapshots are taken or deleted. No new pod can use it.")
	case slices.Contains(claim.Finalizers, names.CloneSourceFinalizer):
		f = problem(ClaimTerminating, "The claim is deleted, and stays only until a copy of it is finished. No new pod can use it.")
	default:
		f = problem(ClaimTerminating, "The claim is deleted, and a finalizer holds it. No new pod can use it.").
			detail("Claim %s is held by %s.", claim.Name, and(claim.Finalizers))
	}
	for _, s := range snapshots {
		f = f.detail("Snapshot %s holds claim %s.", s.Name, claim.Name)
	}
	switch pv := w.boundVolume(claim); {
	case pv == nil:
	case volume.IsNative(pv):
		f = f.detail("%s", fateOfData(pv)).fix(kubectl.Run("To keep the data, leave the pods running and run this now. It keeps the PV at once, "+
			"and asks before it stops them and makes the claim again:", "anynode", "undelete", "-n", claim.Namespace).For(claim.Name))
	default:
		f = saveData(f, pv).fix(kubectl.Say("A delete cannot be taken back. To use the data again, stop the workload, which lets the claim go. " +
			"Then remove spec.claimRef.uid from the retained PV, and create the claim again under its name. Only then start the workload."))
	}
	return one(f)
}

// fateOfData says what becomes of a PV's data when its claim goes.
func fateOfData(pv *v1.PersistentVolume) string {
	if pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain {
		return "The data of PV " + pv.Name + " stays, since its reclaim policy is Retain."
	}
	return "When the last pod and the claim go, the data of PV " + pv.Name + " is deleted, unless its class has keepDeleted."
}

func saveData(f Finding, pv *v1.PersistentVolume) Finding {
	f = f.detail("%s", fateOfData(pv))
	if pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain {
		return f
	}
	return f.fix(kubectl.Run("To save the data, set Retain now, before any pod is stopped:",
		"patch", "pv", "-p", kubectl.JSON(kubectl.At("spec.persistentVolumeReclaimPolicy", v1.PersistentVolumeReclaimRetain))).For(pv.Name))
}

func volumeTerminating(w *world, pv *v1.PersistentVolume) []Finding {
	if pv.DeletionTimestamp == nil {
		return nil
	}
	claim := w.boundClaim(pv)
	if claim == nil {
		if !w.Saw(view.Claims) || isToBeDeleted(pv) || !w.isSettled(pv.DeletionTimestamp.Time) {
			return nil
		}
		return one(problem(VolumeTerminating, "The PV is deleted, and a finalizer holds it. No claim can bind to it.").
			detail("PV %s is held by %s.", pv.Name, and(pv.Finalizers)))
	}
	f := problem(VolumeTerminating, "The PV is deleted, and stays only as long as its claim does.").detail("Claim %s holds PV %s.", claim.Name, pv.Name)
	for _, pod := range w.users[keyOf(claim)] {
		f = f.detail("Pod %s uses claim %s.", pod.Name, claim.Name)
	}
	return one(saveData(f, pv).fix(kubectl.Say("A delete cannot be taken back, but the volume works until the claim is deleted. " +
		"With Retain its directory then stays, and kubectl anynode adopt gives it a new PV.")))
}

// namedVolumeTerminating is for a claim that is not bound yet.
func namedVolumeTerminating(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	pv := w.objects.Volume(claim.Spec.VolumeName)
	if pv == nil || pv.DeletionTimestamp == nil {
		return nil
	}
	return one(problem(VolumeTerminating, "The claim names a PV that is being deleted, and cannot bind to it.").
		detail("Claim %s names PV %s, which is held by %s.", claim.Name, pv.Name, and(pv.Finalizers)).
		fix(kubectl.Say("Create the PV again once it has gone. If its data is needed, first set its reclaim policy to Retain.")))
}
