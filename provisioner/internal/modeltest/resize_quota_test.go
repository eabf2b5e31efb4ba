//go:build linux

package modeltest

import (
	"testing"
	"time"
)

func TestRequestThatIsLoweredUnderARunningResizeIsStillCounted(t *testing.T) {
	for name, test := range map[string]struct {
		first   int
		restart bool
		want    string
	}{
		"it fits":                         {first: 9, want: "9Gi"},
		"it fits, and its answer is lost": {first: 9, restart: true, want: "9Gi"},
		"it does not fit":                 {first: 11, want: "3Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.addTightClass()
				w.provision("data", tightClass, on("n1"))
				w.nodes["n1"].kubeletDown = true
				w.step(func() { w.editClaim("data", gibibytes(test.first)) })
				w.pass(2 * time.Second)
				w.step(func() { w.editClaim("data", gibibytes(3)) })
				if test.restart {
					w.kill()
				}
				w.nodes["n1"].kubeletDown = false
				if test.restart {
					w.tick()
					w.startController()
				}
				w.awaitSize("data", test.want, false, 30*time.Second)
				if counted := w.claim("data").Status.AllocatedResources.Storage(); counted.String() != test.want {
					t.Errorf("a ResourceQuota would count %s", counted)
				}
			})
		})
	}
}
