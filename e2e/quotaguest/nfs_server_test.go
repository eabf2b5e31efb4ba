//go:build guest && linux

package quotaguest_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// The guest has no programs, so this file tells the kernel's NFS server what rpc.nfsd and rpc.mountd would.

const (
	exported = "/export"
	// never is when an entry in the server's tables expires.
	never = 1<<31 - 1

	// From linux/nfsd/export.h.
	rootSquash     = 0x4
	noSubtreeCheck = 0x400
	hasFSID        = 0x2000
)

var startNFS = sync.OnceValue(func() error {
	return errors.Join(
		raiseLoopback(),
		os.Mkdir(exported, 0o755),
		unix.Mount("export", exported, "tmpfs", 0, ""),
		unix.Mount("nfsd", "/proc/fs/nfsd", "nfsd", 0, ""),
		tell("/proc/net/rpc/auth.unix.ip/channel", "nfsd 127.0.0.1 %d nodes", never),
		export(0),
		tell("/proc/net/rpc/nfsd.fh/channel", `nodes 1 \x00000000 %d %s`, never, exported),
		// Without a place to list its clients, the server cannot end its grace period early.
		os.MkdirAll("/var/lib/nfs/v4recovery", 0o700),
		// Version 3 needs rpcbind.
		tell("/proc/fs/nfsd/versions", "-3"),
		tell("/proc/fs/nfsd/portlist", "tcp 2049"),
		tell("/proc/fs/nfsd/threads", "4"),
		tell("/proc/fs/nfsd/v4_end_grace", "Y"),
	)
})

func export(flags int) error {
	const nobody = 65534
	return tell("/proc/net/rpc/nfsd.export/channel", "nodes %s %d %d %d %[4]d 0", exported, never, flags|noSubtreeCheck|hasFSID, nobody)
}

func tell(file, format string, args ...any) error {
	return os.WriteFile(file, fmt.Appendf(nil, format+"\n", args...), 0)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// mountNFS returns a new mount of the export. Mounts of different versions are different clients to the server, and share no cache.
func mountNFS(t *testing.T, version string) string {
	t.Helper()
	check(t, startNFS())
	top := t.TempDir()
	// The default is 30 to 60 seconds. With an hour, no test can pass by being slow.
	check(t, unix.Mount("127.0.0.1:/", top, "nfs4", 0, "addr=127.0.0.1,actimeo=3600,vers="+version))
	t.Cleanup(func() { check(t, unix.Unmount(top, unix.MNT_DETACH)) })
	return top
}
