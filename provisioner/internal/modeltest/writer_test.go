//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// writer is a pod that adds one to a counter in each of its files, before each step of a helper, unless it is frozen.
type writer struct {
	w       *world
	pod     *v1.Pod
	dir     string
	counter int
	idle    bool
	// stepTakes makes the disk slow.
	stepTakes time.Duration

	pauses        int
	frozenSince   time.Time
	longestFreeze time.Duration
}

var counterFiles = []string{"a", "b"}

func (w *world) addWriter(name string, pv *v1.PersistentVolume) *writer {
	claim := pv.Spec.ClaimRef.Name
	w.addPod(name, v1.PodSpec{NodeName: "n1", Containers: []v1.Container{{VolumeMounts: []v1.VolumeMount{{Name: claim}}}}}, claim)
	p := &writer{w: w, pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, dir: w.dirOf(pv), longestFreeze: defaultMaxPause}
	p.edit(func(pod *v1.Pod) {
		status := v1.ContainerStatus{Started: new(true), State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}
		pod.Status = v1.PodStatus{Phase: v1.PodRunning, ContainerStatuses: []v1.ContainerStatus{status}}
	})
	w.must(errors.Join(os.MkdirAll(filepath.Dir(p.stateFile()), 0o755), os.WriteFile(p.stateFile(), []byte("THAWED"), 0o644)))
	p.run()
	w.everyTick = append(w.everyTick, p.run)
	w.everyStep = append(w.everyStep, func(helper *v1.Pod) {
		p.run()
		if p.stepTakes > 0 {
			w.setContainerState(helper, v1.ContainerState{Running: &v1.ContainerStateRunning{}})
		}
		// Some time always passes in a pause, so that there is one to tell of.
		if p.isFrozen() || p.stepTakes > 0 {
			time.Sleep(max(p.stepTakes, time.Millisecond))
		}
	})
	return p
}

func (p *writer) edit(edit func(*v1.Pod)) {
	pods := p.w.admin.CoreV1().Pods(claimNamespace)
	pod, err := pods.Get(p.w.t.Context(), p.pod.Name, metav1.GetOptions{})
	p.w.must(err)
	edit(pod)
	p.pod, err = pods.Update(p.w.t.Context(), pod, metav1.UpdateOptions{})
	p.w.must(err)
}

func (p *writer) stateFile() string {
	return p.w.hostPath("n1", "/sys/fs/cgroup/freezer/kubepods/pod"+string(p.pod.UID)+"/freezer.state")
}

func (p *writer) isFrozen() bool {
	state, _ := os.ReadFile(p.stateFile())
	return string(state) == "FROZEN"
}

// run also judges how long the pod stands still.
func (p *writer) run() {
	if !p.isFrozen() {
		p.frozenSince = time.Time{}
		if p.idle {
			return
		}
		p.counter++
		for _, name := range counterFiles {
			p.w.must(os.WriteFile(filepath.Join(p.dir, name), fmt.Append(nil, p.counter), 0o600))
		}
		return
	}
	if p.frozenSince.IsZero() {
		p.pauses, p.frozenSince = p.pauses+1, time.Now()
	}
	if frozen := time.Since(p.frozenSince); frozen > p.longestFreeze {
		p.w.t.Errorf("pod %s has been frozen for %s", p.pod.Name, frozen)
	}
}

func (p *writer) expectInstant(dir string) {
	p.w.t.Helper()
	first, err := os.ReadFile(filepath.Join(dir, counterFiles[0]))
	p.w.must(err)
	for _, name := range counterFiles {
		p.w.expectFile(dir, name, string(first))
	}
}

// startWatchdog runs the real one, if the helper has that container.
func (w *world) startWatchdog(helper *v1.Pod) {
	if len(helper.Spec.Containers) < 2 || w.watchdogs[helper.Name] != nil {
		return
	}
	if w.watchdogs == nil {
		w.watchdogs = map[string]chan struct{}{}
	}
	stop := make(chan struct{})
	w.watchdogs[helper.Name] = stop
	options := disk.Options{Stop: stop, ReadOnlyPath: func(mount task.Mount) string { return w.hostPath(helper.Spec.NodeName, mount.Host) }}
	w.processes.Go(func() { _ = disk.Watchdog(requestOf(helper), options) }) // A helper reports one that has failed.
	synctest.Wait()
}

// stopWatchdogs is the SIGTERM for those whose pods have been deleted, or for all.
func (w *world) stopWatchdogs(all bool) {
	for name, stop := range w.watchdogs {
		if all || w.helper(name) == nil {
			close(stop)
			delete(w.watchdogs, name)
		}
	}
}

// killWatchdog is SIGKILL. A goroutine cannot be killed, so this stops it and takes its last thaw back.
func (w *world) killWatchdog(helper *v1.Pod) {
	files, err := filepath.Glob(w.hostPath(helper.Spec.NodeName, "/sys/fs/cgroup/freezer/kubepods/*/freezer.state"))
	w.must(err)
	states := map[string][]byte{}
	for _, file := range files {
		states[file], err = os.ReadFile(file)
		w.must(err)
	}
	close(w.watchdogs[helper.Name])
	delete(w.watchdogs, helper.Name)
	synctest.Wait()
	for file, state := range states {
		w.must(os.WriteFile(file, state, 0o644))
	}
}
