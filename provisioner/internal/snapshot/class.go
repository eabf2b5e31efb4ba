package snapshot

import (
	"fmt"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

// InUseOf reads the class's parameters.
func InUseOf(c *Class) (class.InUse, error) {
	inUse, err := class.ParseInUse(c.Parameters)
	if err != nil {
		return inUse, fmt.Errorf("VolumeSnapshotClass %s is invalid: %w", c.Name, err)
	}
	return inUse, nil
}

// IsDefault says whether the class is for snapshots that name none.
func IsDefault(c *Class) bool { return c.Annotations[DefaultClass] == "true" }
