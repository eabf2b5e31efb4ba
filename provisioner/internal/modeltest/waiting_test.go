//go:build linux

package modeltest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
)

func (w *world) expectNoWarning(names ...string) {
	w.t.Helper()
	for _, name := range names {
		if events := w.eventsOn(name); strings.Contains(events, v1.EventTypeWarning+": ") {
			w.t.Errorf("the events of %s are:\n%s", name, events)
		}
	}
}

// withStockTimeout restarts the controller with the time that a helper has to start by default.
func (w *world) withStockTimeout() {
	w.kill()
	w.extraFlags = append(w.extraFlags, "--helper-start-timeout=2m")
	w.startController()
}

func TestSlowHelperGivesNoWarning(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.withStockTimeout()
		old := w.provision("old", plainClass, on("n2"))
		w.addSource()
		w.nodes["n2"].kubeletDown = true
		w.deleteClaim("old")
		w.addClaim("new", plainClass, on("n2"))
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.pass(50 * time.Second)
		w.nodes["n2"].kubeletDown = false
		w.expectCopyOn("copy", "n2")
		w.awaitBound("new", time.Minute)
		w.awaitGone(old, time.Minute)
		w.expectNoWarning("new", "copy", old.Name)
		w.awaitEvent("new", "Normal: Waiting for helper pod", 0)
	})
}

func TestSlowHelperGivesNoWarningToASnapshotOrTheCloneOfAVolumeInUse(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.withStockTimeout()
		w.addBusySource(map[string]string{})
		w.nodes["n1"].kubeletDown = true
		w.addSnapshot("nightly", "source", "")
		w.addClaim("copy", plainClass, cloning("source"), on("n1"))
		w.pass(50 * time.Second)
		w.expectNoWarning("nightly", "copy")
		for _, name := range []string{"nightly", "copy"} {
			w.awaitEvent(name, "[HelperSlow]", time.Minute)
		}
		w.nodes["n1"].kubeletDown = false
		w.awaitSnapshot("nightly")
		w.awaitBound("copy", 5*time.Minute)
	})
}

func TestHelperThatDoesNotStartForLongGivesAWarning(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.withStockTimeout()
		w.nodes["n1"].kubeletDown = true
		w.addClaim("new", plainClass, on("n1"))
		w.awaitEvent("new", "[HelperSlow] cannot create the volume on node n1: still waiting", 100*time.Second)
	})
}

func TestLongClonesLeaveWorkersForOtherClaims(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.copiesPaused = true
		// More than the library has workers.
		last := ""
		for i := range 4*clone.MaxWorkers + 1 {
			last = fmt.Sprint("copy-", i)
			w.step(func() { w.addClaim(last, plainClass, cloning("source"), on("n1")) })
		}
		w.addClaim("plain", plainClass, on("n2"))
		w.awaitBound("plain", 3*time.Second)
		w.awaitEvent(last, "Waiting for the copies of other claims to end", 0)
		w.expectNoWarning(last)
	})
}
