package dispatch

import (
	"errors"
	"path"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// A helper that only looks must not make a base path. Only the hostPath type Directory prevents that: without
// a type, the container runtime makes the path. Where the kubelet then finds no directory, the next helper mounts
// the parent. From there it tells a missing path from a dead disk, and measures the filesystem that the path would be on.

// promptEventInterval is for a person who waits. Each missing level of a path costs one such interval.
const promptEventInterval = 500 * time.Millisecond

func onlyLooks(request task.Request) bool {
	return !slices.ContainsFunc(request.Tasks, func(t task.Task) bool { return t.Scan == nil && t.Measure == nil })
}

func probes(request task.Request) bool {
	return slices.ContainsFunc(request.Tasks, func(t task.Task) bool { return t.Scan != nil && t.Scan.Probe })
}

// mountAboveMissing says whether err tells of missing paths that the next helper can get around.
func (b *batch) mountAboveMissing(err error) bool {
	failure, ok := errors.AsType[*helperpod.MissingPathsError](err)
	if !ok || !onlyLooks(b.request) {
		return false
	}
	b.missing = append(b.missing, failure.Paths...)
	return slices.ContainsFunc(b.request.Bases, func(base task.Base) bool { return aboveMissing(base, b.missing) != base.Above })
}

// aboveMissing returns the directory to mount in place of a base path, or "". A share that is missing is a fault.
func aboveMissing(base task.Base, missing []string) string {
	base.Above = ""
	for _, dir := range missing {
		if !base.Shared && task.Within(base.Mounted(), dir) {
			base.Above = path.Dir(dir)
		}
	}
	return base.Above
}
