//go:build linux

package freezer_test

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/freezer"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestPodIsFoundInEachLayoutAndNowhereElse(t *testing.T) {
	for dir, isPod := range map[string]bool{
		"kubepods/pod0a-0b":                                                         true,
		"kubelet/kubepods/besteffort/pod0a-0b":                                      true,
		"kubepods.slice/kubepods-pod0a_0b.slice":                                    true,
		"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a_0b.slice": true,
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod0a_0b.slice": true,

		"kubepods/pod0a-0bc":                   false,
		"kubepods/pod0c-0d/container/pod0a-0b": false,
		"system.slice/pod0a-0b":                false,
	} {
		for top, file := range map[string]string{"freezer": "freezer/tasks", ".": "cgroup.controllers"} {
			root := t.TempDir()
			must(t, os.MkdirAll(filepath.Join(root, top, dir), 0o755), os.WriteFile(filepath.Join(root, file), nil, 0o644))
			if found, err := freezer.Find(root, []string{"0a-0b"}); err != nil || (len(found) == 1) != isPod {
				t.Errorf("%s in %s: found %v (%v)", dir, top, found, err)
			}
		}
	}
}

// pod is a real process that keeps adding to a file, in a real cgroup below a pod's.
type pod struct {
	*testing.T
	cgroups []freezer.Cgroup
	output  string
}

// onEachVersion runs the test on each version of cgroups that the machine has.
func onEachVersion(t *testing.T, test func(pod)) {
	if os.Getenv("ANYNODE_TEST_ROOT") == "" {
		t.Skip("needs root: make test-root")
	}
	trees, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "cgroup2" && filepath.Base(m.Mountpoint) != "freezer", false
	})
	if must(t, err); len(trees) == 0 {
		t.Fatal("this machine has no cgroup freezer")
	}
	for _, tree := range trees {
		t.Run(tree.FSType, func(t *testing.T) { test(startPod(t, tree)) })
	}
}

func startPod(t *testing.T, tree *mountinfo.Info) pod {
	uid, dir := rand.Text(), tree.Mountpoint
	for _, name := range []string{"anynode-test-" + uid, "kubepods.slice", "kubepods-pod" + uid + ".slice", "container"} {
		dir = filepath.Join(dir, name)
		made := dir
		must(t, os.Mkdir(made, 0o755))
		t.Cleanup(func() { must(t, os.Remove(made)) })
	}
	root := tree.Mountpoint
	if tree.FSType == "cgroup" {
		root = filepath.Dir(root)
	}
	cgroups, err := freezer.Find(root, []string{uid})
	if must(t, err); len(cgroups) != 1 {
		t.Fatalf("found %v", cgroups)
	}
	p := pod{T: t, cgroups: cgroups, output: filepath.Join(t.TempDir(), "output")}
	must(t, os.WriteFile(p.output, nil, 0o600))
	writer := exec.CommandContext(t.Context(), "sh", "-c", `while :; do echo >>"$0"; done`, p.output)
	must(t, writer.Start())
	t.Cleanup(func() {
		// On cgroup v1, a process that a failed test has left frozen cannot die.
		_, err := freezer.Thaw(cgroups, time.Time{})
		_ = writer.Wait() // It has been killed.
		must(t, err)
	})
	must(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(writer.Process.Pid)), 0))
	p.awaitProgress()
	return p
}

func (p pod) written() int64 {
	info, err := os.Stat(p.output)
	must(p.T, err)
	return info.Size()
}

func (p pod) awaitProgress() {
	p.Helper()
	for before, start := p.written(), time.Now(); p.written() == before; time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			p.Fatal("the pod does not run")
		}
	}
}

func (p pod) freeze(limit time.Duration) *freezer.Pause {
	p.Helper()
	pause := &freezer.Pause{}
	must(p.T, pause.Begin(p.cgroups, limit))
	before := p.written()
	if time.Sleep(100 * time.Millisecond); p.written() != before && pause.Check() == nil {
		p.Error("the pod writes during its pause")
	}
	return pause
}

func TestRealPodStandsStillAndEachLayerThawsIt(t *testing.T) {
	const limit = 2 * time.Second
	for name, thaw := range map[string]func(pod, *freezer.Pause){
		"end":   func(p pod, pause *freezer.Pause) { must(p.T, pause.End()) },
		"timer": func(pod, *freezer.Pause) {},
		"watchdog": func(p pod, pause *freezer.Pause) {
			pause.StopTimer()
			go func() { _ = freezer.Watch(p.cgroups, p.Context().Done()) }()
			must(p.T, freezer.AwaitWatchdog(p.cgroups, time.Minute))
		},
		"thaw": func(p pod, pause *freezer.Pause) {
			pause.StopTimer()
			lasted, err := freezer.Thaw(p.cgroups, time.Time{})
			rest, restErr := freezer.RestLeft(p.cgroups, time.Hour, limit)
			if must(p.T, err, restErr); min(lasted, rest) <= 0 {
				p.Errorf("it lasted %s, and the rest has %s left", lasted, rest)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachVersion(t, func(p pod) {
				thaw(p, p.freeze(limit))
				p.awaitProgress()
			})
		})
	}
}

// A helper that is held up just before it freezes does so after the watchdog has ended the pause, and taken the mark off.
func TestFreezeThatComesAfterItsPauseWasEndedIsUndone(t *testing.T) {
	root := t.TempDir()
	state := filepath.Join(root, "freezer/kubepods/pod0a-0b/freezer.state")
	must(t, os.MkdirAll(filepath.Dir(state), 0o755), os.WriteFile(state, []byte("THAWED"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		pods, err := freezer.Find(root, []string{"0a-0b"})
		pause := &freezer.Pause{}
		must(t, err, pause.Begin(pods, time.Second))
		pause.StopTimer()
		_, err = freezer.Thaw(pods, time.Time{})
		must(t, err, os.WriteFile(state, []byte("FROZEN"), 0o600), pause.End())
		if left, err := os.ReadFile(state); string(left) != "THAWED" {
			t.Errorf("the pod is left %s (%v)", left, err)
		}
	})
}
