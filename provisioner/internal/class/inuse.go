package class

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

const (
	// shortestPause leaves time to freeze and to thaw, and longestPause keeps a slip of the unit from stopping a workload for hours.
	shortestPause = 200 * time.Millisecond
	longestPause  = 10 * time.Minute
	// shortestDeadline is the time in which a helper starts on a busy node.
	shortestDeadline = 10 * time.Second
)

// InUse is how a volume in use is copied. A VolumeSnapshotClass says so for its snapshots, and a StorageClass for the clones of its volumes.
type InUse struct {
	Mode     task.WhileInUse
	MaxPause time.Duration
	Deadline time.Duration
}

// DefaultInUse is that of a class without parameters.
func DefaultInUse() InUse {
	return InUse{Mode: task.PauseWriters, MaxPause: 5 * time.Second, Deadline: 10 * time.Minute}
}

var inUseParameters = []parameter{
	{"whileInUse", func(c *Class, v string) error { return c.InUse.setMode(v) }},
	{"maxPause", func(c *Class, v string) error { return c.InUse.setMaxPause(v) }},
	{"deadline", func(c *Class, v string) error { return c.InUse.setDeadline(v) }},
}

func (u *InUse) setMode(value string) error {
	u.Mode = task.WhileInUse(strings.ToLower(value))
	if !slices.Contains([]task.WhileInUse{task.PauseWriters, task.WaitUntilIdle, task.CopyAnyway}, u.Mode) {
		return errors.New("must be pause, wait or copy")
	}
	return nil
}

func (u *InUse) setMaxPause(value string) (err error) {
	if u.MaxPause, err = period.Parse(value); err != nil {
		return err
	}
	if u.MaxPause < shortestPause || u.MaxPause > longestPause {
		return errors.New(`must be from "200ms" to "10m"; for no pause at all, set whileInUse: wait`)
	}
	return nil
}

func (u *InUse) setDeadline(value string) (err error) {
	if u.Deadline, err = period.Parse(value); err != nil {
		return err
	}
	if u.Deadline < shortestDeadline {
		return errors.New(`must be at least "10s"; for no deadline, set whileInUse: wait`)
	}
	return nil
}

// ParseInUse reads the parameters of a VolumeSnapshotClass, which has no others.
func ParseInUse(entries map[string]string) (InUse, error) {
	known := maps.Clone(entries)
	var problems []string
	for _, typed := range slices.Sorted(maps.Keys(entries)) {
		if !slices.ContainsFunc(inUseParameters, func(p parameter) bool { return strings.EqualFold(p.key, strings.TrimSpace(typed)) }) {
			problems = append(problems, fmt.Sprintf("unknown parameter %s (there are whileInUse, maxPause and deadline)", quote(typed)))
			delete(known, typed)
		}
	}
	c := Default("")
	settings, doubled := settingsOf(known, "")
	if problems = slices.Concat(problems, doubled, c.apply(settings)); len(problems) > 0 {
		return InUse{}, errors.New(strings.Join(problems, "; "))
	}
	return c.InUse, nil
}

// Due returns when a copy fails for good, or zero for never. The deadline counts from when
// the copy was asked for, and once more from the end of its first try, if there has been one.
func (u InUse) Due(asked, tried time.Time) time.Time {
	switch {
	case u.Mode == task.WaitUntilIdle:
		return time.Time{}
	case tried.IsZero():
		return asked.Add(u.Deadline)
	}
	return tried.Add(u.Deadline)
}
