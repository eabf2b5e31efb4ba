package rescue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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

// Snapshot is a snapshot as its disk records it.
type Snapshot struct {
	// Handle is its name on the disk.
	Handle string `json:"handle"`
	// Namespace, Name and Claim are those that it was taken with.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Claim     string `json:"claim"`
	Node      string `json:"node"`
	BasePath  string `json:"basePath"`
	Bytes     int64  `json:"bytes"`
	// TakenAt and Method are missing until it is complete.
	TakenAt time.Time   `json:"takenAt,omitzero"`
	Method  task.Method `json:"method,omitempty"`
	// Content is the VolumeSnapshotContent that stands for it. Without one, only adopt makes it usable.
	Content string `json:"content,omitempty"`

	node   *v1.Node
	record task.HeldRecord
}

// Snapshots returns all that the scans found. It must follow them, since a content is made before its data.
func Snapshots(ctx context.Context, api snapshot.Client, scans []survey.Scan) ([]Snapshot, error) {
	contents, err := api.Contents(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	type place struct{ name, disk string }
	contentAt := map[place]string{}
	for _, content := range contents {
		if stored, err := snapshot.Read(content); err == nil {
			contentAt[place{stored.Name, stored.Disk.ID}] = content.Name
			if stored.Spare != nil {
				contentAt[place{stored.Name, stored.Spare.Disk.ID}] = content.Name
			}
		}
	}
	all := []Snapshot{}
	for _, scan := range scans {
		for _, held := range scan.Held {
			if held.Kind == task.SnapshotRecord || strings.HasPrefix(held.Attempt.Job, snapshot.NamePrefix) {
				all = append(all, Snapshot{
					Handle: held.Volume, Namespace: held.Claim.Namespace, Name: held.Taken.Name, Claim: held.Claim.Name,
					Node: scan.Node.Name, BasePath: held.Base, Bytes: held.Bytes, TakenAt: held.Taken.At, Method: held.Taken.Method,
					Content: contentAt[place{held.Volume, held.Disk.ID}], node: scan.Node, record: held,
				})
			}
		}
	}
	slices.SortFunc(all, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), a.TakenAt.Compare(b.TakenAt))
	})
	return all, nil
}

// PickSnapshot returns the snapshot with this handle, provided that no content stands for it.
func PickSnapshot(all []Snapshot, handle string) (Snapshot, error) {
	switch found := slices.DeleteFunc(slices.Clone(all), func(s Snapshot) bool { return s.Handle != handle }); {
	case len(found) == 0:
		return Snapshot{}, fmt.Errorf("no disk has a record of %s; list what there is with: kubectl anynode snapshots", handle)
	case len(found) > 1:
		return Snapshot{}, fmt.Errorf("%s is both on %s and on %s; choose with --node", handle, found[0].Node, found[1].Node)
	case found[0].Content != "":
		return Snapshot{}, fmt.Errorf("%s belongs to VolumeSnapshotContent %s; see: kubectl get volumesnapshotcontent %[2]s", handle, found[0].Content)
	default:
		return found[0], nil
	}
}

// Discard is the task that removes the snapshot.
func (s Snapshot) Discard() task.Task { return task.Task{Discard: &s.record.Held} }

// RecordPurge leaves an event on the snapshot's node, as the controller does for one that it removes.
func (s Snapshot) RecordPurge(ctx context.Context, client kubernetes.Interface) error {
	return recordOn(ctx, client, s.node, names.ReasonSnapshotRemoved,
		fmt.Sprintf("Purged %s from %s, which was snapshot %s/%s of claim %s", s.Handle, s.BasePath, s.Namespace, s.Name, s.Claim))
}

// Adopt makes a VolumeSnapshot of the snapshot again, under its old name.
func (s Snapshot) Adopt(ctx context.Context, api snapshot.Client, in *survey.Survey, namespace string, policy snapshot.DeletionPolicy, options metav1.CreateOptions) error {
	if s.Method == "" {
		return fmt.Errorf("%s was never finished; remove it with: kubectl anynode purge %[1]s", s.Handle)
	}
	keys := class.Default("").NodeAffinityKeys
	if classes := in.ClassesAt(s.node, s.BasePath); len(classes) > 0 {
		keys = classes[0].NodeAffinityKeys
	}
	affinity, err := volume.Affinity(s.node, keys)
	if err != nil {
		return err
	}
	stored := snapshot.Stored{Name: s.Handle, Claim: s.Claim, Place: snapshot.Place{
		Attempt: s.record.Attempt.Number, Node: s.Node, Affinity: affinity, Base: s.BasePath, Disk: s.record.Disk,
	}}
	wanted := &snapshot.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.Name}}
	wanted.Spec.Source.VolumeSnapshotContentName = &s.Handle
	// The snapshot comes first: if its name is taken, no content is left behind to stand for the data.
	_, err = api.VolumeSnapshots(namespace).Create(ctx, wanted, options)
	if apierrors.IsAlreadyExists(err) {
		present, getErr := api.VolumeSnapshots(namespace).Get(ctx, s.Name, metav1.GetOptions{})
		if getErr == nil && ptr.Deref(present.Spec.Source.VolumeSnapshotContentName, "") == s.Handle {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot make VolumeSnapshot %s in namespace %s, which needs that namespace and the snapshot CRDs: %w", s.Name, namespace, err)
	}
	_, err = api.VolumeSnapshotContents().Create(ctx, &snapshot.Content{
		ObjectMeta: metav1.ObjectMeta{Name: s.Handle, Annotations: stored.With(s.record).Annotations(), Finalizers: []string{snapshot.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			VolumeSnapshotRef: *snapshot.Reference(wanted), Driver: names.Provisioner, DeletionPolicy: policy,
			Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &s.Handle}, SourceVolumeMode: new(v1.PersistentVolumeFilesystem),
		},
	}, options)
	return err
}
