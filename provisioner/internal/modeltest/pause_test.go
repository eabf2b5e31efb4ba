//go:build linux

package modeltest

import (
	"errors"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

const defaultMaxPause = 5 * time.Second

func inBusyWorld(t *testing.T, test func(*snapshotWorld, *writer)) {
	t.Helper()
	inSnapshotWorld(t, func(w *snapshotWorld) { test(w, w.addWriter("db", w.addSource())) })
}

func (w *snapshotWorld) addSnapshotClassWith(name string, parameters map[string]string) {
	class := &snapshot.Class{ObjectMeta: metav1.ObjectMeta{Name: name}, Driver: names.Provisioner, DeletionPolicy: snapshot.Delete, Parameters: parameters}
	_, err := w.snapshots.VolumeSnapshotClasses().Create(w.t.Context(), class, metav1.CreateOptions{})
	w.must(err)
}

// awaitNoPauseRecord waits until the controller has nothing left to thaw.
func (w *world) awaitNoPauseRecord() {
	w.t.Helper()
	w.await(2*time.Minute, func() error {
		records, err := w.admin.CoreV1().ConfigMaps(helperNamespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: names.JournalLabel + "=pause"})
		return errors.Join(err, complain(len(records.Items) > 0, "a pause is still on record"))
	})
}

func TestSnapshotOfABusyVolumeIsOfOneInstantAndPausesOnlyItsOwnPod(t *testing.T) {
	inBusyWorld(t, func(w *snapshotWorld, db *writer) {
		w.schedulerPaused = false
		neighbour := w.addWriter("neighbour", w.provision("other", plainClass, on("n1")))
		for _, name := range []string{"first", "second"} {
			w.addSnapshot(name, "source", "")
		}
		for _, name := range []string{"first", "second"} {
			db.expectInstant(w.awaitSnapshot(name))
			w.awaitEvent(name, "Pod db was paused for", time.Second)
		}
		w.awaitEvent("db", "to copy claim source for VolumeSnapshot first", time.Second)
		if w.awaitNoPauseRecord(); db.pauses != 2 || neighbour.pauses > 0 {
			t.Errorf("the pod was paused %d times, and its neighbour %d times", db.pauses, neighbour.pauses)
		}
	})
}

func TestPodThatDoesNotWriteIsNotPaused(t *testing.T) {
	inBusyWorld(t, func(w *snapshotWorld, db *writer) {
		db.idle = true
		w.addSnapshot("nightly", "source", "")
		if db.expectInstant(w.awaitSnapshot("nightly")); db.pauses > 0 {
			t.Error("the pod was paused")
		}
	})
}

func TestSnapshotThatFindsNoInstantFailsForGoodAndFreesItsRoom(t *testing.T) {
	for cause, stage := range map[string]func(*snapshotWorld, *writer){
		"keep the volume on XFS or btrfs": func(_ *snapshotWorld, db *writer) { db.stepTakes = time.Second },
		"since it is starting": func(_ *snapshotWorld, db *writer) {
			db.edit(func(pod *v1.Pod) { pod.Status.ContainerStatuses[0].Started = new(false) })
		},
		"liveness probe of pod db allows a pause of only 500ms": func(_ *snapshotWorld, db *writer) {
			db.stepTakes = 100 * time.Millisecond
			db.edit(func(pod *v1.Pod) { pod.Spec.Containers[0].LivenessProbe = &v1.Probe{FailureThreshold: 1} })
		},
		"did not start within": func(w *snapshotWorld, _ *writer) {
			w.nodes["n1"].kubeletDown = true
			w.after(70*time.Second, func() { w.nodes["n1"].kubeletDown = false })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			inBusyWorld(t, func(w *snapshotWorld, db *writer) {
				stage(w, db)
				w.addSnapshotClassWith("hasty", map[string]string{"deadline": "40s"})
				w.addSnapshot("nightly", "source", "hasty")
				w.pass(2 * time.Second)
				w.await(5*time.Minute, func() error {
					stored, err := snapshot.Read(w.contents()[0])
					if stored.Failure == "" && snapshot.StatusOf(w.contents()[0]).Error != nil {
						t.Error("its wait is shown as an error")
					}
					return errors.Join(err, complain(!stored.Freed, "it has not failed, or still holds room"))
				})
				db.idle = true
				w.pass(70 * time.Second)
				status := snapshot.StatusOf(w.contents()[0])
				if message := *status.Error.Message; *status.ReadyToUse || !strings.Contains(message, "[Overdue]") || !strings.Contains(message, cause) {
					t.Errorf("it has the error %q", message)
				}
				if dir := w.snapshotDir(w.snapshot("nightly").UID); dir != "" || db.pauses > 0 || len(w.claim("source").Finalizers) > 0 {
					t.Errorf("%q is left, the pod was paused %d times, and the claim has %v", dir, db.pauses, w.claim("source").Finalizers)
				}
			})
		})
	}
}

// harm is who is killed. A helper can also be killed by the deletion of its pod.
type harm struct{ helper, watchdog, controller, pod bool }

func (h harm) String() string {
	var victims []string
	for i, is := range []bool{h.helper, h.watchdog, h.controller, h.pod} {
		if is {
			victims = append(victims, []string{"helper", "watchdog", "controller", "pod"}[i])
		}
	}
	return strings.Join(victims, "+")
}

const controllerAway = 30 * time.Second

func (w *world) inflict(h harm, helper *v1.Pod) {
	w.note("%s killed", h)
	if h.controller {
		w.controller.dead.Store(true)
		w.after(0, w.kill)
		w.after(controllerAway, w.startController)
	}
	if h.watchdog {
		w.killWatchdog(helper)
	}
	if h.pod {
		w.must(w.admin.CoreV1().Pods(helperNamespace).Delete(w.t.Context(), helper.Name, metav1.DeleteOptions{}))
	}
	if h.helper {
		panic(crash{})
	}
}

// longestFreeze allows three seconds for a thaw's helper.
func (h harm) longestFreeze() time.Duration {
	if h.helper && h.watchdog && h.controller {
		return controllerAway + 3*time.Second
	}
	return defaultMaxPause
}

func TestNoPodStaysFrozenWhoeverIsKilledAtAnyStep(t *testing.T) {
	for _, h := range []harm{
		{helper: true}, {watchdog: true}, {controller: true},
		{helper: true, watchdog: true}, {helper: true, controller: true}, {watchdog: true, controller: true},
		{helper: true, watchdog: true, controller: true},
		{helper: true, watchdog: true, pod: true}, {helper: true, watchdog: true, pod: true, controller: true},
	} {
		t.Run(h.String(), func(t *testing.T) {
			// A short run takes the step in the middle of the pause that matters most.
			if *histories < 1000 {
				takeWithHarm(t, h, func(_ int, db *writer) bool { return db.isFrozen() })
				return
			}
			for n, reached := 0, true; reached && !t.Failed(); n++ {
				reached = takeWithHarm(t, h, func(step int, _ *writer) bool { return step == n })
			}
		})
	}
}

// takeWithHarm says whether the moment for the harm has come.
func takeWithHarm(t *testing.T, h harm, isDue func(step int, db *writer) bool) (reached bool) {
	inBusyWorld(t, func(w *snapshotWorld, db *writer) {
		steps := 0
		db.longestFreeze = h.longestFreeze()
		w.everyStep = append(w.everyStep, func(helper *v1.Pod) {
			if requestOf(helper).Pause() == nil || reached {
				return
			}
			if steps++; isDue(steps-1, db) {
				reached = true
				w.inflict(h, helper)
			}
		})
		w.addSnapshot("nightly", "source", "")
		w.await(10*time.Minute, func() error { return complain(!snapshot.IsReady(w.snapshot("nightly")), "the snapshot is not ready") })
		db.expectInstant(w.awaitSnapshot("nightly"))
		w.awaitNoPauseRecord()
		w.awaitEvent("db", "was paused for", time.Second)
	})
	return reached
}

func TestPodThatBeginsToEndDuringTheCopyIsNotPaused(t *testing.T) {
	inBusyWorld(t, func(w *snapshotWorld, db *writer) {
		w.addSnapshot("nightly", "source", "")
		w.await(time.Minute, func() error {
			return complain(len(w.pods()) == 0 || requestOf(&w.pods()[0]).Pause() == nil, "no helper may pause the pod")
		})
		// The helper is held back, as by a long first pass.
		w.nodes["n1"].kubeletDown = true
		db.edit(func(pod *v1.Pod) { pod.Finalizers = []string{running} })
		w.deleteWorkloadPod("db")
		w.pass(20 * time.Second)
		w.nodes["n1"].kubeletDown = false
		if w.awaitEvent("nightly", "since it is ending", time.Minute); db.pauses > 0 {
			t.Error("the pod was paused")
		}
	})
}

// The policy would refuse a thaw too, so that the records would pile up, and the alarm never end.
func TestHelperThatAPolicyHasRefusedNeedsNoThaw(t *testing.T) {
	inBusyWorld(t, func(w *snapshotWorld, _ *writer) {
		w.controller.refusesCgroups.Store(true)
		w.addSnapshot("nightly", "source", "")
		w.awaitEvent("nightly", "denied by a policy", time.Minute)
		w.pass(time.Second)
		if w.awaitNoPauseRecord(); strings.Contains(w.eventsOn("db"), "may still be paused") {
			t.Errorf("the pod has the events:\n%s", w.eventsOn("db"))
		}
	})
}
