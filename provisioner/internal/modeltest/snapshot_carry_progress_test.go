//go:build linux

package modeltest

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

func TestSnapshotThatIsCarriedShowsProgressKeepsTheLimitAndStopsInMidCopy(t *testing.T) {
	for name, end := range map[string]func(*snapshotWorld){
		"cancelled": func(w *snapshotWorld) { w.setTaints("n1"); w.awaitOnlyOn("n1") },
		"deleted":   func(w *snapshotWorld) { w.deleteSnapshot("nightly"); w.awaitNoContent(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			inSnapshotWorld(t, func(w *snapshotWorld) {
				w.kill()
				w.extraFlags = append(w.extraFlags, "--move-bandwidth-limit=5Mi")
				w.startController()
				w.evacuateSnapshot()
				w.copiesPaused = true
				w.awaitEvent("nightly", "Copying snapshot nightly from node n1 to node", time.Minute)
				isLimited := func(pod v1.Pod) bool {
					pass := requestOf(&pod).Tasks[0].Copy
					return pass != nil && pass.BytesPerSecond == 5<<20
				}
				if !slices.ContainsFunc(w.pods(), isLimited) {
					t.Error("no helper keeps to the limit")
				}
				end(w)
				w.awaitCopiers(0)
			})
		})
	}
}
