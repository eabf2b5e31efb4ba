//go:build linux

package modeltest

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// moveInherited returns an app on n1 whose volume the old provisioner has made, and is asked to move to n2.
func (w *world) moveInherited(how workload) *app {
	w.t.Helper()
	w.takeOver()
	a := &app{name: "db", claims: []string{"data"}, workload: how}
	w.addApp(a)
	w.inherit("data", "n1")
	w.awaitStarts(a, 1, time.Minute)
	w.ask("data", move.Request{To: "n2"})
	return a
}

// loseFencedNode deletes n1, which has the fenced directory of claim data, and waits until the job has let go of the PV.
func (w *world) loseFencedNode() {
	w.t.Helper()
	w.deleteNode("n1")
	name := w.claim("data").Spec.VolumeName
	w.await(5*time.Minute, func() error {
		pv := w.volume(name)
		return complain(pv == nil || volume.IsMoving(pv), "the PV is %v", pv)
	})
	if source := w.volume(name).Spec.HostPath; ptr.Deref(source.Type, "") != v1.HostPathDirectory {
		w.t.Errorf("should the node return, its kubelet would make an empty directory for %v", source)
	}
}

func TestMoveOfAnInheritedVolumeEndsThoughItsNodeIsDeletedAfterTheFence(t *testing.T) {
	inLastPass := func(w *world) *app {
		a := w.moveInherited(workload{})
		w.awaitPhase(move.Stopping, "")
		w.copiesPaused = true
		w.awaitPhase(move.Finishing, "")
		w.loseFencedNode()
		w.copiesPaused = false
		return a
	}
	onItsWayBack := func(w *world) *app {
		a := w.moveInherited(workload{shuns: []string{"n2"}})
		w.awaitPhase(move.Undoing, "")
		w.loseFencedNode()
		return a
	}
	for name, stage := range map[string]func(*world) *app{"in the last pass": inLastPass, "on its way back": onItsWayBack} {
		t.Run(name+", and returns", func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				a := stage(w)
				w.registerNode("n1")
				w.awaitMovesEnded()
				w.awaitStarts(a, 2, 0)
			})
		})
		t.Run(name+", for good", func(t *testing.T) {
			inMoveWorld(t, 1, func(w *world) {
				w.removeApp(stage(w))
				w.await(longEnough, func() error {
					return complain(len(w.moves())+len(w.volumes()) > 0, "%d moves and %d PVs are left", len(w.moves()), len(w.volumes()))
				})
			})
		})
	}
}

func TestUndeleteLetsGoOfAnInheritedVolumeWhoseNodeIsDeletedDuringTheFence(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w := plain.withExchanges(keepingClass, 1, false)
		w.stopApp()
		old, present := w.inheritTwice("n1")
		w.run(exchange.NewRequest(claimNamespace, exchange.WithVolume("undelete", w.claim("data"), w.volume(old.Name))))
		w.await(time.Minute, func() error {
			pv := w.volume(present.Name)
			return complain(pv == nil || !volume.IsParked(pv), "the PV is not parked")
		})
		w.nodes["n1"].kubeletDown = true
		w.pass(5 * time.Second)
		w.loseFencedNode()
	})
}
