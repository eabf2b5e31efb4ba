//go:build linux

// Package freezer pauses pods through their cgroups, and sees to it that they run again.
//
// A cgroup is marked before it is frozen, with an extended attribute. That needs no disk, outlives
// the helper, and goes with the pod. Nothing here thaws a cgroup that no helper has marked.
package freezer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// version is what differs between the two versions of cgroups.
type version struct {
	// control is the file that takes freeze and thaw.
	control, freeze, thaw string
	// status is the file that has the line frozen once every process has stopped.
	status, frozen string
}

var (
	v1 = version{control: "freezer.state", freeze: "FROZEN", thaw: "THAWED", status: "freezer.state", frozen: "FROZEN"}
	v2 = version{control: "cgroup.freeze", freeze: "1", thaw: "0", status: "cgroup.events", frozen: "frozen 1"}
)

// Cgroup is the cgroup that holds all containers of a pod. A runtime pauses
// a container through that container's own, so the two cannot undo each other.
type Cgroup struct {
	// Pod is the pod's UID.
	Pod     string
	dir     string
	version version
}

// podName matches the kubelet's names, under the drivers cgroupfs (podUID) and systemd (kubepods-burstable-podUID.slice).
var podName = regexp.MustCompile(`^(?:pod([-\w]+)|[-\w]*kubepods(?:-\w+)?-pod(\w+)\.slice)$`)

// podOf returns the UID in the name of a pod's cgroup, or "".
func podOf(dir string) string {
	match := podName.FindStringSubmatch(filepath.Base(dir))
	if match == nil || !strings.Contains(filepath.Dir(dir), "kubepods") {
		return ""
	}
	// systemd reads a dash as a step down in the tree.
	return match[1] + strings.ReplaceAll(match[2], "_", "-")
}

// Find returns the cgroups that these pods have below root, which is the node's /sys/fs/cgroup.
func Find(root string, pods []string) ([]Cgroup, error) {
	top, version := root, v2
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err != nil {
		top, version = filepath.Join(root, "freezer"), v1
	}
	var found []Cgroup
	err := filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
		if isGone(err) {
			return nil
		}
		if err != nil || !entry.IsDir() {
			return err
		}
		pod := podOf(dir)
		if pod == "" {
			return nil
		}
		if slices.Contains(pods, pod) {
			found = append(found, Cgroup{Pod: pod, dir: dir, version: version})
		}
		// What lies below is the pod's own to name.
		return fs.SkipDir
	})
	return found, err
}

// isGone says whether err is that of a cgroup that has been removed.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV)
}

func (c Cgroup) write(state string) error {
	file, err := os.OpenFile(filepath.Join(c.dir, c.version.control), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return c.wrap(err)
	}
	_, err = file.WriteString(state)
	return c.wrap(errors.Join(err, file.Close()))
}

func (c Cgroup) hasLine(file, line string) (bool, error) {
	text, err := os.ReadFile(filepath.Join(c.dir, file))
	return slices.Contains(strings.Split(string(text), "\n"), line), c.wrap(err)
}

// isThawed holds unless the cgroup is frozen, or on its way there.
func (c Cgroup) isThawed() (bool, error) { return c.hasLine(c.version.control, c.version.thaw) }

func (c Cgroup) isFrozen() (bool, error) { return c.hasLine(c.version.status, c.version.frozen) }

// wrap names the pod in the place of a path that only the helper has. Nil stays nil.
func (c Cgroup) wrap(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", filepath.Base(pathErr.Path), pathErr.Err)
	}
	return fmt.Errorf("the cgroup of pod %s: %w", c.Pod, err)
}
