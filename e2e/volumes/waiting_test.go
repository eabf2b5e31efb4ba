//go:build e2e

package volumes_test

import (
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestSlowHelperGivesNoWarning(t *testing.T) {
	harness.Slow(t)
	s, node := harness.Alone(t), harness.NoExecute
	class := s.Class()
	s.Provision("first", class, node)
	release := s.HoldLock(node, s.Base)
	s.Claim("data", class, harness.On(node))
	s.AwaitClaimEvent("data", "Waiting for helper pod")
	release()
	s.AwaitBound("data")
	s.AwaitClaimEvent("data", "Successfully provisioned")
	if warnings := s.Run("kubectl", "-n", s.Namespace, "get", "events", "--field-selector", "type=Warning", "-o", "jsonpath={.items[*].message}"); warnings != "" {
		t.Errorf("the warnings are: %s", warnings)
	}
}
