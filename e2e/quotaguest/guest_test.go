//go:build guest && linux

// Package quotaguest_test tries the helper on XFS, ext4, btrfs and NFS. It is the
// first process of a virtual machine, which the script run boots.
package quotaguest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	// Anywhere else, the devices that these tests mount and wipe would be somebody's disks.
	if os.Getpid() != 1 || !bootedByRun() {
		fmt.Println("these tests run only in their own virtual machine; start e2e/quotaguest/run")
		os.Exit(1)
	}
	if err := boot(); err != nil {
		fmt.Println(err)
	} else {
		fmt.Println("guest status", m.Run())
	}
	_ = unix.IoctlSetInt(unix.Stdout, unix.TCSBRK, 1) // Waits for the console.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func bootedByRun() bool {
	_, err := os.Stat("/modules")
	return err == nil && os.Args[0] == "/init"
}

func boot() error {
	modules, err := filepath.Glob("/modules/*.ko")
	for _, module := range modules {
		image, readErr := os.ReadFile(module)
		err = errors.Join(err, readErr, unix.InitModule(image, ""))
	}
	return errors.Join(err, unix.Mount("proc", "/proc", "proc", 0, ""), unix.Mount("dev", "/dev", "devtmpfs", 0, ""))
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
