package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

const installSnapshotter = "Install the CRDs and the snapshot-controller of kubernetes-csi/external-snapshotter, and upgrade anynode's chart again."

// snapshotCase is a snapshot with the objects that it names. Each of those is nil if it does not exist, or was not seen.
type snapshotCase struct {
	*snapshot.Snapshot
	claim   *v1.PersistentVolumeClaim
	class   *snapshot.Class
	content *snapshot.Content
}

func (w *world) snapshotCase(s *snapshot.Snapshot) snapshotCase {
	return snapshotCase{
		Snapshot: s,
		claim:    w.claim(s.Namespace, snapshot.ClaimOf(s)),
		class:    w.snapshotClasses[snapshot.ClassOf(s)],
		content:  w.contents[contentNameOf(s)],
	}
}

// contentNameOf is the content that the snapshot has, asks for, or is going to get.
func contentNameOf(s *snapshot.Snapshot) string {
	if named := s.Spec.Source.VolumeSnapshotContentName; named != nil {
		return *named
	}
	return snapshot.ContentName(s)
}

// isOurSnapshot goes by the surest sign that there is. A snapshot that names nothing which exists may have been meant for anynode.
func (w *world) isOurSnapshot(s snapshotCase) bool {
	switch {
	case s.content != nil:
		return s.content.Spec.Driver == names.Provisioner
	case s.claim != nil:
		return w.isOurs(s.claim)
	case s.class != nil:
		return s.class.Driver == names.Provisioner
	}
	return w.Install.Snapshots
}

func snapshotTarget(s *snapshot.Snapshot) kubectl.Target {
	return kubectl.Target{Kind: Snapshot, Namespace: s.Namespace, Name: s.Name}
}

func snapshotCRDsMissing() Finding {
	return problem(NoSnapshotSupport, "The cluster lacks the VolumeSnapshot CRDs.").fix(kubectl.Say(installSnapshotter))
}

// explainSnapshots covers anynode's snapshots, and an install that can take none.
func (w *world) explainSnapshots() (found []Finding) {
	d := w.Install.Deployment
	coversInstall := d != nil && (w.Namespace == "" || w.Namespace == d.Namespace)
	if coversInstall && w.Install.Snapshots && w.LacksSnapshotCRDs {
		found = affecting(one(snapshotCRDsMissing()), deploymentTarget(d))
	}
	for _, s := range pointers(w.Snapshots) {
		found = append(found, w.explainSnapshot(s)...)
	}
	return found
}

func (w *world) explainSnapshot(s *snapshot.Snapshot) []Finding {
	c := w.snapshotCase(s)
	if !w.isOurSnapshot(c) {
		return nil
	}
	rules := unreadySnapshotRules
	if s.DeletionTimestamp != nil {
		rules = deletedSnapshotRules
	} else if snapshot.IsReady(s) {
		rules = readySnapshotRules
	}
	return affecting(firstOf(w, c, rules), snapshotTarget(s))
}

func (w *world) askedAboutSnapshot(s *snapshot.Snapshot) []Finding {
	if found := w.explainSnapshot(s); len(found) > 0 {
		return found
	}
	f := normal(NotStuck, "The snapshot is ready, and its node is up.").
		detail("explain does not look at disks. To see that its data is there, run: kubectl anynode snapshots")
	if !w.isOurSnapshot(w.snapshotCase(s)) {
		f = normal(NotChecked, "The snapshot is not anynode's.")
	} else if !w.Saw(view.Nodes, view.SnapshotContents) {
		f = normal(NotChecked, "The snapshot is ready, but its content or its node was not seen.")
	}
	return affecting(one(f), snapshotTarget(s))
}

// snapshotsHolding returns the snapshots for whose sake the snapshot-controller keeps its finalizer on the claim.
func (w *world) snapshotsHolding(claim *v1.PersistentVolumeClaim) []*snapshot.Snapshot {
	if !slices.Contains(claim.Finalizers, snapshot.SourceFinalizer) {
		return nil
	}
	return filter(pointers(w.Snapshots), func(s *snapshot.Snapshot) bool {
		return s.Namespace == claim.Namespace && snapshot.ClaimOf(s) == claim.Name && !snapshot.IsReady(s)
	})
}

// explainSnapshotsOf gives the causes of the snapshots that hold the claim, and of the one that it is to be filled from.
func (w *world) explainSnapshotsOf(claim *v1.PersistentVolumeClaim) (found []Finding) {
	if claim.DeletionTimestamp != nil {
		for _, s := range w.snapshotsHolding(claim) {
			found = append(found, w.explainSnapshot(s)...)
		}
	}
	if source := w.snapshots[key{claim.Namespace, snapshot.NamedBy(claim)}]; source != nil && claim.Spec.VolumeName == "" {
		found = append(found, w.explainSnapshot(source)...)
	}
	return found
}

// sourceGone is for a claim that is to be a copy of something that does not exist.
func sourceGone(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	source := claim.Spec.DataSource
	if source == nil || claim.Spec.VolumeName != "" || !w.isOurs(claim) {
		return nil
	}
	if volume.IsRestoredByVelero(claim) {
		// It may need no source. If it does, the controller says so once there is a pod.
		return nil
	}
	f := problem(SourceGone, "The claim's data source does not exist, and nothing has been copied.").
		detail("Claim %s is to be a copy of %s %s.", claim.Name, source.Kind, source.Name)
	switch {
	case snapshot.NamedBy(claim) != "" && w.LacksSnapshotCRDs:
		return one(snapshotCRDsMissing())
	case snapshot.NamedBy(claim) != "" && w.Saw(view.Snapshots) && w.snapshots[key{claim.Namespace, source.Name}] == nil:
		f = f.fix(kubectl.Run("If the snapshot's data is still on a disk, this says how to get it back:", "anynode", "snapshots"))
	case source.Kind == "PersistentVolumeClaim" && w.hasLostSourceClaim(claim):
		f = f.fix(kubectl.Run("If the source was deleted and its volume kept, bring it back:", "anynode", "undelete", "-n", claim.Namespace).For(source.Name))
	default:
		return nil
	}
	return one(f.fix(kubectl.Say("If the claim comes from a backup, create it again without dataSource and dataSourceRef, and restore its files.")))
}

// hasLostSourceClaim does not hold while the volume of the deleted claim is kept for the clone.
func (w *world) hasLostSourceClaim(clone *v1.PersistentVolumeClaim) bool {
	source := cache.NewObjectName(clone.Namespace, clone.Spec.DataSource.Name)
	return w.objects.Claim(source) == nil && w.objects.VolumeAt(source, clone.CreationTimestamp) == nil
}
