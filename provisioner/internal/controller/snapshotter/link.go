package snapshotter

import (
	"context"
	"fmt"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// link gives a content that only names a handle what another content knows of that snapshot. The two then share the data.
func (s *Snapshotter) link(ctx context.Context, content *snapshot.Content, handle string) error {
	for _, other := range s.contents.all() {
		stored, err := snapshot.Read(other)
		// The data of a content that is deleted may be going.
		if err != nil || stored.Name != handle || other.DeletionTimestamp != nil {
			continue
		}
		if !stored.IsTaken() || stored.Spare != nil {
			return fmt.Errorf("%s is being taken or moved for %s %s; this one is ready afterwards", handle, snapshot.ContentKind, other.Name)
		}
		return s.API.PatchContent(ctx, content, stored.Link(content))
	}
	return fmt.Errorf("no other %s has the handle %s; to have the disks searched for it, run: kubectl anynode adopt %[2]s", snapshot.ContentKind, handle)
}
