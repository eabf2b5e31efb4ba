package explain

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

const installSnapshotter = "Install the CRDs and the snapshot-controller of kubernetes-csi/external-snapshotter, and upgrade anynode's chart again."

func snapshotCRDsMissing() Finding {
	return problem(NoSnapshotSupport, "The cluster lacks the VolumeSnapshot CRDs.").fix(kubectl.Say(installSnapshotter))
}

// explainSnapshots covers the snapshots of anynode's claims that are not ready, and an install that can take none.
func (w *world) explainSnapshots() (found []Finding) {
	if d := w.Install.Deployment; d != nil && w.Install.Snapshots && w.LacksSnapshotCRDs && (w.Namespace == "" || w.Namespace == d.Namespace) {
		found = affecting(one(snapshotCRDsMissing()), deploymentTarget(d))
	}
	for _, s := range pointers(w.Snapshots) {
		if claim := w.claim(s.Namespace, snapshot.ClaimOf(s)); !snapshot.IsReady(s) && s.DeletionTimestamp == nil && claim != nil && w.isOurs(claim) {
			found = append(found, affecting(one(w.whyNotReady(s)), kubectl.Target{Kind: "volumesnapshot", Namespace: s.Namespace, Name: s.Name})...)
		}
	}
	return found
}

func (w *world) whyNotReady(s *snapshot.Snapshot) Finding {
	// A snapshot-controller gives each snapshot a finalizer or an error at once.
	noticed := len(s.Finalizers) > 0 || snapshot.ErrorOf(s) != ""
	switch {
	case w.Install.Deployment != nil && !w.Install.Snapshots:
		return problem(NoSnapshotSupport, "anynode's snapshots are turned off, so nothing has been saved.").
			fix(kubectl.Say("Set the chart value snapshots.enabled."))
	case !noticed && w.isSettled(s.CreationTimestamp.Time):
		return problem(NoSnapshotSupport, "No snapshot-controller runs, so nothing has been saved.").fix(kubectl.Say(installSnapshotter))
	case snapshot.ErrorOf(s) == "":
		return normal(InProgress, "The snapshot is not ready yet. A copy of a large volume takes time.")
	}
	message := snapshot.ErrorOf(s)
	if snapshot.ContentOf(s) == "" {
		// Until there is a content, the error is the snapshot-controller's, which takes the volume for a CSI driver's.
		message = cmp.Or(w.latest(s, names.ReasonSnapshotWaits), message)
	}
	return problem(SnapshotWaiting, "The snapshot has not been taken.").detail("%s", message)
}

// sourceGone is for a claim that is to be a copy of something that does not exist.
func sourceGone(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	source := claim.Spec.DataSource
	if source == nil || claim.Spec.VolumeName != "" || !w.isOurs(claim) {
		return nil
	}
	f := problem(SourceGone, "The claim's data source does not exist, and nothing has been copied.").
		detail("Claim %s is to be a copy of %s %s.", claim.Name, source.Kind, source.Name)
	isSource := func(s snapshot.Snapshot) bool { return s.Namespace == claim.Namespace && s.Name == source.Name }
	switch {
	case snapshot.NamedBy(claim) != "" && w.LacksSnapshotCRDs:
		return one(snapshotCRDsMissing())
	case snapshot.NamedBy(claim) != "" && w.Saw(view.Snapshots) && !slices.ContainsFunc(w.Snapshots, isSource):
		f = f.fix(kubectl.Run("If the snapshot's data is still on a disk, this says how to get it back:", "anynode", "snapshots"))
	case source.Kind == "PersistentVolumeClaim" && w.claim(claim.Namespace, source.Name) == nil:
		f = f.fix(kubectl.Run("If the source was deleted and its volume kept, bring it back:", "anynode", "undelete", "-n", claim.Namespace).For(source.Name))
	default:
		return nil
	}
	return one(f.fix(kubectl.Say("If the claim comes from a backup, create it again without dataSource and dataSourceRef, and restore its files.")))
}
