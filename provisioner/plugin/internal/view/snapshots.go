package view

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// The parts about snapshots. They are read only where something speaks of them.
const (
	Snapshots        Part = "volumesnapshots"
	SnapshotContents Part = "volumesnapshotcontents"
	SnapshotClasses  Part = "volumesnapshotclasses"
)

// SpeaksOfSnapshots says whether they are worth reading.
func (s *View) SpeaksOfSnapshots() bool {
	return s.Install.Snapshots || slices.ContainsFunc(s.Claims, hasToDoWithSnapshot) ||
		slices.ContainsFunc(s.Events, func(event v1.Event) bool { return event.InvolvedObject.Kind == snapshot.Kind })
}

func hasToDoWithSnapshot(claim v1.PersistentVolumeClaim) bool {
	return snapshot.NamedBy(&claim) != "" || slices.Contains(claim.Finalizers, snapshot.SourceFinalizer)
}

// ReadSnapshots adds the snapshots, and the contents and classes if there is a snapshot.
func (s *View) ReadSnapshots(ctx context.Context, api snapshot.Client) error {
	err := s.read(ctx, map[Part]reader{Snapshots: list(&s.Snapshots, api.VolumeSnapshots(s.Namespace).List, "")})
	if apierrors.IsNotFound(err) {
		s.LacksSnapshotCRDs = true
		return nil
	}
	if err != nil || len(s.Snapshots) == 0 {
		return err
	}
	return s.read(ctx, map[Part]reader{
		SnapshotContents: list(&s.SnapshotContents, api.VolumeSnapshotContents().List, ""),
		SnapshotClasses:  list(&s.SnapshotClasses, api.VolumeSnapshotClasses().List, ""),
	})
}
