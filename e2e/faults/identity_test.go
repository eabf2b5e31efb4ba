//go:build e2e

package faults_test

import (
	"path"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// checked returns what check says of one base path. It sees those of other scenarios too.
func checked(s *harness.Scenario, node, base string) string {
	s.T.Helper()
	var rows []struct{ Path, State string }
	s.PluginJSON(&rows, "check", node)
	for _, row := range rows {
		if row.Path == base {
			return row.State
		}
	}
	return "nothing"
}

func TestBindMountThatIsMissingTakesNoVolumeUntilItIsDeclaredReplaced(t *testing.T) {
	scenario, node := harness.Shared(t), harness.Untainted
	data, other := scenario.LoopDisk(node, "data", "ext4", "64M"), scenario.LoopDisk(node, "other", "ext4", "64M")
	base := path.Join(other.Path, "lib/vols")
	const bind = `mkdir -p "$1/k8s/vols" "$2" && mount --bind "$1/k8s/vols" "$2"`
	scenario.Sh(node, bind, data.Path, base)
	s := newStage(scenario, node, base)
	s.Sh(node, unmount, base)

	replaced := "replaced.anynode.io/" + s.witness.PV.Annotations["anynode.io/disk-id"]
	s.Claim("waiting", s.class)
	s.AwaitClaimEvent("waiting", base, "kubectl annotate node "+node+" "+replaced+"=true")
	if landed := s.Sh(node, `ls -A "$1"`, base); landed != "" {
		t.Errorf("under the mount point: %s", landed)
	}

	s.Defer(func() { s.Run("kubectl", "annotate", "node", node, replaced+"-") })
	s.Run("kubectl", "annotate", "node", node, replaced+"=true")
	s.Delete(s.AwaitBound("waiting"))
	s.Sh(node, bind, data.Path, base)
	s.Delete(s.witness)
}

func TestMountPointInRAMIsNoDisk(t *testing.T) {
	s, node := harness.Shared(t), harness.Untainted
	base := path.Join(s.Tmpfs(node, "disks", "size=256k").Path, "ssd0")
	only := func(edits ...harness.ClassEdit) string {
		return s.Class(append(edits, harness.Parameter("paths", base), onNodes(node))...)
	}
	strict := only()
	s.Claim("strict", strict, harness.Size("100Gi"))
	s.AwaitClaimEvent("strict", base, "in RAM")
	if state := checked(s, node, base); !strings.Contains(state, "no disk is mounted") {
		t.Errorf("check says %q", state)
	}

	s.Claim("lax", only(harness.Parameter("requireMount", "false")))
	s.AwaitClaimEvent("lax", base, "is in RAM")
	s.AwaitBound("lax")
}

func TestVolumesAreMadeWhereRenameTakesNoFlags(t *testing.T) {
	scenario, node := harness.Shared(t), harness.Untainted
	behind, base := path.Join(scenario.Root, "images", "behind"), path.Join(scenario.Root, "fuse")
	scenario.Sh(node, `mkdir -p "$1" "$2" && bindfs "$1" "$2"`, behind, base)
	s := newStage(scenario, node, base)
	if state := checked(scenario, node, base); state != "ok" {
		t.Errorf("check says %q", state)
	}
	s.Delete(s.filled("passing", s.class))
	s.Delete(s.witness)
}

func TestOldCopyOfABasePathIsPurgedOnlyIfItIsOne(t *testing.T) {
	scenario, node := harness.Shared(t), harness.Untainted
	s := newStage(scenario, node, path.Join(scenario.Root, "live"))
	other := path.Join(s.Root, "other")
	twin := path.Join(other, path.Base(s.witness.Path))
	purge := []string{"purge", twin, "--node", node, "--paths", other, "--yes"}

	// A second way to the same files, which no mount table shows as one filesystem.
	s.Sh(node, `mkdir "$2" && bindfs "$1" "$2"`, s.base, other)
	s.ExpectPlugin(2, purge, "through a shared filesystem")

	s.Sh(node, `umount -l "$2" && cp -a "$1/." "$2"`, s.base, other)
	// Its status tells of other scenarios' disks too.
	if out := s.Plugin("orphans", node, "--paths", other); !strings.Contains(out.Stderr, twin+" on node "+node+" has the record of PV "+s.witness.PV.Name) {
		t.Errorf("orphans says: %s%s", out.Stdout, out.Stderr)
	}
	s.ExpectPlugin(0, purge, "Removed.")
	s.AwaitNodeEvent(node, "Purged "+twin, s.witness.PV.Name)
	s.audit()
}
