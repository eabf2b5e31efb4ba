package snapshotter

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// reconcileSnapshot gives a new snapshot of an anynode claim its class, and then its content.
func (s *Snapshotter) reconcileSnapshot(ctx context.Context, name cache.ObjectName) (err error) {
	wanted := s.snapshots.get(name)
	if wanted == nil || wanted.DeletionTimestamp != nil || snapshot.ClaimOf(wanted) == "" || snapshot.ContentOf(wanted) != "" ||
		s.contents.get(cache.ObjectName{Name: snapshot.ContentName(wanted)}) != nil {
		return nil
	}
	switch class := s.classes.get(cache.ObjectName{Name: snapshot.ClassOf(wanted)}); {
	case snapshot.ClassOf(wanted) == "":
		err = s.assignDefaultClass(ctx, wanted)
	case class != nil && class.Driver == names.Provisioner:
		err = s.createContent(ctx, wanted, class)
	}
	if err != nil && !apierrors.IsConflict(err) {
		s.warn(snapshot.Reference(wanted), err)
	}
	return err
}

// assignDefaultClass does what the snapshot-controller does only for a CSI volume.
func (s *Snapshotter) assignDefaultClass(ctx context.Context, wanted *snapshot.Snapshot) error {
	if pv, _ := s.volumeAskedOf(wanted); pv == nil || !volume.IsNative(pv) {
		return nil
	}
	defaults := slices.DeleteFunc(s.classes.all(), func(class *snapshot.Class) bool {
		return class.Driver != names.Provisioner || !snapshot.IsDefault(class)
	})
	if len(defaults) != 1 {
		return fmt.Errorf("the snapshot names no class, and %d VolumeSnapshotClasses of the driver %s are marked as the default; set volumeSnapshotClassName",
			len(defaults), names.Provisioner)
	}
	return s.API.SetClass(ctx, wanted, defaults[0].Name)
}

func (s *Snapshotter) createContent(ctx context.Context, wanted *snapshot.Snapshot, class *snapshot.Class) error {
	if _, err := snapshot.InUseOf(class); err != nil {
		return err
	}
	pv, err := s.volumeAskedOf(wanted)
	if err != nil {
		return err
	}
	place, err := snapshot.Beside(pv)
	if err != nil {
		return err
	}
	place.Attempt = 1
	stored := snapshot.Stored{Name: snapshot.NamePrefix + string(wanted.UID), Claim: snapshot.ClaimOf(wanted), Place: place}
	_, err = s.API.VolumeSnapshotContents().Create(ctx, &snapshot.Content{
		ObjectMeta: metav1.ObjectMeta{Name: snapshot.ContentName(wanted), Annotations: stored.Annotations(), Finalizers: []string{snapshot.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			VolumeSnapshotRef: *snapshot.Reference(wanted), VolumeSnapshotClassName: &class.Name, Driver: names.Provisioner, DeletionPolicy: class.DeletionPolicy,
			Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: &pv.Name}, SourceVolumeMode: new(v1.PersistentVolumeFilesystem),
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// volumeOf returns the PV of a claim that is Bound.
func (s *Snapshotter) volumeOf(namespace, name string) (*v1.PersistentVolume, error) {
	claim, err := s.cluster.Claims.Lister().PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		return nil, fmt.Errorf("claim %s does not exist, so nothing has been saved", name)
	}
	pv := s.cluster.Volume(claim.Spec.VolumeName)
	if !volume.IsBoundTo(pv, claim) {
		return nil, fmt.Errorf("claim %s is not Bound; the snapshot is taken once it is", claim.Name)
	}
	return pv, nil
}
