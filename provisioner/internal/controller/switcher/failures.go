package switcher

import (
	"errors"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// errorPatience is how long errors may keep the pods down before a switch is undone.
const errorPatience = time.Minute

// Failures watches the errors of a job whose pods are down.
type Failures struct{ since time.Time }

// CallForUndo is told how each try ended. It holds once errors have persisted, and at once for a target that cannot take the copy.
// A mount that is left is no such error: it may be that of a pod which is still ending, and a new one would write beside that.
// Nor does a helper that is only slow decide anything: if it never starts, that is an error of its own.
func (f *Failures) CallForUndo(err error) bool {
	switch {
	case err == nil || dispatch.HasCause(err, task.StillMounted):
		f.since = time.Time{}
		return false
	case dispatch.HasCause(err, task.NoRoom, task.CannotKeep):
		return true
	case f.since.IsZero():
		f.since = time.Now()
	}
	return time.Since(f.since) > errorPatience && !IsPending(err)
}

// IsPending says whether err tells only of a helper that has yet to answer, and that the next try rejoins.
func IsPending(err error) bool { return errors.As(err, new(*dispatch.PendingError)) }
