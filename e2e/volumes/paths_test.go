//go:build e2e

package volumes_test

import (
	"path"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestDriveIsAddedToAClassByAnnotation(t *testing.T) {
	s := harness.Shared(t)
	node := harness.NoSchedule
	first := s.Tmpfs(node, "disk1", "size=8m")
	class := s.Class(harness.Parameter("paths", first.Path+" # the only one"), harness.Parameter("overcommit", "1.0"))
	old := s.Provision("old", class, node, harness.Size("6Mi"))
	second := s.Tmpfs(node, "disk2", "size=8m")

	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/paths="+s.Root+"/disk*")
	s.Claim("new", class, harness.On(node), harness.Size("6Mi"))
	s.AwaitClaimEvent("new", "parameters.anynode.io/paths", "wildcard")

	s.Run("kubectl", "annotate", "--overwrite", "storageclass", class, "parameters.anynode.io/paths="+s.Root+"/disk{1...2}")
	if added := s.AwaitBound("new"); path.Dir(old.Path) != first.Path || path.Dir(added.Path) != second.Path {
		t.Errorf("the volumes are %s and %s", old.Path, added.Path)
	}
}

func TestBasePathIsMadeOnlyIfItCanTakeTheClaim(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	disk := s.LoopDisk(node, "disk1", "ext4", "16M")
	mounted, unmounted, onBtrfs := disk.Path+"/vols", s.Root+"/disk2/vols", s.LoopDisk(node, "btrfs", "btrfs", "128M").Path+"/vols"
	for name, refusal := range map[string]struct{ path, key, value, says string }{
		"system-disk": {unmounted, "requireMount", "true", "is on the system disk"},
		"too-large":   {mounted, "overcommit", "1", "left to reserve"},
		"no-quota":    {mounted, "quota", "enforce", "does not enforce quotas"},
		"no-qgroups":  {onBtrfs, "quota", "enforce", "btrfs quota enable"},
	} {
		s.Claim(name, s.Class(harness.Parameter("paths", refusal.path), harness.Parameter(refusal.key, refusal.value)), harness.On(node), harness.Size("1Gi"))
		s.AwaitClaimEvent(name, refusal.path, refusal.says)
		s.DeleteClaim(name)
		if s.Exists(node, refusal.path) {
			t.Errorf("claim %s has left %s", name, refusal.path)
		}
	}

	pool := s.Class(harness.Parameter("paths", unmounted+","+mounted))
	for _, claim := range []string{"first", "second"} {
		if volume := s.Provision(claim, pool, node); !strings.HasPrefix(volume.Path, mounted+"/") {
			t.Errorf("the volume is %s", volume.Path)
		}
	}
	if s.Exists(node, path.Dir(unmounted)) {
		t.Errorf("%s was made, though it has no disk", path.Dir(unmounted))
	}

	s.LoopDisk(node, "disk2", "ext4", "64M")
	if volume := s.Provision("third", pool, node); !strings.HasPrefix(volume.Path, unmounted+"/") {
		t.Errorf("with the larger disk mounted, the volume is %s", volume.Path)
	}
}
