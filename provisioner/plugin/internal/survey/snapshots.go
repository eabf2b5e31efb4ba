package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	snapshotControllerPatience = 15 * time.Second
	installSnapshotter         = "install the CRDs and the snapshot-controller of kubernetes-csi/external-snapshotter"
)

// AddSnapshots has scans look at the base paths of the snapshots too, whose classes and PVs may be gone.
func (s *Survey) AddSnapshots(ctx context.Context, api snapshot.Client) error {
	if !s.Install.Snapshots {
		return nil
	}
	contents, err := api.Contents(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	for _, content := range contents {
		if stored, err := snapshot.Read(content); err == nil {
			s.snapshots = append(s.snapshots, stored)
		}
	}
	return err
}

// HadSnapshot says whether the snapshot was complete in that place when the survey was taken, and so before any scan.
func (s *Survey) HadSnapshot(stored snapshot.Stored) bool {
	return slices.ContainsFunc(s.snapshots, func(known snapshot.Stored) bool {
		return known.Name == stored.Name && known.IsTaken() && known.Is(stored.Place)
	})
}

// IsGoneWithSnapshots says whether no node has the name, and a snapshot was on one that had it.
func (s *Survey) IsGoneWithSnapshots(typed string) bool {
	name := strings.TrimPrefix(typed, "node/")
	return s.view.Node(name) == nil && slices.ContainsFunc(s.snapshots, func(stored snapshot.Stored) bool { return stored.Node == name })
}

func (s *Survey) snapshotPathsOn(node *v1.Node) (classes []*class.Class) {
	for _, place := range s.snapshots {
		if volume.Matcher(place.Affinity)(node) {
			c := class.Default("")
			c.RequireMount = class.MountNever
			c.Paths = []string{place.Base}
			classes = append(classes, c)
		}
	}
	return classes
}

// CheckSnapshots says what the cluster lacks for the snapshots that the install has turned on.
func (s *Survey) CheckSnapshots(ctx context.Context, api snapshot.Client) error {
	if !s.Install.Snapshots {
		return nil
	}
	list, err := api.VolumeSnapshotClasses().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return errors.New("the cluster lacks the VolumeSnapshot CRDs; " + installSnapshotter + ", and upgrade anynode's chart again")
	} else if err != nil {
		return err
	}
	var problems []error
	classes := slices.DeleteFunc(list.Items, func(class snapshot.Class) bool { return class.Driver != names.Provisioner })
	if len(classes) == 0 {
		problems = append(problems, fmt.Errorf("no VolumeSnapshotClass has the driver %s; upgrade anynode's chart, which makes one once the CRDs exist", names.Provisioner))
	}
	for _, class := range classes {
		_, err := snapshot.InUseOf(&class)
		problems = append(problems, err)
	}
	return errors.Join(append(problems, trySnapshotController(ctx, api.VolumeSnapshots(s.Install.Deployment.Namespace)))...)
}

// trySnapshotController asks for a snapshot of nothing, since a managed cluster shows no pod of that controller.
func trySnapshotController(ctx context.Context, snapshots snapshotclient.VolumeSnapshotInterface) error {
	trial := &snapshot.Snapshot{ObjectMeta: metav1.ObjectMeta{Name: "anynode-check-" + rand.String(5)}}
	trial.Spec.Source.VolumeSnapshotContentName = &trial.Name
	if _, err := snapshots.Create(ctx, trial, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("cannot try the snapshot-controller: %w", err)
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, snapshotControllerPatience, true, func(ctx context.Context) (bool, error) {
		seen, err := snapshots.Get(ctx, trial.Name, metav1.GetOptions{})
		return err == nil && snapshot.ErrorOf(seen) != "", nil
	})
	if err != nil {
		err = fmt.Errorf("no snapshot-controller has answered in %s; %s", snapshotControllerPatience, installSnapshotter)
	}
	return errors.Join(err, snapshots.Delete(context.WithoutCancel(ctx), trial.Name, metav1.DeleteOptions{}))
}
