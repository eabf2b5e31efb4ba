//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// window is the longest that a check of a PV counts for, as docs/design.md promises.
const window = 30 * time.Second

// removedBy returns the name of the PV whose data the task removes, or "".
func removedBy(t task.Task) string {
	switch {
	case t.Delete != nil:
		return t.Delete.Volume
	case t.DeleteForeign != nil:
		return volumeNames.FindString(t.DeleteForeign.Dir)
	}
	return ""
}

// isWanted needs the API server locked. A PV that is gone has given no leave to remove anything, but a clone that never had one needs none.
func (w *world) isWanted(volume string) bool {
	object, err := w.api.Get(v1.SchemeGroupVersion.WithResource("persistentvolumes"), "", volume)
	if err != nil {
		return !w.isCloneOfADeletedClaim(volume)
	}
	pv := object.(*v1.PersistentVolume)
	if pv.Spec.ClaimRef == nil || w.awaitingClaim.Has(volume) || pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete {
		return true
	}
	claim, err := w.api.Get(v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), claimNamespace, pv.Spec.ClaimRef.Name)
	return err == nil && claim.(*v1.PersistentVolumeClaim).Spec.VolumeName == volume
}

// judgeHelper runs inside the API server, so it sees the truth at the helper's creation.
func (w *world) judgeHelper(pod *v1.Pod) {
	for _, t := range requestOf(pod).Tasks {
		if volume := removedBy(t); volume != "" && w.isWanted(volume) {
			w.t.Errorf("a helper is to delete %s, which is still wanted", volume)
		}
	}
}

// judgeStep runs before each change that a helper makes. Data stays precious until the very step that takes it
// away. Wanted data may go only within the window, and only if the controller had no way to stop the helper.
func (w *world) judgeStep(pod *v1.Pod, request task.Request, step string) {
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	for _, t := range request.Tasks {
		volume := removedBy(t)
		takesAway := t.DeleteForeign != nil || strings.HasPrefix(step, "rename to") && strings.Contains(step, "/trash/")
		if _, precious := w.precious[volume]; !precious || !takesAway || !slices.Contains(volumeNames.FindAllString(step, -1), volume) {
			continue
		}
		_, err := w.api.Get(v1.SchemeGroupVersion.WithResource("pods"), pod.Namespace, pod.Name)
		unstoppable := err != nil || w.isImpaired() || time.Since(w.lastImpaired) < window
		if age := time.Since(pod.CreationTimestamp.Time); w.isWanted(volume) && (age > window || !unstoppable) {
			w.t.Errorf("%s is removed %s after its helper was created, and is wanted", volume, age)
		}
		delete(w.precious, volume)
	}
}

func (w *world) isImpaired() bool {
	return w.controller == nil || w.controller.dead.Load() || w.controller.away.Load() || w.controller.lag.Load() > 0
}

// absence is the span in which a directory was out of reach, perhaps with breaks.
type absence struct{ first, last time.Time }

// noteFaults runs once a second.
func (w *world) noteFaults() {
	volumes, registered := w.volumes(), map[string]bool{}
	for name := range w.nodes {
		registered[name] = w.node(name) != nil
	}
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	if w.isImpaired() {
		w.lastImpaired = time.Now()
	}
	for _, pv := range volumes {
		if dir := w.dirOf(&pv); !w.isInABay(dir) || !registered[w.nodeOfDir(dir)] {
			a, known := w.absences[pv.Name]
			if a.last = time.Now(); !known {
				a.first = a.last
			}
			w.absences[pv.Name] = a
		}
		w.lastDir[pv.Name] = w.dirOf(&pv)
	}
}

// judgeEvent lets a drop excuse the PV's own directory, and only if that has really been away.
func (w *world) judgeEvent(event *v1.Event) {
	if event.Reason != names.ReasonVolumeDropped {
		return
	}
	volume := event.InvolvedObject.Name
	if w.hasLeftItsBasePathEmpty(volume) {
		return
	}
	if a, known := w.absences[volume]; !known || time.Since(a.first) < gracePeriod-2*time.Second || time.Since(a.last) > time.Minute {
		w.t.Errorf("%s is dropped, and its node or disk was away only from %s to %s", volume, a.first.Format("04:05"), a.last.Format("04:05"))
	}
	w.dropped.Insert(w.lastDir[volume])
}

// hasLeftItsBasePathEmpty is for another provisioner's last volume. If the answer of its delete is lost, nothing tells that from an unmounted disk.
func (w *world) hasLeftItsBasePathEmpty(volume string) bool {
	dir, isInherited := w.made[placed{volume: volume}]
	entries, err := os.ReadDir(filepath.Dir(dir))
	return isInherited && err == nil && len(entries) == 0
}
