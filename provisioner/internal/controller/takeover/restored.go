package takeover

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim/rebind"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// oneRequest is how much earlier than its creation time a PV's first managed-fields
// entry can be dated. Admission runs between the two, and both are rounded to seconds.
const oneRequest = 5 * time.Second

// wasBound says whether anynode has seen this very PV Bound.
// The mark is its UID, so one that a backup brought along does not count.
func (t *Takeover) wasBound(pv *v1.PersistentVolume) bool {
	_, seen := t.seenBound.Load(pv.UID)
	return seen || pv.Annotations[names.SeenBound] == string(pv.UID)
}

// mayBeRestored holds for an old PV that may have come from a backup, and so turns Released although nobody
// deleted its claim. It has no provisioning time to tell by. So it must have been seen
// Bound, or the API server must have the old controller on record as having written it.
func (t *Takeover) mayBeRestored(ctx context.Context, pv *v1.PersistentVolume) (bool, error) {
	if t.wasBound(pv) {
		return false, nil
	}
	// The cache keeps no managed fields.
	live, err := t.Cluster.Client.CoreV1().PersistentVolumes().Get(ctx, pv.Name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read the PV: %w", err)
	}
	// A backup may bring these entries along, but then they are older than the object.
	return !slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == t.dialect.Program() && entry.Time != nil && !entry.Time.Time.Before(live.CreationTimestamp.Add(-oneRequest))
	}), nil
}

func (t *Takeover) checkNotRestored(ctx context.Context, pv *v1.PersistentVolume) error {
	if restored, err := t.mayBeRestored(ctx, pv); !restored {
		return err
	}
	return fmt.Errorf("the PV may be restored from a backup, and has not been Bound since; restore its claim, "+
		"or, to delete the data, run: kubectl annotate --overwrite pv %s %s=%s", pv.Name, names.SeenBound, pv.UID)
}

// Judge adds the old PVs to those of native, unless the old controller runs, which may be deleting their data.
func (t *Takeover) Judge(native rebind.Judge) rebind.Judge {
	return func(ctx context.Context, pv *v1.PersistentVolume) (bool, error) {
		if !t.isOld(pv) || t.Hides(pv) {
			return native(ctx, pv)
		}
		return t.mayBeRestored(ctx, pv)
	}
}
