package dispatch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// newRequest returns the tickets' tasks, with the base paths that a helper would mount for them now.
func (b *batch) newRequest() task.Request {
	request := task.Request{Version: task.Version}
	var bases, others []task.Base
	for _, t := range b.tickets {
		request.Tasks = append(request.Tasks, t.Task)
		bases = append(bases, t.basesIn(b.view)...)
		if t.Others != nil {
			request.View, others = cmp.Or(b.view, task.NarrowView), append(others, t.Others()...)
		}
	}
	request.Bases = slices.DeleteFunc(merged(bases), func(base task.Base) bool {
		_, leftOut := b.unmountable[base.Path]
		return leftOut
	})
	request.Unseen = slices.DeleteFunc(merged(others), func(other task.Base) bool {
		return len(other.Known) == 0 || slices.ContainsFunc(request.Bases, func(base task.Base) bool { return base.Path == other.Path })
	})
	return request
}

func (j Job) basesIn(view task.View) []task.Base {
	if view == task.WideView && j.Others != nil {
		return slices.Concat(j.AllBases(), j.Others())
	}
	return j.AllBases()
}

// grantMounts says whether a task's faults ask for mounts that its helper lacked. The next one gets them.
func (b *batch) grantMounts(faults []task.Fault) (granted bool) {
	for _, fault := range faults {
		wasAbove := func(base task.Base) bool { return base.Path == fault.Base && base.Above != "" }
		switch {
		case fault.Cause == task.NeedsPath && slices.ContainsFunc(b.request.Bases, wasAbove):
			b.wanted, granted = append(b.wanted, fault.Base), true
		case fault.Cause == task.NeedsOthers && b.request.View == task.NarrowView:
			b.view, granted = task.WideView, true
		}
	}
	return granted
}

// merged has each path once and in order, with all that is known of it.
func merged(bases []task.Base) (all []task.Base) {
	byPath := map[string]task.Base{}
	for _, base := range bases {
		earlier := byPath[base.Path]
		byPath[base.Path] = task.Base{
			Path: base.Path, Known: union(earlier.Known, base.Known), Sighting: cmp.Or(earlier.Sighting, base.Sighting), Shared: earlier.Shared || base.Shared,
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		all = append(all, byPath[path])
	}
	return all
}

func union(known, more []task.Identity) []task.Identity {
	for _, disk := range more {
		if !slices.Contains(known, disk) {
			known = append(known, disk)
		}
	}
	return known
}
