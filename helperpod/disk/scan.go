//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// scan fails only to ask for a wider view: what is wrong with a base path is told with its disk.
func (n *node) scan(scan *task.Scan) task.Result {
	n.load()
	for _, b := range n.bases {
		if err := n.checkSeesEnough(b); err != nil {
			return result(b.path, err)
		}
	}
	var volumes []task.Volume
	var held []task.HeldRecord
	listed := map[*store]bool{}
	for _, b := range n.bases {
		if scan.Probe && (b.missing || n.checkAvailable(b) == nil) {
			b.rehearse()
		}
		if scan.Volumes && b.err == nil && !listed[b.store] {
			listed[b.store] = true
			volumes = append(volumes, b.list()...)
			held = append(held, b.listHeld()...)
		}
	}
	if scan.Usage {
		n.unlock()
		for i := range volumes {
			volumes[i].Used = n.base(volumes[i].Base).usage(volumes[i])
		}
	}
	return task.Result{Done: true, Volumes: volumes, Held: held}
}

func (b *base) list() []task.Volume {
	var volumes []task.Volume
	for record := range b.ledger.Records() {
		if record.Kind != "" {
			continue
		}
		state, err := b.stateOf(record)
		if err != nil {
			b.err = err
			return nil
		}
		location := b.locationOf(record)
		location.Shared = b.dir.IsShared()
		volumes = append(volumes, task.Volume{
			Location: location,
			Claim:    record.Claim,
			Bytes:    record.Bytes,
			State:    state,
		})
	}
	slices.SortFunc(volumes, func(a, b task.Volume) int { return cmp.Compare(a.Volume, b.Volume) })
	return volumes
}

func (b *base) listHeld() []task.HeldRecord {
	var held []task.HeldRecord
	for record := range b.ledger.Records() {
		if record.Kind != "" {
			held = append(held, b.heldRecord(record))
		}
	}
	slices.SortFunc(held, func(a, b task.HeldRecord) int { return cmp.Compare(a.Volume, b.Volume) })
	return held
}

func (b *base) heldRecord(record ledger.Record) task.HeldRecord {
	held := task.HeldRecord{
		Held: task.Held{Location: b.locationOf(record), Attempt: record.Attempt, Foreign: record.Foreign},
		Kind: record.Kind, Claim: record.Claim, Bytes: record.Bytes, Taken: task.Taken{Name: record.Taken.Name, Holds: record.Taken.Holds},
	}
	if isWhole, _ := b.dir.Has(ledger.Held.Path(record)); isWhole {
		held.Taken = record.Taken
	}
	if record.Kind == task.Incoming {
		// One that cannot be read counts as used.
		held.Unused, _ = b.dir.IsEmpty(ledger.Staged.Path(record))
	}
	return held
}

func (b *base) locationOf(record ledger.Record) task.Location {
	return task.Location{Volume: record.Volume, Base: b.path, Dir: record.Dir, Disk: b.identity(), Quota: record.Quota}
}

func (b *base) stateOf(record ledger.Record) (task.State, error) {
	if stage, err := b.ledger.Stage(record); stage == ledger.Trashed {
		return task.Deleting, err
	} else if stage == ledger.Staged {
		return task.Unfinished, err
	}
	switch empty, err := b.dir.IsEmpty(record.Dir); {
	case empty:
		return task.Empty, nil
	case errors.Is(err, fs.ErrNotExist):
		return task.Unfinished, nil
	case isBlocked(err):
		return task.Filled, nil
	default:
		return task.Filled, err
	}
}

// usage returns as much as could be counted of a tree that may be changing.
func (b *base) usage(v task.Volume) int64 {
	stage := ledger.Placed
	if v.State == task.Unfinished {
		stage = ledger.Staged
	}
	if v.State == task.Deleting {
		stage = ledger.Trashed
	}
	dir, err := b.dir.Sub(stage.Path(ledger.Record{Volume: v.Volume, Dir: v.Dir}))
	if err != nil {
		return 0
	}
	defer dir.Close()
	used, _ := dir.Usage()
	return used
}
