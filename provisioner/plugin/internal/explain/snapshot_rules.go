package explain

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

func snapshotsOff(w *world, _ snapshotCase) []Finding {
	if w.Install.Deployment == nil || w.Install.Snapshots {
		return nil
	}
	return one(problem(NoSnapshotSupport, "anynode's snapshots are turned off, so none is taken or removed.").
		fix(kubectl.Say("Set the chart value snapshots.enabled.")))
}

func noSnapshotController(w *world, s snapshotCase) []Finding {
	// A snapshot-controller gives each snapshot a finalizer or an error at once.
	noticed := len(s.Finalizers) > 0 || snapshot.ErrorOf(s.Snapshot) != ""
	if noticed || !w.isSettled(s.CreationTimestamp.Time) {
		return nil
	}
	return one(problem(NoSnapshotSupport, "No snapshot-controller runs, so nothing has been saved.").fix(kubectl.Say(installSnapshotter)))
}

func snapshotterDown(w *world, s snapshotCase) []Finding { return w.withoutController(s) }

// snapshotNodeLost is for a snapshot whose node is gone or down.
func snapshotNodeLost(w *world, s snapshotCase) []Finding {
	if s.content == nil || !w.Saw(view.Nodes) {
		return nil
	}
	stored, err := snapshot.Read(s.content)
	if err != nil {
		return nil
	}
	nodes := filter(w.nodes, volume.Matcher(stored.Affinity))
	if len(nodes) == 0 {
		label := volume.DescribeAffinity(stored.Affinity)
		return one(problem(NodeGone, "The snapshot cannot be restored, since it is on a node that is gone: none has %s.", label).fix(
			kubectl.Say("If the node or its disk comes back, give it that label, and nothing is lost."),
			kubectl.Say("If it is gone for good, delete the snapshot. It then goes after the chart's goneGracePeriod.")))
	}
	since, isDown := nodefit.DownSince(nodes[0])
	if !isDown {
		return nil
	}
	return one(problem(NodeDown, "Node %s, which holds the snapshot, has been down%s.", nodes[0].Name, console.Since(since, w.Taken)).on(nodes[0]).
		fix(kubectl.Say("Bring the node back, or delete it if it is gone for good.")))
}

// contentUnusable is for a snapshot that names a content, or had one, and cannot have it.
func contentUnusable(w *world, s snapshotCase) []Finding {
	isNamed := s.Spec.Source.VolumeSnapshotContentName != nil
	expectsContent := isNamed || snapshot.ContentOf(s.Snapshot) != ""
	if !expectsContent || !w.Saw(view.SnapshotContents) {
		return nil
	}
	findAgain := kubectl.Run("Delete the snapshot. If its data is still on a disk, this says how to get it back:", "anynode", "snapshots")
	if s.content == nil {
		return one(problem(InvalidSnapshot, "The snapshot's VolumeSnapshotContent does not exist.").
			detail("Snapshot %s names %s.", s.Name, contentNameOf(s.Snapshot)).fix(findAgain))
	}
	ref := s.content.Spec.VolumeSnapshotRef
	isReserved := ref.UID == "" && ref.Namespace == s.Namespace && ref.Name == s.Name
	if isReserved || snapshot.IsContentFor(s.content, s.Snapshot) {
		return nil
	}
	return one(problem(InvalidSnapshot, "The VolumeSnapshotContent that the snapshot names belongs to another snapshot, or to an earlier one of its name.").
		detail("%s is for %s/%s.", s.content.Name, ref.Namespace, ref.Name).fix(findAgain))
}

// awaitsContent holds until anynode has accepted a snapshot of a claim. From then on, its class and its claim may go.
func (s snapshotCase) awaitsContent() bool {
	return snapshot.ClaimOf(s.Snapshot) != "" && s.content == nil && snapshot.ContentOf(s.Snapshot) == ""
}

func snapshotClassUnusable(w *world, s snapshotCase) []Finding {
	// No class helps a snapshot whose claim is gone.
	if !s.awaitsContent() || !w.Saw(view.SnapshotClasses) || s.claim == nil && w.Saw(view.Claims) {
		return nil
	}
	ours := filter(pointers(w.SnapshotClasses), func(c *snapshot.Class) bool { return c.Driver == names.Provisioner })
	defaults := filter(ours, snapshot.IsDefault)
	var f Finding
	switch name := snapshot.ClassOf(s.Snapshot); {
	case name == "" && len(defaults) != 1:
		f = problem(InvalidSnapshot, "The snapshot names no class, and %d of anynode's VolumeSnapshotClasses are marked as the default.", len(defaults))
	case name != "" && s.class == nil:
		f = problem(InvalidSnapshot, "There is no VolumeSnapshotClass %q, so nothing has been saved.", name)
	case s.class != nil && s.class.Driver != names.Provisioner:
		f = problem(InvalidSnapshot, "VolumeSnapshotClass %s is for the driver %s, and the claim is anynode's.", name, s.class.Driver)
	default:
		return nil
	}
	if len(ours) == 0 {
		return one(f.fix(kubectl.Say("Upgrade anynode's chart, which makes a class once the CRDs exist.")))
	}
	var candidates []string
	for _, class := range slices.Concat(defaults, ours) {
		candidates = append(candidates, class.Name)
	}
	meant := cmp.Or(nearest(snapshot.ClassOf(s.Snapshot), candidates), candidates[0])
	return one(f.fix(kubectl.Run("Give it the class "+meant+". It is then taken of the data as it is now, unless that class's deadline has passed:",
		"patch", Snapshot, "-n", s.Namespace, "--type=merge", "-p", kubectl.JSON(kubectl.At("spec.volumeSnapshotClassName", meant))).For(s.Name)))
}

func snapshotClaimUnusable(w *world, s snapshotCase) []Finding {
	if !s.awaitsContent() || !w.Saw(view.Claims) {
		return nil
	}
	name := snapshot.ClaimOf(s.Snapshot)
	if s.claim == nil {
		f := problem(InvalidSnapshot, "The snapshot's claim does not exist, so nothing has been saved.").detail("Snapshot %s names claim %s.", s.Name, name)
		if near := nearest(name, namesIn(s.Namespace, w.Claims)); near != "" {
			f = f.detail("There is a claim %s.", near)
		}
		return one(f.fix(kubectl.Say("A snapshot's source cannot be changed: delete it, and ask for another.")))
	}
	if s.claim.Status.Phase == v1.ClaimBound {
		return nil
	}
	return one(problem(SnapshotWaiting, "The snapshot's claim has no volume, so nothing has been saved.").
		detail("Claim %s is %s.", name, s.claim.Status.Phase).
		fix(kubectl.Run("The snapshot is taken once the claim is Bound. This says what that waits for:", "anynode", "explain", "-n", s.Namespace, Claim+"/"+name)))
}

// snapshotNotTaken is the last rule for a snapshot that is not ready, and always fits.
func snapshotNotTaken(w *world, s snapshotCase) []Finding {
	cause := w.reportedCause(s)
	if cause == "" {
		return one(normal(InProgress, "The snapshot is not ready yet. A copy of a large volume takes time."))
	}
	if last := w.lastOf(s, names.ReasonSnapshotWaits); last != nil && w.isHelperStarting(last) && strings.HasSuffix(last.Message, cause) {
		return one(normal(InProgress, "The snapshot is not ready yet. Its helper pod is starting."))
	}
	return one(problem(SnapshotWaiting, "The snapshot has not been taken.").detail("%s", cause))
}

// reportedCause is what holds the snapshot up, in anynode's words where there are any, or "".
func (w *world) reportedCause(s snapshotCase) string {
	if s.content != nil {
		failure := ptr.Deref(snapshot.StatusOf(s.content).Error, snapshot.Failure{})
		_, words := errcode.Read(cmp.Or(snapshot.WaitingFor(s.content), ptr.Deref(failure.Message, "")))
		return words
	}
	// Until there is a content, the error is the snapshot-controller's, which takes the volume for a CSI driver's.
	_, words := errcode.Read(cmp.Or(w.latest(s, names.ReasonSnapshotWaits), snapshot.ErrorOf(s.Snapshot)))
	return words
}

// snapshotAwaitsRestores is for a deleted snapshot, which the snapshot-controller keeps for each Pending claim that names it.
func snapshotAwaitsRestores(w *world, s snapshotCase) []Finding {
	restores := filter(pointers(w.Claims), func(claim *v1.PersistentVolumeClaim) bool {
		return claim.Namespace == s.Namespace && snapshot.NamedBy(claim) == s.Name && claim.Status.Phase == v1.ClaimPending
	})
	if len(restores) == 0 {
		return nil
	}
	f := problem(SnapshotTerminating, "The snapshot is deleted, and stays as long as a claim waits to be filled from it.")
	for _, claim := range restores {
		f = f.detail("Claim %s holds snapshot %s.", claim.Name, s.Name)
	}
	return one(f.fix(kubectl.Say("Start a pod that uses the claim, which has it filled, or delete the claim.")))
}

func snapshotJustDeleted(w *world, s snapshotCase) []Finding {
	if w.isSettled(s.DeletionTimestamp.Time) {
		return nil
	}
	return one(normal(InProgress, "The snapshot was deleted less than a minute ago, and is about to go."))
}

// snapshotNotRemoved is the last rule for a deleted snapshot, and always fits.
func snapshotNotRemoved(w *world, s snapshotCase) []Finding {
	if s.content == nil || s.content.DeletionTimestamp == nil {
		return one(problem(SnapshotTerminating, "The snapshot is deleted, and a finalizer holds it.").
			detail("Snapshot %s is held by %s.", s.Name, and(s.Finalizers)).
			fix(kubectl.Run("The snapshot-controller takes off those of snapshot.storage.kubernetes.io. This says whether it runs:", "anynode", "check")))
	}
	if cause := w.reportedCause(s); cause != "" {
		return one(problem(SnapshotTerminating, "The snapshot is deleted, and its data cannot be removed.").detail("%s", cause))
	}
	return one(normal(InProgress, "The snapshot's files are being removed. That takes time for a large one."))
}
