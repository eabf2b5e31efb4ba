//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"path"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// creation is one Create on its way.
type creation struct {
	*task.Create
	node *node
	// faults say why base paths were passed over.
	faults []task.Fault
	// original is set for a clone whose source is on this node.
	original *original
	// promises has the results of promised, by device.
	promises map[string]task.Size
	// dir is where the volume is on the base path that has it.
	dir string
}

func (n *node) create(create *task.Create) task.Result {
	return (&creation{Create: create, node: n}).result()
}

func (c *creation) result() task.Result {
	if err := c.check(); err != nil {
		return result("", refuse(task.Invalid, "%v", err))
	}
	c.node.load()
	if b := c.run(); b != nil {
		return task.Result{Done: true, Placement: c.placement(b)}
	}
	// Nobody is invited to declare a disk replaced before it has been looked for.
	i := slices.IndexFunc(c.faults, func(fault task.Fault) bool { return fault.MissingDisk != "" })
	if i >= 0 && c.node.view == task.NarrowView {
		return result(c.faults[i].Base, wantWideView(c.faults[i].Base))
	}
	return task.Result{Faults: c.faults}
}

func (c *creation) record() ledger.Record {
	record := ledger.Record{Volume: c.Volume, Claim: c.Claim, Dir: c.Dir, Bytes: c.Bytes, Siblings: c.Siblings, Quota: c.Quota}
	if c.attempt() != (task.Attempt{}) {
		record.Kind, record.Attempt = task.Incoming, c.attempt()
	}
	return record
}

func (c *creation) check() error {
	switch {
	case len(c.Bases) == 0:
		return errors.New("no base path is offered")
	case c.Mode > 0o7777:
		return errors.New("the mode is above 07777")
	case c.Owner == math.MaxUint32 || c.Group == math.MaxUint32:
		return errors.New("4294967295 is not the id of a user or a group")
	case c.Overcommit < 0:
		return errors.New("the overcommit ratio is negative")
	}
	return c.record().Check()
}

// run returns the base path that has the volume, or nil.
func (c *creation) run() *base {
	var begun, fresh []*base
	for _, b := range c.presentBases() {
		switch progress, err := c.progressOn(b); {
		case err != nil && causeOf(err) != task.DiskError:
			return c.failOn(b, err)
		case err != nil:
			c.passOver(b, err)
		case progress == finished:
			return b
		case progress == started:
			begun = append(begun, b)
		default:
			fresh = append(fresh, b)
		}
	}
	if err := c.checkCopyable(); err != nil {
		c.faults = []task.Fault{*faultOf("", err)}
		return nil
	}
	return c.buildOnFirst(c.rank(begun, fresh))
}

// rank returns the base paths to try, best first. One that an earlier try chose is not judged again.
func (c *creation) rank(begun, fresh []*base) []*base {
	var order []*base
	var candidates []placement.Candidate
	mounts := c.node.mounts()
	for _, b := range slices.Concat(begun, fresh) {
		wrongDisk := asError(c.MountRule().Refusal(b.path, mounts))
		switch err := cmp.Or(c.checkVacant(b), c.checkUsable(b)); {
		case causeOf(err) == task.Occupied:
			// Another disk would hide that two claims ask for one directory.
			c.failOn(b, c.explainOccupied(b, err))
			return nil
		case err != nil:
			c.passOver(b, err)
		case slices.Contains(begun, b):
			order = append(order, b)
		case wrongDisk != nil:
			c.passOver(b, wrongDisk)
		case c.checkRoomForCopy(b) != nil:
			c.passOver(b, c.checkRoomForCopy(b))
		default:
			candidate := c.node.reservations(b, c.Volume)
			candidate.Siblings, candidate.UsedWith = c.siblingsOn(b), c.usedWithOn(b)
			candidates = append(candidates, candidate)
		}
	}
	eligible, refusals := placement.Rank(c.Create, candidates)
	c.faults = append(c.faults, refusals...)
	var lastResorts []*base
	for _, candidate := range eligible {
		if b := c.node.base(candidate.Path); c.fitsUnshared(b) {
			order = append(order, b)
		} else {
			lastResorts = append(lastResorts, b)
		}
	}
	return append(order, lastResorts...)
}

// presentBases returns the offered base paths that may be looked at, or could be made.
func (c *creation) presentBases() []*base {
	var present []*base
	for _, offered := range c.Bases {
		b := c.node.base(offered)
		if b == nil {
			c.faults = append(c.faults, *faultOf(offered, notMounted(offered)))
		} else if err := c.node.checkPlace(b); err != nil {
			c.passOver(b, err)
		} else {
			present = append(present, b)
		}
	}
	return present
}

// progress is how far earlier tries got on a base path.
type progress int

const (
	untouched progress = iota
	started
	finished
)

func (c *creation) progressOn(b *base) (progress, error) {
	if b.missing {
		return untouched, nil
	}
	if err := b.checkNotEnded(c.attempt()); err != nil {
		return untouched, err
	}
	v, err := b.openVolume(c.Volume, c.recordedDir(b))
	if errors.Is(err, fs.ErrNotExist) {
		return untouched, nil
	} else if err != nil {
		return untouched, err
	}
	defer v.close()
	if v.stage != ledger.Trashed {
		if err := v.takeOver(c.attempt()); err != nil {
			return untouched, err
		}
	}
	switch {
	case v.stage == ledger.Trashed:
		if empty, err := v.dir.IsEmpty("."); err != nil || !empty {
			return untouched, refuse(task.Occupied, "%s is being deleted", b.dir.Path(v.Dir)).
				advise("wait, or purge the earlier volume if it is an orphan")
		}
		return untouched, v.forget()
	case v.Quota != c.Quota || v.Bytes < c.Bytes:
		return untouched, refuse(task.Occupied, "%s was begun with another size or quota setting", b.dir.Path(v.Dir)).
			advise("create the claim again")
	case v.isPlaced():
		c.dir = v.Dir
		// The helper that placed it may have died before it synced.
		return finished, b.dir.Sync(path.Dir(v.Dir))
	}
	return started, nil
}

func (c *creation) checkUsable(b *base) error {
	if err := b.checkWritable(); err != nil {
		return err
	}
	if c.Quota && b.missing {
		if err := b.checkWouldEnforceQuota(); err != nil {
			return err
		}
	}
	if c.Overcommit > 0 || c.RequireSpread {
		return c.node.checkCountable(b)
	}
	return nil
}

func (c *creation) passOver(b *base, err error) {
	c.faults = append(c.faults, *faultOf(b.path, err))
}

// failOn ends the task, for a reason that no other base path can mend.
func (c *creation) failOn(b *base, err error) *base {
	c.faults = []task.Fault{*faultOf(b.path, err)}
	return nil
}

func (c *creation) placement(b *base) *task.Placement {
	severalDisks := slices.ContainsFunc(c.Bases, func(offered string) bool {
		other := c.node.base(offered)
		return other == nil || other.fs.Device != b.fs.Device
	})
	return &task.Placement{
		Base:          slices.Index(c.Bases, b.path),
		Disk:          b.identity(),
		BesideSibling: severalDisks && c.siblingsOn(b) > 0,
		InMemory:      c.node.mountOf(b).InMemory(),
		Private:       c.dir != c.Dir,
	}
}
