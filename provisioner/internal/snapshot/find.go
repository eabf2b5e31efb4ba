package snapshot

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// ErrMissing says that there is no snapshot of that name.
var ErrMissing = errors.New("it does not exist")

// FindReady returns where the data of a namespace's snapshot is, or why that namespace cannot have it now.
func (c Client) FindReady(ctx context.Context, namespace, name string) (*Snapshot, Stored, error) {
	snapshot, err := c.VolumeSnapshots(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, Stored{}, fmt.Errorf("%w in namespace %s; list what the disks hold with: kubectl anynode snapshots", ErrMissing, namespace)
	case err != nil:
		return nil, Stored{}, err
	case !IsReady(snapshot) && ErrorOf(snapshot) != "":
		return nil, Stored{}, fmt.Errorf("it is not ready: %s", ErrorOf(snapshot))
	case !IsReady(snapshot) || ContentOf(snapshot) == "":
		return nil, Stored{}, errors.New("it is not ready yet")
	}
	content, err := c.VolumeSnapshotContents().Get(ctx, ContentOf(snapshot), metav1.GetOptions{})
	switch {
	case err != nil:
		return nil, Stored{}, err
	case !IsContentFor(content, snapshot):
		return nil, Stored{}, fmt.Errorf("its %s %s belongs to another snapshot", ContentKind, content.Name)
	case content.Spec.Driver != names.Provisioner:
		return nil, Stored{}, fmt.Errorf("the driver %s made it; use a StorageClass of that driver", content.Spec.Driver)
	}
	stored, err := Read(content)
	if err == nil && !stored.IsTaken() {
		err = errors.New("it is not ready yet")
	}
	return snapshot, stored, err
}
