//go:build linux

package modeltest

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// awaitNoInstant waits until nothing is left of what a clone was filled from.
func (w *world) awaitNoInstant() {
	w.t.Helper()
	w.await(3*time.Minute, func() error {
		journals, err := w.admin.CoreV1().ConfigMaps(helperNamespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: names.JournalLabel})
		return errors.Join(err, complain(len(journals.Items) > 0, "a journal is left"), complain(len(w.instants()) > 0, "%s is left", w.instants()))
	})
}

func (w *world) instants() []string {
	records, err := filepath.Glob(filepath.Join(w.nodes["n1"].bays[basePaths[0]].visibleDir(), ".anynode/volumes/instant-*"))
	w.must(err)
	return records
}

func (w *world) addBusySource(parameters map[string]string) *writer {
	parameters["paths"] = basePaths[0]
	w.addClass("busy", parameters, nil)
	source := w.provision("source", "busy", on("n1"))
	w.schedulerPaused = true
	return w.addWriter("db", source)
}

func TestCloneOfABusyVolumeIsOfOneInstantOnAnyNode(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		db := w.addBusySource(map[string]string{})
		for claim, node := range map[string]string{"here": "n1", "there": "n2"} {
			w.addPod("reader-"+claim, selecting(node), claim)
			w.addClaim(claim, plainClass, cloning("source"), on(node))
			w.expectBoundOn(claim, node, time.Minute)
			db.expectInstant(w.dirOf(w.awaitBound(claim, time.Second)))
			if events := w.eventsOn(claim); !strings.Contains(events, "Pod db was paused for") || strings.Contains(events, "Warning") {
				t.Errorf("claim %s has the events:\n%s", claim, events)
			}
		}
		w.awaitNoInstant()
	})
}

func TestCloneIsNotTornByAWriterThatHasNoPod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		db := w.addBusySource(map[string]string{})
		w.deleteWorkloadPod("db")
		w.addPod("reader", selecting("n2"), "copy")
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.awaitEvent("copy", "was changed during the copy", time.Minute)
		if w.pass(time.Minute); w.claim("copy").Spec.VolumeName != "" || db.pauses > 0 {
			t.Fatal("the clone is bound, or a pod that is gone was paused")
		}
		db.idle = true
		db.expectInstant(w.dirOf(w.awaitBound("copy", 2*time.Minute)))
		w.awaitNoInstant()
	})
}

func TestCloneFollowsTheClassOfItsSource(t *testing.T) {
	for event, parameters := range map[string]map[string]string{
		"file by file":        {"whileInUse": "copy"},
		"pod db uses claim":   {"whileInUse": "wait"},
		"has failed for good": {"maxPause": "200ms", "deadline": "20s"},
	} {
		t.Run(event, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				db := w.addBusySource(parameters)
				db.stepTakes = 50 * time.Millisecond
				w.addClaim("copy", plainClass, cloning("source"), on("n1"))
				w.awaitEvent("copy", event, 3*time.Minute)
				db.idle = true
				w.pass(time.Minute)
				if isBound := w.claim("copy").Spec.VolumeName != ""; isBound != (parameters["whileInUse"] == "copy") || db.pauses > 0 || len(w.instants()) > 0 {
					t.Errorf("bound: %t, pauses: %d, left: %s", isBound, db.pauses, w.instants())
				}
				w.deleteClaim("copy")
				w.awaitNoInstant()
			})
		})
	}
}

func TestCloneOfAQuietVolumeNeedsNoRoomOnItsDisk(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		db := w.addBusySource(map[string]string{})
		w.nodes["n1"].bays[basePaths[0]].size = 4 << 10
		w.addPod("reader", selecting("n2"), "copy")
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.awaitEvent("copy", "cannot be saved at one instant on its own disk", time.Minute)
		db.idle = true
		db.expectInstant(w.dirOf(w.awaitBound("copy", 2*time.Minute)))
		w.awaitNoInstant()
		for _, helper := range w.helpers {
			if pass := requestOf(helper).Tasks[0].Copy; pass != nil && pass.From != nil && !pass.From.InUse {
				t.Errorf("helper %s was not told that a pod has its source", helper.Name)
			}
		}
	})
}

func TestInstantOfAClaimThatWentWhileNoControllerRanIsRemoved(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addBusySource(map[string]string{})
		w.everyStep = append(w.everyStep, func(helper *v1.Pod) {
			if requestOf(helper).Pause() != nil && w.controller != nil {
				w.controller.dead.Store(true)
			}
		})
		w.addClaim("copy", plainClass, cloning("source"), on("n1"))
		w.await(time.Minute, func() error { return complain(len(w.instants()) == 0, "nothing has been saved") })
		w.kill()
		w.deleteClaim("copy")
		w.startController()
		w.awaitNoInstant()
	})
}
