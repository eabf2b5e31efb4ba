//go:build linux

// Package placement decides which filesystems may take a volume, and which is best.
package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Candidate is a base path, with the figures of its whole filesystem.
type Candidate struct {
	Path       string
	Size, Free int64
	NoInodes   bool
	Reserved   int64
	// BySnapshots is the part of Reserved that snapshots have.
	BySnapshots int64
	// Siblings counts the volumes of the new volume's group.
	Siblings int
	// UsedWith counts the volumes that a pod uses together with the new one.
	UsedWith int
}

// Rank returns the candidates that can take the volume, best first, and why the others cannot.
func Rank(create *task.Create, candidates []Candidate) (eligible []Candidate, refusals []task.Fault) {
	for _, c := range candidates {
		if refusal := c.refuse(create); refusal != nil {
			refusals = append(refusals, *refusal)
		} else {
			eligible = append(eligible, c)
		}
	}
	slices.SortStableFunc(eligible, func(a, b Candidate) int {
		return cmp.Or(
			cmp.Compare(a.Siblings, b.Siblings),
			// A nearly full disk must not win just because little is reserved on it.
			cmp.Compare(min(b.Free, create.Bytes), min(a.Free, create.Bytes)),
			// A database's data and its log should not wait for the same drive.
			cmp.Compare(a.UsedWith, b.UsedWith),
			// New volumes are empty, so by free bytes alone a burst would land on one disk.
			cmp.Compare(b.Free-b.Reserved, a.Free-a.Reserved),
		)
	})
	return eligible, refusals
}

func (c Candidate) refuse(create *task.Create) *task.Fault {
	if create.RequireSpread && c.Siblings > 0 {
		return c.fault(task.HoldsSibling, "is on a filesystem that holds a sibling")
	}
	return cmp.Or(c.CheckNotFull(), c.CheckReservation(create.Bytes, create.Overcommit))
}

// CheckNotFull refuses a filesystem that is out of bytes or inodes.
func (c Candidate) CheckNotFull() *task.Fault {
	if c.Free <= 0 {
		return c.noRoom("has none of its " + Human(c.Size) + " free")
	}
	if c.NoInodes {
		return c.fault(task.NoRoom, "has no free inodes")
	}
	return nil
}

// CheckReservation refuses more bytes than the ratio leaves room for. A ratio of zero is no cap.
func (c Candidate) CheckReservation(bytes int64, overcommit float64) *task.Fault {
	limit := int64(math.MaxInt64)
	if product := float64(c.Size) * overcommit; product < math.MaxInt64 {
		limit = int64(product)
	}
	if overcommit == 0 || bytes <= limit-c.Reserved {
		return nil
	}
	left := max(limit-c.Reserved, 0)
	needs := Human(bytes)
	if needs == Human(left) {
		// Rounded, the two sizes would read as if the volume fitted.
		needs = Human(bytes-left) + " more than that"
	}
	return c.noRoom(fmt.Sprintf("has %s of %s left to reserve, and the volume needs %s", Human(left), Human(limit), needs))
}

// noRoom tells of the snapshots, since no list of volumes shows them, and deleting one is easier than adding a disk.
func (c Candidate) noRoom(predicate string) *task.Fault {
	if c.BySnapshots == 0 {
		return c.fault(task.NoRoom, predicate)
	}
	fault := c.fault(task.NoRoom, predicate+", while snapshots hold "+Human(c.BySnapshots)+" there")
	fault.Remedy = "delete snapshots (list them with kubectl anynode snapshots), free other space, or ask for less"
	return fault
}

func (c Candidate) fault(cause task.Cause, predicate string) *task.Fault {
	return &task.Fault{Cause: cause, Base: c.Path, Detail: c.Path + " " + predicate}
}

// Add adds two sizes without overflow: with no cap, a claim may ask for any size.
func Add(a, b int64) int64 {
	return a + min(b, math.MaxInt64-a)
}

// Human writes a size as people write it in a claim.
func Human(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if size >= 1024 {
			size, unit = size/1024, next
		}
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + unit
}
