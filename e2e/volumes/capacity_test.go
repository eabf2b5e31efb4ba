//go:build e2e

package volumes_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestCapacitySteersTheSchedulerOffAFullNode(t *testing.T) {
	s := harness.Alone(t)
	paths, small, large := smallAndLargeDisk(s.Scenario)
	class := reservingClass(s.Scenario, paths)
	forget := func(selector string) {
		s.Run("kubectl", "--namespace", harness.InstallNamespace, "delete", "csistoragecapacities", "--wait=false", "--selector", selector)
	}

	s.Defer(func() { forget(corev1.LabelHostname) })
	s.Reconfigure("--set", "capacity.enabled=true")
	s.AwaitRoom(class, small, "16Mi")
	s.AwaitRoom(class, large, "100Mi")

	s.Claim("data", class, harness.Size("40Mi"))
	s.Pod("writer", "touch /data/file", harness.Mount("data", "/data"), s.ScheduleTo(small, large), preferring(small))
	volume := s.AwaitBound("data")
	for _, helper := range s.Helpers("create") {
		if helper.Spec.NodeName == small {
			t.Errorf("helper %v went to the full node", helper)
		}
	}
	s.AwaitRoom(class, large, "60Mi")
	s.AwaitRoom(class, harness.Untainted, "0")

	s.Claim("misspelt", s.Class(harness.Parameter("pahts", s.Base)))
	s.Pod("hopeless", "true", harness.Mount("misspelt", "/data"))
	s.AwaitClaimEvent("misspelt", "pahts")

	s.Tmpfs(harness.Untainted, "disk", "size=32m")
	forget(corev1.LabelHostname + "=" + harness.Untainted)
	s.DeletePod("writer")
	s.Delete(volume)
	s.AwaitRoom(class, harness.Untainted, "32Mi")
	s.AwaitRoom(class, large, "100Mi")
}
