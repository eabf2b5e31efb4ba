//go:build e2e

package moves_test

import (
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestMoveTakesNoVolumeFromADiskIntoRAM(t *testing.T) {
	s := harness.Shared(t)
	s.Provision("data", s.Class(), source)
	s.Tmpfs(target, "volumes", "size=4m")
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes", "--wait=false"))
	s.AwaitClaimEvent("data", "would take the data from the system disk to RAM", `requireMount: "false"`)
	s.ExpectPlugin(0, args("move", "data", "--cancel"), "was not moved")
}

func TestRefusedMoveLeavesNothingOnItsTarget(t *testing.T) {
	s := harness.Shared(t)
	disk := s.LoopDisk(source, "disk", "ext4", "16M")
	s.Provision("data", s.Class(harness.Parameter("paths", disk.Path+"/vols")), source)
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes", "--wait=false"))
	s.AwaitClaimEvent("data", "is on the system disk")
	s.ExpectPlugin(0, args("move", "data", "--cancel"), "was not moved")
	s.AwaitNoHelper()
	if s.Exists(target, disk.Path) {
		t.Errorf("%s was made on %s", disk.Path, target)
	}
}
