//go:build e2e

package moves_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The nodes have no setfattr, but Python comes with xfsprogs.
const (
	setAttribute = `python3 -c 'import os, sys; os.setxattr(sys.argv[1], sys.argv[2], sys.argv[3].encode())' "$@"`
	carried      = `cd "$1"; lsattr -d dir dir/file log | tr -d -
python3 -c 'import os; print([(p, a, os.getxattr(p, a)) for p in ("dir", "dir/file") for a in os.listxattr(p)])'`
	// fillUp leaves no block for a directory.
	fillUp = `cat /dev/zero >"$1/full" 2>/dev/null || true; sync -f "$1"
for i in {1..2000}; do mkdir "$1/full$i" 2>/dev/null || exit 0; done; exit 1`
)

func capabilitiesOfReceivers(s *harness.Scenario) (all []string) {
	for _, helper := range s.Helpers("copy") {
		container := helper.Spec.Containers[0]
		if !strings.Contains(container.Args[0], `"from"`) {
			var further []string
			for _, capability := range []corev1.Capability{"SYS_ADMIN", "LINUX_IMMUTABLE"} {
				if slices.Contains(container.SecurityContext.Capabilities.Add, capability) {
					further = append(further, string(capability))
				}
			}
			all = append(all, strings.Join(further, "+"))
		}
	}
	return all
}

func TestAttributesAndFlagsOutlastAnImportACloneAndAMoveOffAFullDisk(t *testing.T) {
	s := harness.Shared(t)
	s.LoopDisk(source, "volumes", "ext4", "32M")
	s.LoopDisk(target, "volumes", "ext4", "32M")
	legacy := s.LoopDisk(source, "legacy", "ext4", "16M").Path + "/data"
	s.Sh(source, `mkdir -p "$1/dir"; cd "$1"; echo text >dir/file; echo line >log`, legacy)
	s.Sh(source, setAttribute, legacy+"/dir", "trusted.overlay.opaque", "y")
	s.Sh(source, setAttribute, legacy+"/dir/file", "security.NTACL", "samba")
	s.Sh(source, `cd "$1"; chattr +a log; chattr +i dir/file dir`, legacy)
	want, class := s.Sh(source, carried, legacy), s.Class()
	expectKept := func(claim string) {
		t.Helper()
		volume := s.AwaitBound(claim)
		if got := s.Sh(volume.Node, carried, volume.Path); got != want || !strings.Contains(got, "trusted.overlay.opaque") {
			t.Errorf("the files of claim %s carry:\n%s\nand the originals:\n%s", claim, got, want)
		}
	}

	s.ExpectPlugin(0, args("import", source+":"+legacy, "data", "--class", class, "--size", "1Mi", "--yes"), "has the data")
	expectKept("data")
	s.Claim("clone", class, harness.On(source), func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "data"}
	})
	expectKept("clone")

	s.Sh(source, fillUp, s.Base)
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes"), "data is now in")
	expectKept("data")
	s.AwaitClaimEvent("data", "Removed the old copy")
	s.Sh(source, `rm -r "$1"/full*`, s.Base)
	if got := capabilitiesOfReceivers(s); got[0] != "" || got[len(got)-1] != "SYS_ADMIN+LINUX_IMMUTABLE" {
		t.Errorf("the receivers had the further capabilities %q", got)
	}
}

func TestFlagThatIsNotKeptGetsAnEventAndAnAttributeStopsTheMove(t *testing.T) {
	s := harness.Shared(t)
	s.LoopDisk(source, "volumes", "btrfs", "128M")
	s.LoopDisk(target, "volumes", "ext4", "32M")
	w := startWriter(s, "app", s.Class())
	pod, dir := s.AwaitWorkload(w.Workload).UID, w.data().Path
	s.Sh(source, `cd "$1"; touch table; chattr +C table; btrfs subvolume create nested; touch nested/file; btrfs property set nested ro true`, dir)
	// ext4 has one block for all attributes of a file.
	s.Sh(source, `cd "$1"; touch large`, dir)
	s.Sh(source, setAttribute, dir+"/large", "user.large", strings.Repeat("x", 8000))

	s.ExpectPlugin(0, args("move", w.claim(), "--to", target, "--yes", "--wait=false"))
	awaitMoves(s, `large: the target cannot hold the attribute "user.large"`)
	if s.AwaitWorkload(w.Workload, source).UID != pod {
		t.Error("the pod was stopped")
	}
	s.Sh(source, `rm "$1/large"`, dir)
	s.ExpectPlugin(0, args("move", w.claim(), "--cancel"))
	s.ExpectPlugin(0, args("move", w.claim(), "--to", target, "--yes"))
	s.AwaitClaimEvent(w.claim(), `the NOCOW flag, at "./table"`, `plain directory, at "./nested"`)
	w.awaitOn(target, 2)
	s.AwaitClaimEvent(w.claim(), "Removed the old copy")
}

func TestCopyThatWasLeftBehindIsListedAndPurged(t *testing.T) {
	harness.Slow(t)
	s := harness.Shared(t)
	volume := s.Provision("data", s.Class(), source)
	s.WriteFile(source, volume.Path+"/file", "data")
	// This is the ledger that a move leaves on a disk which it has given up on.
	s.Sh(source, `cp -a "$1" "$2"; cd "$2"; mkdir .anynode/held; mv "${3#$1/}" ".anynode/held/$4"
sed -i 's/"version":1/"version":2,"kind":"fenced","attempt":{"job":"ended","number":1}/' ".anynode/volumes/$4"`, s.Base, s.Root+"/away", volume.Path, volume.PV.Name)
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes"))
	s.AwaitClaimEvent("data", "Removed the old copy")
	s.Sh(source, `cp -a "$2/.anynode/held" "$2/.anynode/volumes" "$1/.anynode"; rm -r "$2"`, s.Base, s.Root+"/away")

	s.ExpectPlugin(1, args("orphans", source), volume.PV.Name, "old copy")
	s.ExpectPlugin(0, args("purge", volume.PV.Name, "--node", source, "--node", target, "--yes"), "on node "+source, "Removed.")
	if s.Exists(source, s.Base+"/.anynode/held/"+volume.PV.Name) || s.ReadFile(target, s.AwaitBound("data").Path+"/file") != "data" {
		t.Error("the wrong copy is gone")
	}
}
