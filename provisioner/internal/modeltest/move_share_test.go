//go:build linux

package modeltest

import (
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// startAppWithAShare gives the app a shared volume, and after it one that is tied to n1.
func (w *world) startAppWithAShare() *app {
	w.addShare()
	w.tick()
	a := &app{name: "db", claims: []string{"uploads", "db-0"}}
	w.addApp(a)
	w.addClaim("uploads", sharedClass, on("n1"))
	w.addClaim("db-0", poolClass, on("n1"))
	w.await(time.Minute, func() error { return complain(a.acknowledged == 0, "the app has not started") })
	return a
}

func (w *world) awaitRunningOn(a *app, node string) {
	w.t.Helper()
	w.await(longEnough, func() error {
		return complain(w.unwell(a) != nil || w.podOf(a).Spec.NodeName != node, "%s does not run on %s", a.name, node)
	})
	if a.starts != 2 {
		w.t.Errorf("%s has started %d times", a.name, a.starts)
	}
}

func TestMoveToAnyNodePassesOverOneThatLacksThePodsShare(t *testing.T) {
	for _, state := range []diskState{unmounted, unmountable} {
		t.Run(string(state), func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := w.startAppWithAShare()
				w.setShare(state, "n2")
				w.ask("db-0", move.Request{To: names.AnyNode})
				w.awaitRunningOn(a, "n3")
			})
		})
	}
}

func TestMovePassesOverANodeThatLacksTheShareOfAnInheritedVolume(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		w.addShare()
		w.takeOverWith(`{"sharedFileSystemPath": "` + sharePath + `"}`)
		w.inheritIn("uploads", w.nodes["n1"].bays[sharePath], nil)
		a := &app{name: "db", claims: []string{"uploads", "db-0"}}
		w.addApp(a)
		w.addClaim("db-0", poolClass, on("n1"))
		w.await(time.Minute, func() error { return complain(a.acknowledged == 0, "the app has not started") })
		w.setShare(unmounted, "n2")
		w.ask("db-0", move.Request{To: names.AnyNode})
		w.awaitRunningOn(a, "n3")
	})
}

func TestMoveWaitsUntilItsTargetHasThePodsShare(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startAppWithAShare()
		w.setShare(unmounted, "n2")
		w.ask("db-0", move.Request{To: "n2"})
		w.awaitPhase(move.Checking, "mount the share on the node")
		if len(w.helpersFor("copy")) > 0 {
			t.Error("a copy was begun")
		}
		w.setShare(healthy, "n2")
		w.awaitRunningOn(a, "n2")
	})
}
