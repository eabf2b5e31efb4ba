package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/quota"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// refusalError is an error whose cause is known. It names a base path only if
// that is not the one that the task is working on.
type refusalError task.Fault

func (r *refusalError) Error() string {
	return r.Detail
}

func refuse(cause task.Cause, format string, args ...any) error {
	return &refusalError{Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// asError turns a fault into an error. Nil stays nil.
func asError(fault *task.Fault) error {
	if fault == nil {
		return nil
	}
	return (*refusalError)(fault)
}

func result(base string, err error) task.Result {
	if err == nil {
		return task.Result{Done: true}
	}
	return task.Result{Faults: []task.Fault{*faultOf(base, err)}}
}

// faultOf explains an error that came up on a base path.
func faultOf(base string, err error) *task.Fault {
	fault := &task.Fault{Cause: task.DiskError, Base: base, Detail: err.Error()}
	var refusal *refusalError
	var pathErr *fs.PathError
	switch {
	case errors.As(err, &refusal):
		fault.Cause, fault.Base, fault.Detail = refusal.Cause, cmp.Or(refusal.Base, base), refusal.Detail
	case isNotEnforced(err):
		fault.Cause = task.NoQuota
	case errors.Is(err, tree.ErrMount) && errors.As(err, &pathErr):
		fault.Cause, fault.Detail = task.MountInside, "a filesystem is mounted at "+pathErr.Path
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		fault.Cause = task.NoRoom
	case errors.Is(err, unix.EROFS):
		fault.Detail = base + " is read-only"
	}
	return fault
}

// causeOf is empty for nil.
func causeOf(err error) task.Cause {
	if err == nil {
		return ""
	}
	return faultOf("", err).Cause
}

func isNotEnforced(err error) bool {
	var notEnforced *quota.NotEnforcedError
	return errors.As(err, &notEnforced)
}

// isBlocked says whether a path could not be followed because of a symlink, a file or a mount.
func isBlocked(err error) bool {
	return errors.Is(err, tree.ErrNotDir) || errors.Is(err, tree.ErrMount)
}
