package rescue

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// Discard is the task that removes the snapshot.
func (s Snapshot) Discard() task.Task { return task.Task{Discard: &s.record.Held} }

// RecordPurge leaves an event on the snapshot's node, as the controller does for one that it removes.
func (s Snapshot) RecordPurge(ctx context.Context, client kubernetes.Interface) error {
	return recordOn(ctx, client, s.node, names.ReasonSnapshotRemoved,
		fmt.Sprintf("Purged %s from %s, which was snapshot %s/%s of claim %s", s.Handle, s.BasePath, s.Namespace, s.Name, s.Claim))
}

// DeleteReleased deletes the contents of a Released snapshot. Their policy is Retain, so the data stays.
func (s Snapshot) DeleteReleased(ctx context.Context, api snapshot.Client, dryRun []string) error {
	for _, content := range s.contents {
		unchanged := &metav1.Preconditions{UID: &content.UID, ResourceVersion: &content.ResourceVersion}
		err := api.VolumeSnapshotContents().Delete(ctx, content.Name, metav1.DeleteOptions{Preconditions: unchanged, DryRun: dryRun})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete the released VolumeSnapshotContent %s: %w", content.Name, err)
		}
	}
	return nil
}

// Awaiting names the contents that have been written by hand for the snapshot, and do not know where it is.
func (s Snapshot) Awaiting() (contents []string) {
	for _, content := range s.awaiting {
		contents = append(contents, content.Name)
	}
	return contents
}

// Link tells the awaiting contents where the snapshot is.
func (s Snapshot) Link(ctx context.Context, api snapshot.Client, in *survey.Survey, dryRun bool) error {
	stored, err := s.stored(in)
	if err != nil || dryRun {
		return err
	}
	for _, content := range s.awaiting {
		if err := api.PatchContent(ctx, content, stored.Link(content)); err != nil {
			return err
		}
	}
	return nil
}

func (s Snapshot) stored(in *survey.Survey) (snapshot.Stored, error) {
	if s.Method == "" {
		return snapshot.Stored{}, fmt.Errorf("%s was never finished; remove it with: kubectl anynode purge %[1]s", s.Handle)
	}
	keys := class.Default("").NodeAffinityKeys
	if classes := in.ClassesAt(s.node, s.BasePath); len(classes) > 0 {
		keys = classes[0].NodeAffinityKeys
	}
	affinity, err := volume.Affinity(s.node, keys)
	where := snapshot.Place{Attempt: s.record.Attempt.Number, Node: s.Node, Affinity: affinity, Base: s.BasePath, Disk: s.record.Disk}
	return snapshot.Stored{Name: s.Handle, Claim: s.Claim, Place: where}.With(s.record), err
}

// Adopt makes a VolumeSnapshot of the snapshot again, under its old name. A released content cannot be bound again, so it is replaced.
func (s Snapshot) Adopt(ctx context.Context, api snapshot.Client, in *survey.Survey, namespace string, policy snapshot.DeletionPolicy, options metav1.CreateOptions) error {
	stored, err := s.stored(in)
	if err != nil {
		return err
	}
	contentName := s.newContentName()
	wanted := &snapshot.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.Name}}
	wanted.Spec.Source.VolumeSnapshotContentName = &contentName
	// The snapshot comes first: if its name is taken, no content is left behind to stand for the data.
	if err := ensureSnapshot(ctx, api, wanted, options); err != nil {
		return fmt.Errorf("cannot make VolumeSnapshot %s in namespace %s: %w; that needs the snapshot CRDs, and a namespace in which the name is free, "+
			"which you can choose with -n", s.Name, namespace, err)
	}
	_, err = api.VolumeSnapshotContents().Create(ctx, &snapshot.Content{
		ObjectMeta: metav1.ObjectMeta{Name: contentName, Annotations: stored.Annotations(), Finalizers: []string{snapshot.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			VolumeSnapshotRef: *snapshot.Reference(wanted), Driver: names.Provisioner, DeletionPolicy: policy,
			Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &s.Handle}, SourceVolumeMode: new(v1.PersistentVolumeFilesystem),
		},
	}, options)
	if err != nil {
		return err
	}
	return s.DeleteReleased(ctx, api, options.DryRun)
}

// newContentName is the handle, with a number if an earlier adoption has that name. A second try gets the same one.
func (s Snapshot) newContentName() string {
	name := s.Handle
	for n := 2; slices.ContainsFunc(s.contents, func(content *snapshot.Content) bool { return content.Name == name }); n++ {
		name = fmt.Sprint(s.Handle, "-", n)
	}
	return name
}

func ensureSnapshot(ctx context.Context, api snapshot.Client, wanted *snapshot.Snapshot, options metav1.CreateOptions) error {
	snapshots := api.VolumeSnapshots(wanted.Namespace)
	_, err := snapshots.Create(ctx, wanted, options)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	present, getErr := snapshots.Get(ctx, wanted.Name, metav1.GetOptions{})
	if getErr == nil && ptr.Equal(present.Spec.Source.VolumeSnapshotContentName, wanted.Spec.Source.VolumeSnapshotContentName) {
		return nil
	}
	return err
}
