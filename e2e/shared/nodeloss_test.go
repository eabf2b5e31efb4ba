//go:build e2e

package shared_test

import (
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestNodeLossLeavesASharedVolumeAlone(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	s.LeavesData()
	s.Reconfigure("--set", "nodeLoss.enabled=true", "--set", "goneGracePeriod=5s")
	lost, other := harness.Untainted, harness.NoExecute
	recreate := harness.Parameter("onNodeLoss", "recreate")
	workload := func(name, class string) harness.Workload {
		return harness.Workload{Name: name, Class: class, Volumes: []string{"data"}, Script: "sleep 1h", Edits: []harness.PodEdit{s.ScheduleTo(lost, other)}}
	}
	// The local replica shows when the loss has been acted on.
	local, shared := workload("local", s.Class(recreate)), workload("shared", sharedClass(s.Scenario, s.Share("share", lost, other), recreate))
	uncordon := s.Cordon(other)
	s.Deploy(local)
	s.Deploy(shared)
	s.AwaitWorkload(local, lost)
	s.AwaitWorkload(shared, lost)
	s.WriteFile(lost, s.AwaitBound(shared.Claim("data")).Path+"/file", "orders")
	uncordon()

	s.StopKubelet(lost)
	s.DeleteNode(lost)
	s.Run("kubectl", "delete", "pod", local.Pod(), shared.Pod(), "--namespace", s.Namespace, "--force")
	s.AwaitWorkload(local, other)
	s.AwaitWorkload(shared, other)
	if read := s.Run("kubectl", "exec", shared.Pod(), "--namespace", s.Namespace, "--", "cat", "/data/file"); read != "orders" {
		t.Errorf("the pod read %q", read)
	}
}
