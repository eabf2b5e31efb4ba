//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestRecordNamesTheClaimThatAVolumeIsHandedTo(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("first", retainClass, on("n1"))
		record := filepath.Join(filepath.Dir(w.dirOf(pv)), task.LedgerDir, "volumes", pv.Name)
		holder := "first"
		for _, name := range []string{"first", "second", "first"} {
			before := len(w.helpers)
			w.deleteClaim(holder)
			w.tick()
			w.addClaim(name, retainClass, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID = name, w.claim(name).UID })
			w.pass(10 * time.Second)
			if text, err := os.ReadFile(record); !strings.Contains(string(text), `"name":"`+name+`"`) {
				t.Fatalf("for claim %s the record is %s (%v)", name, text, err)
			}
			if helpers := len(w.helpers) - before; (helpers > 0) != (name != holder) || helpers > 1 {
				t.Errorf("handing it from %s to %s took %d helpers", holder, name, helpers)
			}
			holder = name
		}
	})
}
