//go:build e2e

package volumes_test

import (
	"fmt"
	"maps"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestDiskThatIsNotMountedGetsNoVolume(t *testing.T) {
	// The check briefly writes to every base path of the bare node. On the others, scenarios note what theirs hold.
	s, node, bare := harness.Shared(t), harness.NoSchedule, harness.Untainted
	disk := s.LoopDisk(node, "disk", "ext4", "64M")
	class := s.Class(harness.Parameter("paths", disk.Path))
	s.Delete(s.Provision("earlier", class, node))
	s.Sh(node, `umount -l "$1"`, disk.Path)

	s.Claim("here", class, harness.On(node))
	s.Claim("there", class, harness.On(bare))
	s.AwaitClaimEvent("here", "this node had a disk there before", `requireMount: "false"`)
	s.AwaitClaimEvent("there", "it is a disk of its own on node "+node)
	s.ExpectPlugin(1, []string{"check", bare}, "no disk is mounted at "+disk.Path)
	if landed := s.Sh(node, `ls -A "$1"`, disk.Path); landed != "" {
		t.Errorf("under the mount point on %s: %s", node, landed)
	}
	if s.Exists(bare, disk.Path) {
		t.Errorf("%s was made on %s", disk.Path, bare)
	}
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/requireMount=false")
	s.Provision("meant", class, bare)
}

func TestDiskInFstabIsWaitedFor(t *testing.T) {
	s, node := harness.Shared(t), harness.Untainted
	mountPoint := s.Root + "/disk"
	s.Sh(node, `echo "tmpfs $1 tmpfs noauto,size=8m 0 0" >>/etc/fstab`, mountPoint)
	s.Defer(func() { s.Sh(node, `sed -i "\| $1 |d" /etc/fstab`, mountPoint) })
	s.Claim("data", s.Class(harness.Parameter("paths", mountPoint+"/vols")), harness.On(node))
	s.AwaitClaimEvent("data", "/etc/fstab has a filesystem for "+mountPoint)
}

func TestVolumeBesideAReadmeIsOutOfReachOfTheNodesUsers(t *testing.T) {
	s, node := harness.Shared(t), harness.NoSchedule
	shared := s.Root + "/shared"
	s.Sh(node, `mkdir -p "$1" && chmod 755 "$1" && echo hello >"$1/README"`, shared)
	s.Claim("data", s.Class(harness.Parameter("paths", shared)))
	s.RunPod("writer", "touch /data/file", harness.Mount("data", "/data"), s.ScheduleTo(node))
	volume := s.AwaitBound("data")

	const asNobody = `setpriv --reuid 65534 --regid 65534 --clear-groups ls "$1"`
	s.Sh(node, asNobody, shared+"/README")
	if out, err := s.TrySh(node, asNobody, volume.Path); err == nil || !strings.Contains(out+err.Error(), "Permission denied") {
		t.Errorf("a user of the node lists the volume: %s (%v)", out, err)
	}
}

func TestMisspeltKeepDeletedLosesNothing(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	class := s.Class()
	volume := s.Provision("data", class, node)
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/keepDelete=7d")
	s.Await("an event on the class", func() error {
		events, err := s.Client.CoreV1().Events("").List(s.Ctx, metav1.ListOptions{FieldSelector: "reason=InvalidClass,involvedObject.name=" + class})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("class %s has none", class)
		}
		return err
	})
	s.DeleteClaim("data")
	s.AwaitPVEvent(volume.PV.Name, `did you mean "parameters.anynode.io/keepDeleted"`)
	if !s.Exists(node, volume.Path) {
		t.Fatal("the data is gone")
	}
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/keepDelete-")
	s.AwaitPVEvent(volume.PV.Name, "its data is kept until")
	s.ExpectPlugin(0, []string{"purge", volume.PV.Name, "--yes"})
	s.AwaitDeleted(volume)
}

func TestRecordFollowsAVolumeThatIsHandedToAnotherClaim(t *testing.T) {
	s, node := harness.Shared(t), harness.Untainted
	class := s.Class(harness.Retain)
	volume := s.Provision("first", class, node)
	// An empty orphan would be removed by any scan that another scenario brings about.
	s.WriteFile(node, volume.Path+"/file", "data")
	s.DeleteClaim("first")
	pv := "pv/" + volume.PV.Name
	s.Run("kubectl", "patch", pv, "-p", `{"spec":{"claimRef":{"name":"heir","uid":null,"resourceVersion":null}}}`)
	s.Claim("heir", class, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = volume.PV.Name })
	s.Await("the record to be corrected", func() error {
		if recorded := s.GetPV(volume.PV.Name).Annotations["anynode.io/recorded-claim"]; recorded != s.Namespace+"/heir" {
			return fmt.Errorf("it is for %q", recorded)
		}
		return nil
	})

	s.DeleteClaim("heir")
	s.Run("kubectl", "delete", pv)
	s.ExpectPlugin(0, []string{"adopt", volume.PV.Name, "--node", node, "--reclaim-policy", "Delete"}, "for claim "+s.Namespace+"/heir")
	s.Claim("heir", class)
	if adopted := s.AwaitBound("heir"); path.Base(adopted.Path) != path.Base(volume.Path) {
		t.Errorf("the claim has %s", adopted.Path)
	}
}

func TestNodeIsKeptFromAutoscalersWhileItHoldsData(t *testing.T) {
	s, node := harness.Alone(t), harness.ControlPlane
	awaitAnnotations := func(want string) {
		s.Await("the autoscalers' annotations to be "+want, func() error {
			has := s.GetNode(node).Annotations
			if got := has["karpenter.sh/do-not-disrupt"] + "," + has["cluster-autoscaler.kubernetes.io/scale-down-disabled"]; got != want {
				return fmt.Errorf("they are %s", got)
			}
			return nil
		})
	}
	awaitAnnotations(",")
	before := s.GetNode(node).Annotations
	volume := s.Provision("data", s.Class(), node)
	awaitAnnotations("true,true")
	s.Delete(volume)
	awaitAnnotations(",")
	if after := s.GetNode(node).Annotations; !maps.Equal(before, after) {
		t.Errorf("the node had the annotations %v, and has %v", before, after)
	}
}

func TestClaimWithoutAVolumeNameWaitsForItsRestoredVolume(t *testing.T) {
	s, node := harness.Shared(t), harness.Untainted
	class := s.Class()
	volume := s.Provision("data", class, node)
	s.AwaitSeenBound(volume)
	s.WriteFile(node, volume.Path+"/file", "data")
	s.RestorePV(s.Lose(volume))
	s.AwaitPVEvent(volume.PV.Name, "looks restored from a backup")

	s.Claim("data", class, harness.On(node))
	const patch = `{"spec":{"claimRef":{"uid":null}}}`
	s.AwaitClaimEvent("data", "kubectl patch pv "+volume.PV.Name+" -p '"+patch+"'")
	s.Run("kubectl", "patch", "pv", volume.PV.Name, "-p", patch)
	if got := s.ReadFile(node, s.AwaitBound("data").Path+"/file"); got != "data" {
		t.Errorf("the file reads %q", got)
	}
}
