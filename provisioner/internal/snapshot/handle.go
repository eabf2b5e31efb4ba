package snapshot

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// AwaitedHandle is the handle in a content of anynode's that does not say where that snapshot is, or "".
// A person or a backup tool writes such a content, to give a snapshot to another namespace.
func AwaitedHandle(content *Content) string {
	if content.Spec.Driver != names.Provisioner || content.DeletionTimestamp != nil || metav1.HasAnnotation(content.ObjectMeta, names.Snapshot) {
		return ""
	}
	return ptr.Deref(content.Spec.Source.SnapshotHandle, "")
}

// Link makes a content that awaits the snapshot stand for it.
func (s Stored) Link(content *Content) Patch {
	patch := s.Patch()
	if !slices.Contains(content.Finalizers, ContentFinalizer) {
		patch.Finalizers = append(slices.Clone(content.Finalizers), ContentFinalizer)
	}
	return patch
}
