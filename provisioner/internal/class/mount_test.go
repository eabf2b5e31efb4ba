package class_test

import (
	"testing"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

func TestNoDiskIsExpectedAtTheAddonsDefaultPaths(t *testing.T) {
	for path, want := range map[string]bool{"/var/lib/anynode": true, "/var/snap/microk8s/common/anynode": true, "/mnt/disk1": false} {
		if got := class.IsStockPath(path); got != want {
			t.Errorf("%s is a stock path: %t", path, got)
		}
	}
}
