package dispatch_test

import (
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

func TestFaultsOwnRemedyReplacesTheUsualOne(t *testing.T) {
	err := &dispatch.FaultError{Faults: []task.Fault{
		{Cause: task.DiskError, Detail: "/a is locked", Remedy: "unlock it"},
		{Cause: task.Unmounted, Detail: "/b is away"},
		{Cause: task.Unmounted, Detail: "/c is away"},
	}}
	const want = "/a is locked; /b is away; /c is away; unlock it; mount the disk again"
	if err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
