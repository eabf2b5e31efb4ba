//go:build linux

package modeltest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

func (w *snapshotWorld) stored() snapshot.Stored {
	stored, err := snapshot.Read(w.contents()[0])
	w.must(err)
	return stored
}

// tracesOf lists the records and directories of a snapshot, on all drives.
func (w *snapshotWorld) tracesOf(name string) (found []string) {
	_ = filepath.WalkDir(w.root, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Name() == name {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// evacuateSnapshot returns once the snapshot has been given its new place. From then on, its content must always lead to its files.
func (w *snapshotWorld) evacuateSnapshot() {
	db := w.startApp("db", plainClass, "n1", 1)
	w.must(os.WriteFile(filepath.Join(w.dirOf(db.first[0]), "original"), []byte("hello"), 0o600))
	w.addSnapshotClass("live", snapshot.Delete, "copy")
	w.addSnapshot("nightly", "db-0", "live")
	w.awaitSnapshot("nightly")
	w.everyTick = append(w.everyTick, func() {
		if w.snapshot("nightly") != nil {
			stored := w.stored()
			w.expectFile(filepath.Join(w.nodes[stored.Node].bays[stored.Base].driveDir(), ".anynode/held", stored.Name), "original", "hello")
		}
	})
	w.setEvacuating("n1", true)
	w.await(5*time.Minute, func() error { return complain(w.stored().Spare == nil, "the snapshot has not set out") })
}

func (w *snapshotWorld) awaitOnlyOn(node string) {
	w.t.Helper()
	w.await(5*time.Minute, func() error {
		stored := w.stored()
		traces := w.tracesOf(stored.Name)
		return complain(stored.Spare != nil || stored.Node != node || len(traces) != 2, "the content has %+v, and the drives %v", stored, traces)
	})
}

func TestSnapshotFollowsItsClaimOffAnEvacuatedNodeWheneverTheControllerDies(t *testing.T) {
	for seconds := range 8 {
		t.Run(fmt.Sprint("after ", seconds, "s"), func(t *testing.T) {
			inSnapshotWorld(t, func(w *snapshotWorld) {
				w.evacuateSnapshot()
				w.pass(time.Duration(seconds) * time.Second)
				w.kill()
				w.startController()
				w.awaitOnlyOn(w.volume(w.claim("db-0").Spec.VolumeName).Annotations[names.Node])
				w.deleteNode("n1")
				w.expectFile(w.dirOf(w.provision("restored", plainClass, restoring("nightly"), on(w.stored().Node), gibibytes(2))), "original", "hello")
			})
		})
	}
}

func TestSnapshotFollowsItsClaimOffAnEvacuatedDriveUnasked(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		db := w.startApp("db", poolClass, "n1", 1)
		w.addSnapshotClass("live", snapshot.Delete, "copy")
		w.addSnapshot("nightly", "db-0", "live")
		w.awaitSnapshot("nightly")
		drive := w.stored().Base
		w.ask("db-0", move.Request{To: "n1"})
		w.awaitStarts(db, 2, time.Minute)
		if w.pass(30 * time.Second); w.stored().Base != drive {
			t.Fatal("the snapshot has left a drive that is not being evacuated")
		}
		w.evacuateDrive("n1", drive)
		w.await(time.Minute, func() error { return complain(w.stored().Base == drive, "the snapshot is still in %s", drive) })
		w.awaitOnlyOn("n1")
	})
}

func TestSnapshotThatCannotCrossSaysWhyAndLeavesNoCopy(t *testing.T) {
	for name, end := range map[string]func(*snapshotWorld){
		"cancelled": func(w *snapshotWorld) { w.setTaints("n1"); w.awaitOnlyOn("n1") },
		"deleted": func(w *snapshotWorld) {
			handle := w.stored().Name
			w.deleteSnapshot("nightly")
			w.awaitNoContent(5 * time.Minute)
			if left := w.tracesOf(handle); len(left) > 0 {
				w.t.Errorf("%s is left", strings.Join(left, ", "))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSnapshotWorld(t, func(w *snapshotWorld) {
				w.evacuateSnapshot()
				w.networkCut = true
				w.awaitEvent("nightly", "cannot copy the snapshot", 5*time.Minute)
				end(w)
			})
		})
	}
}
