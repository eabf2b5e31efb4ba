//go:build linux

package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/peer"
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

func refuse(cause task.Cause, format string, args ...any) *refusalError {
	return &refusalError{Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// advise replaces the usual remedy of the refusal's cause.
func (r *refusalError) advise(remedy string) error {
	r.Remedy = remedy
	return r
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
	fault := &task.Fault{Cause: task.DiskError, Base: base, Detail: err.Error(), Remedy: remedyFor(err)}
	var refusal *refusalError
	var pathErr *fs.PathError
	var unprivileged *mirror.UnprivilegedError
	switch {
	case errors.As(err, &refusal):
		*fault = task.Fault(*refusal)
		fault.Base = cmp.Or(refusal.Base, base)
	case errors.Is(err, peer.ErrUnreachable):
		fault.Cause = task.Unreachable
	case errors.Is(err, mirror.ErrInterrupted):
		fault.Cause = task.Interrupted
	case errors.Is(err, mirror.ErrProtocol):
		fault.Cause = task.Invalid
	case errors.As(err, &unprivileged):
		fault.Cause, fault.Needs = task.Unprivileged, unprivileged.Needs
	case errors.Is(err, mirror.ErrCannotKeep):
		fault.Cause = task.CannotKeep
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

// mendRecord does not say "remove it": to this helper, a later release's record looks damaged too.
const mendRecord = "upgrade anynode if a later release wrote the record, and otherwise mend it"

// remedyFor knows the errors that no repair of the disk would end.
func remedyFor(err error) string {
	switch {
	case errors.Is(err, tree.ErrLocked):
		return "find that process with lslocks on the node"
	case errors.Is(err, tree.ErrStillWritten):
		return "stop that process"
	case errors.Is(err, tree.ErrOldKernel):
		return "upgrade the node's kernel or its container runtime"
	case errors.Is(err, ledger.ErrDamaged):
		// A damaged record has become a refusal by now, so this is the id.
		return "upgrade anynode if a later release wrote the file, and otherwise write it again with the disk-id of a PV there"
	case errors.Is(err, fs.ErrPermission):
		return "with SELinux, set helper.seLinuxType, and otherwise look for an immutable directory above it with lsattr"
	case errors.Is(err, quota.ErrLost):
		return "give it one again with: kubectl anynode move"
	}
	return ""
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
	return errors.As(err, &notEnforced) || errors.Is(err, quota.ErrLost)
}

// isBlocked says whether a path could not be followed because of a symlink, a file or a mount.
func isBlocked(err error) bool {
	return errors.Is(err, tree.ErrNotDir) || errors.Is(err, tree.ErrMount)
}
