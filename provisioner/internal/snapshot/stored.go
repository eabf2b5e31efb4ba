package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const format = 1

// NamePrefix begins the name of each snapshot on a disk.
const NamePrefix = "snapshot-"

// InstantOf is the name under which the source of a clone is saved while that clone's volume is filled.
func InstantOf(clone string) string { return "instant-" + strings.TrimPrefix(clone, volume.NamePrefix) }

// Stored says where a snapshot is, or is going to be. Like a PV, it carries all that a delete needs.
// It is an annotation of the content, and docs/reference/format.md describes it.
type Stored struct {
	// Name is the record's name on the disk, and the content's handle.
	Name string `json:"name"`
	// Claim is the one that it is taken of, in the namespace of its VolumeSnapshot.
	Claim string `json:"claim"`
	Place

	// Spare is set while the snapshot is carried to another disk: first to the new place, and then to the old one.
	Spare *Place `json:"spare,omitempty"`
	// Abandoned is the highest attempt of a spare that has been removed.
	Abandoned int `json:"abandoned,omitempty"`

	// TriedAt is when the first try ended without an instant. The deadline counts again from then.
	TriedAt time.Time `json:"triedAt,omitzero"`
	// Failure says why the snapshot will never be taken, and Freed that its unfinished copy has been removed.
	Failure string `json:"failure,omitempty"`
	Freed   bool   `json:"freed,omitempty"`

	// These are set once the snapshot has been taken.
	Bytes   int64       `json:"bytes,omitempty"`
	TakenAt time.Time   `json:"takenAt,omitzero"`
	Method  task.Method `json:"method,omitempty"`
}

type annotation struct {
	Format int `json:"format"`
	Stored
}

// Annotations returns what a content needs to record s.
func (s Stored) Annotations() map[string]string {
	data, _ := json.Marshal(annotation{Format: format, Stored: s}) // Strings, numbers and a recent time always encode.
	return map[string]string{names.Snapshot: string(data)}
}

// Patch records s on a content.
func (s Stored) Patch() Patch {
	return Patch{Annotations: map[string]*string{names.Snapshot: new(s.Annotations()[names.Snapshot])}}
}

// Read returns what a content of anynode's records.
func Read(content *Content) (Stored, error) {
	text, found := content.Annotations[names.Snapshot]
	if !found {
		return Stored{}, fmt.Errorf("%s %s does not say where its data is; to have the disks searched, run: kubectl anynode adopt %s",
			ContentKind, content.Name, ptr.Deref(content.Spec.Source.SnapshotHandle, "HANDLE"))
	}
	var read annotation
	err := json.Unmarshal([]byte(text), &read)
	switch {
	case read.Format > format:
		return Stored{}, fmt.Errorf("%s %s has format %d, and this release reads format %d; upgrade anynode", ContentKind, content.Name, read.Format, format)
	case err != nil:
	case read.Format != format || read.Claim == "":
		err = errors.New("it lacks its format or its claim")
	case read.Spare != nil:
		err = errors.Join(read.check(read.Name), read.Spare.check(read.Name))
	default:
		err = read.check(read.Name)
	}
	if err != nil {
		return Stored{}, fmt.Errorf("the annotation %s of %s %s is damaged (%w); restore it", names.Snapshot, ContentKind, content.Name, err)
	}
	return read.Stored, nil
}

// WaitingFor returns what last held up the content's snapshot or its removal, with its code, or "".
func WaitingFor(content *Content) string { return content.Annotations[names.WaitingFor] }

// Held is how a task names the snapshot.
func (s Stored) Held() task.Held { return s.Holding(s.Name) }

// IsLeaving says whether Spare is a place that the snapshot has yet to reach.
func (s Stored) IsLeaving() bool { return s.Spare != nil && s.Spare.Attempt > s.Attempt }

// IsTaken says whether the data is complete on the disk.
func (s Stored) IsTaken() bool { return s.Method != "" }

// With adds what the disk's record says of a finished snapshot.
func (s Stored) With(record task.HeldRecord) Stored {
	s.Bytes, s.TakenAt, s.Method = record.Bytes, record.Taken.At, record.Taken.Method
	return s
}

// Status is that of a content whose snapshot has been taken.
func (s Stored) Status() ContentStatus {
	return ContentStatus{ReadyToUse: new(true), SnapshotHandle: &s.Name, CreationTime: new(s.TakenAt.UnixNano()), RestoreSize: &s.Bytes}
}
