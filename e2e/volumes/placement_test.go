//go:build e2e

package volumes_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// reservingClass makes a class that promises no more than its mounted disks hold.
func reservingClass(s *harness.Scenario, paths []string, edits ...harness.ClassEdit) string {
	return s.Class(append([]harness.ClassEdit{
		harness.Parameter("paths", strings.Join(paths, ",")),
		harness.Parameter("overcommit", "1.0"),
		harness.Parameter("requireMount", "true"),
	}, edits...)...)
}

// smallAndLargeDisk gives the two tainted nodes a disk at one path: 16Mi and 100Mi.
func smallAndLargeDisk(s *harness.Scenario) (paths []string, small, large string) {
	s.Tmpfs(harness.NoSchedule, "disk", "size=16m")
	return []string{s.Tmpfs(harness.NoExecute, "disk", "size=100m").Path}, harness.NoSchedule, harness.NoExecute
}

func ofOneStatefulSet(claim *corev1.PersistentVolumeClaim) {
	claim.Labels = map[string]string{"app": "store"}
}

// preferring makes a node the scheduler's first choice. It must follow ScheduleTo.
func preferring(node string) harness.PodEdit {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{{
			Weight: 100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}},
		}}
	}
}

func TestSiblingsGetADriveEachOrWaitForOne(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	// The first drive has more room even with a volume on it, so only spreading parts the two.
	drives := []string{s.LoopDisk(node, "disk1", "ext4", "900G").Path, s.LoopDisk(node, "disk2", "ext4", "200G").Path, s.Root + "/disk3"}
	class := reservingClass(s, drives, harness.Parameter("spread", "required"))
	for _, claim := range []string{"data0", "data1", "data2"} {
		s.Claim(claim, class, harness.Size("100Gi"), ofOneStatefulSet)
	}
	s.RunPod("server", "touch /a/file /b/file", harness.Mount("data0", "/a"), harness.Mount("data1", "/b"), s.ScheduleTo(node))
	used := []string{path.Dir(s.AwaitBound("data0").Path), path.Dir(s.AwaitBound("data1").Path)}
	if slices.Sort(used); !slices.Equal(used, drives[:2]) {
		t.Errorf("the volumes are in %v, want %v", used, drives[:2])
	}

	s.Pod("late", "true", harness.Mount("data2", "/c"), s.ScheduleTo(node))
	s.AwaitClaimEvent("data2", drives[0]+" is on a filesystem that holds a sibling", drives[2]+" is on the system disk")
	s.LoopDisk(node, "disk3", "ext4", "200G")
	if got := path.Dir(s.AwaitBound("data2").Path); got != drives[2] {
		t.Errorf("the third volume is in %s, want %s", got, drives[2])
	}
}

func TestConcurrentClaimsAreNotPromisedTheSameBytes(t *testing.T) {
	s, node := harness.Shared(t), harness.NoSchedule
	disk := s.Tmpfs(node, "disk", "size=100m")
	// A directory in RAM is no mount.
	anywhere := harness.Parameter("requireMount", "false")
	classes := []string{reservingClass(s, []string{disk.Path + "/a"}, anywhere), reservingClass(s, []string{disk.Path + "/b"}, anywhere)}
	for i := range 6 {
		s.Claim(fmt.Sprint("data", i), classes[i%2], harness.Size("40Mi"), harness.On(node))
	}
	var refused []string
	s.Await("each claim to be bound or handed back", func() error {
		refused = nil
		for i := range 6 {
			switch claim := s.GetClaim(fmt.Sprint("data", i)); {
			case claim.Annotations[harness.SelectedNode] == "":
				refused = append(refused, claim.Name)
			case claim.Status.Phase != corev1.ClaimBound:
				return fmt.Errorf("%s is pending", claim.Name)
			}
		}
		return nil
	})
	if len(refused) != 4 {
		t.Fatalf("%v were refused, want four of six", refused)
	}
	s.AwaitClaimEvent(refused[0], "has 20Mi of 100Mi left to reserve, and the volume needs 40Mi")
}

func TestClaimThatDoesNotFitIsScheduledAgain(t *testing.T) {
	s := harness.Shared(t)
	paths, small, large := smallAndLargeDisk(s)
	s.Claim("data", reservingClass(s, paths), harness.Size("40Mi"), harness.On(small))
	s.RunPod("writer", "touch /data/file", harness.Mount("data", "/data"), s.ScheduleTo(small, large), preferring(large))
	s.AwaitClaimEvent("data", small, "has 16Mi of 16Mi left to reserve, and the volume needs 40Mi", "rescheduled")
	if node := s.AwaitBound("data").Node; node != large {
		t.Errorf("the volume is on %s, want %s", node, large)
	}
}

func TestPodLeavesAFullNodeThatTheSchedulerKeepsChoosing(t *testing.T) {
	s := harness.Shared(t)
	paths, small, large := smallAndLargeDisk(s)
	class := reservingClass(s, paths)
	s.Claim("data", class, harness.Size("40Mi"))
	s.Claim("log", class, harness.Size("40Mi"))
	s.RunPod("writer", "touch /data/file /log/file", harness.Mount("data", "/data"), harness.Mount("log", "/log"), s.ScheduleTo(small, large), preferring(small))
	s.AwaitClaimEvent("data", "The pod must use node "+large, "the volume needs 40Mi")
	for _, claim := range []string{"data", "log"} {
		if node := s.AwaitBound(claim).Node; node != large {
			t.Errorf("claim %s is on %s, want %s", claim, node, large)
		}
	}
}
