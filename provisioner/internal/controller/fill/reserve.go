package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// SourceError says that a source could not be measured, which no other target would cure.
type SourceError struct{ Err error }

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// Reserve returns each part's Copy with its Target and Size, or none. A refusal by the node's disks is an *UnsuitedError.
// After an error some places may be reserved: the next call finds them again, and Discard removes them.
//
// A disk counts what each reservation has yet to write as taken, so no room is promised twice.
func (f *Filler) Reserve(ctx context.Context, w Work) ([]move.Copy, error) {
	defer report(w.OnProgress, func() Progress { return Progress{} })()
	parts := slices.Clone(w.Parts)
	var open []*Part
	for i := range parts {
		if parts[i].Target == nil {
			open = append(open, &parts[i])
		}
	}
	if err := loop.Each(open, func(_ int, part *Part) error { return f.measure(ctx, w, part) }); err != nil {
		return nil, err
	}
	// The largest goes first, since a smaller one may also fit elsewhere.
	slices.SortStableFunc(open, func(a, b *Part) int { return cmp.Compare(b.Size.Bytes, a.Size.Bytes) })
	jobs := make([]dispatch.Job, len(open))
	for i, part := range open {
		var err error
		if jobs[i], err = f.job(w.Node, w.Attempt, part.Order.Volume, task.Task{Create: w.reservation(*part)}); err != nil {
			return nil, fmt.Errorf("cannot reserve a disk on node %s: %w", w.Node, err)
		}
	}
	f.Dispatcher.Submit(jobs...)
	if err := loop.Each(open, func(i int, part *Part) error { return f.collect(ctx, jobs[i], part) }); err != nil {
		return nil, err
	}
	copies := make([]move.Copy, len(parts))
	for i, part := range parts {
		copies[i] = part.Copy
	}
	return copies, nil
}

// isMeasuredInPlace holds for a lone copy beside a source that stays, as a clone's or a snapshot does. The helper
// that reserves then measures it too, which saves a helper, and lets it count on reflinks.
func (w Work) isMeasuredInPlace(part Part) bool {
	source := part.From.Volume
	staysInPlace := !w.Moves && source != nil && source.Attempt == task.Attempt{}
	return staysInPlace && part.From.Node == w.Node && len(w.Parts) == 1
}

func (w Work) reservation(part Part) *task.Create {
	create := *part.Order
	create.Reserve = &task.Reserve{Attempt: w.Attempt, Needs: part.Size, Leaves: part.leaves}
	if w.isMeasuredInPlace(part) {
		create.Source = &part.From.Volume.Location
	}
	return &create
}

func (f *Filler) measure(ctx context.Context, w Work, part *Part) error {
	if w.isMeasuredInPlace(*part) {
		return nil
	}
	outcome, err := f.Do(ctx, part.From.Node, w.Attempt, part.Order.Volume, task.Task{Estimate: &part.From.Source})
	if err != nil {
		return &SourceError{fmt.Errorf("cannot read %s on node %s: %w", part.Name, part.From.Node, err)}
	}
	part.Size = outcome.Size
	if w.Moves {
		part.leaves = outcome.Disks[part.From.Volume.Base].Medium()
	}
	return nil
}

func (f *Filler) collect(ctx context.Context, job dispatch.Job, part *Part) error {
	outcome, err := f.reserveOne(ctx, job, *part)
	switch isAnswer := errors.As(err, new(*dispatch.FaultError)); {
	case isAnswer && !dispatch.HasCause(err, task.Postponed, task.Busy):
		return &UnsuitedError{fmt.Errorf("its disks cannot take %s: %w", part.Name, err)}
	case err != nil:
		return fmt.Errorf("cannot reserve a disk on node %s: %w", job.Node, err)
	}
	part.Size = cmp.Or(outcome.Size, part.Size)
	part.Target = new(f.placed(part.About, job.Node, part.Order, *outcome.Placement))
	return nil
}
