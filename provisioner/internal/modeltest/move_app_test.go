//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// running is the finalizer that stands in for a pod's grace period.
	running = "model/running"
	// budgeted is the annotation of a pod that a disruption budget protects.
	budgeted = "model/budgeted"
)

// app is a StatefulSet of one pod, which adds a byte to a file in each of its volumes every second.
// It is the judge of moves: it fails the test if it misses a byte, or if a second copy can be written to.
type app struct {
	name   string
	claims []string
	// lingers is how long its processes go on writing once their pod is deleted.
	lingers time.Duration
	// stopped is a StatefulSet that is scaled to zero.
	stopped  bool
	workload workload

	// first are its PVs before any move.
	first        []*v1.PersistentVolume
	acknowledged int64
	starts       int
	// mounting is a pod whose PVs the kubelet has read. It may mount them much later, and does not read them again.
	mounting  *process
	processes []*process
}

type process struct {
	pid     int
	pod     *v1.Pod
	volumes []*v1.PersistentVolume
	// dirs follow a rename, as a mount does.
	dirs   []*os.Root
	endsAt time.Time
}

func (w *world) addApp(a *app) {
	w.apps, w.everyTick = append(w.apps, a), append(w.everyTick, func() { w.runApp(a) })
	w.t.Cleanup(func() {
		for _, p := range a.processes {
			p.close()
		}
	})
}

// startApp returns once the app has written to its new volumes.
func (w *world) startApp(name, class, node string, volumes int) *app {
	w.t.Helper()
	return w.launch(&app{name: name}, class, node, volumes)
}

func (w *world) launch(a *app, class, node string, volumes int) *app {
	w.t.Helper()
	name := a.name
	w.addApp(a)
	for i := range volumes {
		a.claims = append(a.claims, fmt.Sprint(name, "-", i))
		w.addClaim(a.claims[i], class, on(node), gibibytes(2))
	}
	w.await(time.Minute, func() error { return complain(a.acknowledged == 0, "%s has not started", name) })
	a.first = w.volumesOf(a)
	return a
}

// isOfApp says whether an app looks after the PV's data, wherever that goes.
func (w *world) isOfApp(pv *v1.PersistentVolume) bool {
	return slices.ContainsFunc(w.apps, func(a *app) bool { return slices.Contains(a.claims, pv.Spec.ClaimRef.Name) })
}

// volumesOf returns nil unless each of the app's claims has its PV.
func (w *world) volumesOf(a *app) []*v1.PersistentVolume {
	var volumes []*v1.PersistentVolume
	for _, name := range a.claims {
		claim := w.claim(name)
		if claim == nil || claim.Status.Phase != v1.ClaimBound || w.volume(claim.Spec.VolumeName) == nil {
			return nil
		}
		volumes = append(volumes, w.volume(claim.Spec.VolumeName))
	}
	return volumes
}

func (w *world) podOf(a *app) *v1.Pod {
	pod, err := w.admin.CoreV1().Pods(claimNamespace).Get(w.t.Context(), a.name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return pod
}

func (w *world) editPod(a *app, edit func(*v1.Pod)) {
	for pod := w.podOf(a); pod != nil; pod = w.podOf(a) {
		edit(pod)
		if _, err := w.admin.CoreV1().Pods(claimNamespace).Update(w.t.Context(), pod, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return
		}
	}
}

func (w *world) deletePod(a *app) {
	_ = w.admin.CoreV1().Pods(claimNamespace).Delete(w.t.Context(), a.name, metav1.DeleteOptions{})
}

// forceDelete takes the pod out of the API server, and leaves its process running.
func (w *world) forceDelete(a *app) {
	w.note("pod %s is deleted by force", a.name)
	w.deletePod(a)
	w.editPod(a, func(pod *v1.Pod) { pod.Finalizers = nil })
}

// removeApp deletes the claims once nothing uses them, as their finalizer would have it.
func (w *world) removeApp(a *app) {
	if a.stopped = true; len(a.processes) > 0 || w.podOf(a) != nil {
		w.deletePod(a)
		w.after(time.Second, func() { w.removeApp(a) })
		return
	}
	for _, name := range a.claims {
		if w.claim(name) != nil {
			w.deleteClaim(name)
		}
	}
}

func (w *world) runApp(a *app) {
	w.judgeCopies(a)
	w.runProcesses(a)
	makesPod := w.runWorkload(a)
	switch pod := w.podOf(a); {
	case pod == nil && makesPod:
		w.createPod(a)
	case pod == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != v1.PodPending:
	case pod.Spec.NodeName == "":
		w.schedulePod(a, pod)
	case !w.nodes[pod.Spec.NodeName].kubeletDown:
		w.startPod(a, pod)
	}
}

func (w *world) createPod(a *app) {
	_, err := w.admin.CoreV1().Pods(claimNamespace).Create(w.t.Context(), w.nextPodOf(a), metav1.CreateOptions{})
	w.must(err)
}

func admit(node *v1.Node, volumes ...*v1.PersistentVolume) bool {
	return node != nil && len(volumes) > 0 && !slices.ContainsFunc(volumes, func(pv *v1.PersistentVolume) bool {
		return storagehelpers.CheckNodeAffinity(pv, node.Labels) != nil
	})
}

func (w *world) schedulePod(a *app, pod *v1.Pod) {
	volumes := w.volumesOf(a)
	for _, name := range nodeNames {
		if node := w.node(name); admit(node, volumes...) && a.suits(node) {
			w.editPod(a, func(pod *v1.Pod) { pod.Spec.NodeName = name })
			return
		}
	}
	w.markUnschedulable(a, pod)
}

func (w *world) startPod(a *app, pod *v1.Pod) {
	p := a.mounting
	if p == nil || p.pod.UID != pod.UID {
		if volumes := w.volumesOf(a); admit(w.node(pod.Spec.NodeName), volumes...) {
			a.mounting = &process{pod: pod, volumes: volumes}
		}
		return
	}
	var mounts []string
	for _, pv := range p.volumes {
		dir, err := os.OpenRoot(w.dirAtPathOf(pv))
		if err != nil {
			p.close()
			return
		}
		p.dirs = append(p.dirs, dir)
		mounts = append(mounts, dir.Name())
		for _, b := range w.nodes[pod.Spec.NodeName].bays {
			if task.Within(dir.Name(), b.visibleDir()) {
				mounts = append(mounts, filepath.Join(b.visibleDir(), task.LedgerDir, "held", pv.Name))
			}
		}
	}
	a.starts++
	p.pid, a.mounting, a.processes = 1000*a.starts+slices.Index(w.apps, a), nil, append(a.processes, p)
	w.note("pod %s starts on %s", a.name, pod.Spec.NodeName)
	w.setMounts(pod.Spec.NodeName, p.pid, mounts...)
	w.editPod(a, func(pod *v1.Pod) {
		pod.Finalizers, pod.Status.Phase = []string{running}, v1.PodRunning
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	})
}

func (p *process) close() {
	for _, dir := range p.dirs {
		dir.Close()
	}
	p.dirs = nil
}

// runProcesses has each write once more, also in its last second. Only a kubelet can end one.
func (w *world) runProcesses(a *app) {
	a.processes = slices.DeleteFunc(a.processes, func(p *process) bool {
		w.write(a, p)
		pod, node := w.podOf(a), p.pod.Spec.NodeName
		isListed := pod != nil && pod.UID == p.pod.UID
		if isListed && pod.DeletionTimestamp == nil || w.nodes[node].kubeletDown {
			return false
		}
		if p.endsAt.IsZero() {
			p.endsAt = time.Now().Add(a.lingers)
		}
		if time.Now().Before(p.endsAt) {
			return false
		}
		w.note("the process of %s on %s ends", a.name, node)
		p.close()
		if w.setMounts(node, p.pid); isListed {
			w.editPod(a, func(pod *v1.Pod) { pod.Finalizers = nil })
		}
		return true
	})
}

func (w *world) write(a *app, p *process) {
	for i, dir := range p.dirs {
		log, err := dir.OpenFile("log", os.O_WRONLY|os.O_CREATE, 0o600)
		w.must(err)
		found, seekErr := log.Seek(0, io.SeekEnd)
		_, err = log.WriteString(".")
		if w.must(errors.Join(seekErr, err, log.Close())); found != a.acknowledged {
			w.t.Fatalf("%s has seen %d writes succeed, and finds %d in %s", a.name, a.acknowledged, found, p.volumes[i].Name)
		}
	}
	a.acknowledged++
}

// judgeCopies fails unless all that is mounted of a volume, or that a pod could mount now, is one directory.
func (w *world) judgeCopies(a *app) {
	for i, name := range a.claims {
		var writable []os.FileInfo
		add := func(dir os.FileInfo, err error) {
			if err == nil {
				writable = append(writable, dir)
			}
		}
		for _, p := range a.processes {
			add(p.dirs[i].Stat("."))
		}
		if a.mounting != nil {
			add(os.Stat(w.dirAtPathOf(a.mounting.volumes[i])))
		}
		if claim := w.claim(name); claim != nil {
			if pv := w.volume(claim.Spec.VolumeName); pv != nil && admit(w.node(w.nodeOfDir(w.dirAtPathOf(pv))), pv) {
				add(os.Stat(w.dirAtPathOf(pv)))
			}
		}
		if slices.ContainsFunc(writable, func(dir os.FileInfo) bool { return !os.SameFile(dir, writable[0]) }) {
			w.t.Fatalf("pods can write to two copies of claim %s", name)
		}
	}
}

// unwell says why the app does not run on all its data, if it should.
func (w *world) unwell(a *app) error {
	if isBetweenRuns := a.workload.runsFor > 0 && w.podOf(a) == nil; a.stopped || isBetweenRuns {
		var problems []error
		for _, pv := range w.volumesOf(a) {
			log, _ := os.ReadFile(filepath.Join(w.dirAtPathOf(pv), "log"))
			problems = append(problems, complain(int64(len(log)) != a.acknowledged, "%s has %d of %d writes", pv.Name, len(log), a.acknowledged))
		}
		return errors.Join(problems...)
	}
	pod := w.podOf(a)
	return complain(pod == nil || pod.Status.Phase != v1.PodRunning || pod.DeletionTimestamp != nil, "%s does not run", a.name)
}

// evict is called with the server locked.
func (s *apiServer) evict(eviction *policyv1.Eviction) error {
	pods := v1.SchemeGroupVersion.WithResource("pods")
	pod, err := s.Get(pods, eviction.Namespace, eviction.Name)
	switch {
	case err != nil:
		return err
	case pod.(*v1.Pod).Annotations[budgeted] != "":
		refusal := apierrors.NewTooManyRequests("Cannot evict pod", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The budget needs 1 healthy pod"}}
		return refusal
	case len(eviction.DeleteOptions.DryRun) > 0:
		return nil
	case pod.(*v1.Pod).Annotations[runFor] != "":
		s.endedForGood = append(s.endedForGood, eviction.Name)
	}
	return s.Delete(pods, eviction.Namespace, eviction.Name, *eviction.DeleteOptions)
}

// leftOfJobs looks for all that a move or an import makes for a while.
func (w *world) leftOfJobs() error {
	configMaps, err := w.admin.CoreV1().ConfigMaps(helperNamespace).List(w.t.Context(), metav1.ListOptions{})
	problems := []error{err}
	for _, left := range configMaps.Items {
		problems = append(problems, complain(left.Name != "anynode-takeover" && left.Labels[names.MountsLabel] == "", "ConfigMap %s is left", left.Name))
	}
	for _, pv := range w.volumes() {
		for _, key := range []string{names.Moving, names.MoveTo, names.MoveBack, names.MoveFailed} {
			problems = append(problems, complain(pv.Annotations[key] != "", "PV %s has %s", pv.Name, key))
		}
	}
	for _, mounted := range w.mountedDirs() {
		files, _ := filepath.Glob(filepath.Join(mounted, task.LedgerDir, "*", "*"))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			isCopy := slices.Contains([]string{"held", "tmp", "trash", "verified"}, filepath.Base(filepath.Dir(file)))
			if entries, err := os.ReadDir(file); err == nil && len(entries) == 0 {
				// The next helper there sweeps an empty directory that has no record.
				isCopy = false
			}
			problems = append(problems, complain(isCopy || strings.Contains(string(content), `"attempt"`), "%s is left", file))
		}
	}
	return errors.Join(problems...)
}
