// Package snapshot reads the objects of the standard VolumeSnapshot API,
// and says how a VolumeSnapshotContent records where its data is.
package snapshot

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// GroupVersion is the API that the cluster's snapshot CRDs serve.
var GroupVersion = snapshotv1.SchemeGroupVersion

// The kinds of the API.
const (
	Kind        = "VolumeSnapshot"
	ContentKind = "VolumeSnapshotContent"
)

// Names that the snapshot-controller and a CSI driver's sidecar agree on.
const (
	// ContentFinalizer is the driver's to take off, once the data is dealt with.
	ContentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	// SourceFinalizer keeps a claim until its snapshots are ready.
	SourceFinalizer = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
	// BeingDeleted is put on a content once its snapshot is deleted, and no claim is being filled from it.
	BeingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
	// DefaultClass marks the class for a snapshot that names none.
	DefaultClass = "snapshot.storage.kubernetes.io/is-default-class"
)

type (
	// Snapshot is a namespace's request for a snapshot, and its right to one.
	Snapshot = snapshotv1.VolumeSnapshot
	// Content is to a snapshot what a PV is to a claim.
	Content = snapshotv1.VolumeSnapshotContent
	// ContentStatus is the driver's to write. The snapshot-controller copies it to the snapshot.
	ContentStatus = snapshotv1.VolumeSnapshotContentStatus
	// Failure says why a snapshot is not ready.
	Failure = snapshotv1.VolumeSnapshotError
	// Class names a snapshot's driver, and has its parameters.
	Class = snapshotv1.VolumeSnapshotClass
	// DeletionPolicy says whether the data goes with its snapshot.
	DeletionPolicy = snapshotv1.DeletionPolicy
)

// The deletion policies.
const (
	Delete = snapshotv1.VolumeSnapshotContentDelete
	Retain = snapshotv1.VolumeSnapshotContentRetain
)

// ClaimOf returns the claim that the snapshot is asked of, or "" for one that names a content.
func ClaimOf(s *Snapshot) string { return ptr.Deref(s.Spec.Source.PersistentVolumeClaimName, "") }

// ClassOf returns the name of the snapshot's class, or "".
func ClassOf(s *Snapshot) string { return ptr.Deref(s.Spec.VolumeSnapshotClassName, "") }

// ContentOf returns the content that the snapshot-controller has bound the snapshot to, or "".
func ContentOf(s *Snapshot) string {
	if s.Status == nil {
		return ""
	}
	return ptr.Deref(s.Status.BoundVolumeSnapshotContentName, "")
}

// IsReady says whether a claim can be filled from the snapshot.
func IsReady(s *Snapshot) bool { return s.Status != nil && ptr.Deref(s.Status.ReadyToUse, false) }

// ErrorOf returns the error in the snapshot's status, or "".
func ErrorOf(s *Snapshot) string {
	if s.Status == nil || s.Status.Error == nil {
		return ""
	}
	return ptr.Deref(s.Status.Error.Message, "")
}

// ContentName is the content that the snapshot-controller looks for before it would make one, which it does
// only for a CSI volume. That order is no documented contract, so a scenario tests it against the real one.
func ContentName(s *Snapshot) string { return "snapcontent-" + string(s.UID) }

// Reference is how a content, or an event, names the snapshot.
func Reference(s *Snapshot) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: GroupVersion.String(), Kind: Kind, Namespace: s.Namespace, Name: s.Name, UID: s.UID}
}

// StatusOf returns the content's status, which is empty until its driver has written one.
func StatusOf(c *Content) ContentStatus { return ptr.Deref(c.Status, ContentStatus{}) }

// IsContentReady says whether the data is complete.
func IsContentReady(c *Content) bool { return ptr.Deref(StatusOf(c).ReadyToUse, false) }

// IsContentFor says whether the content names the snapshot. Only an admin can make it do so, whatever a snapshot names.
func IsContentFor(c *Content, s *Snapshot) bool {
	ref := c.Spec.VolumeSnapshotRef
	return ref.Namespace == s.Namespace && ref.Name == s.Name && ref.UID == s.UID
}

// NamedBy returns the snapshot of its own namespace that a claim is to be filled from, or "".
func NamedBy(claim *v1.PersistentVolumeClaim) string {
	source := claim.Spec.DataSource
	if source == nil || source.Kind != Kind || ptr.Deref(source.APIGroup, "") != GroupVersion.Group {
		return ""
	}
	return source.Name
}
