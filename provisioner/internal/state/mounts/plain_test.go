package mounts

import (
	"errors"
	"testing"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestLedgerOnTheSystemDiskIsRememberedAcrossARestart(t *testing.T) {
	api := fake.NewClientset().CoreV1().ConfigMaps("anynode")
	var before, after History
	disks := map[string]task.Disk{
		"/used":  {Identity: task.Identity{ID: "id", Root: "/used"}, Device: "8:0", System: true},
		"/empty": {Identity: task.Identity{Root: "/empty"}, Device: "8:0", System: true},
	}
	if !before.Note("n", disks) || before.Note("n", disks) {
		t.Error("the ledger must be news, once")
	}
	if err := errors.Join(before.Save(t.Context(), api, "n", nil), after.Load(t.Context(), api)); err != nil {
		t.Fatal(err)
	}
	if !after.HasSeen("n", "/used") || after.HasSeen("n", "/empty") {
		t.Errorf("got %+v", after.byNode)
	}
}
