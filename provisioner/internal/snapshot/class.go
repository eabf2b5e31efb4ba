package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CopiesWhileInUse reads the class's one parameter, whileInUse.
func CopiesWhileInUse(c *Class) (copies bool, err error) {
	for _, key := range slices.Sorted(maps.Keys(c.Parameters)) {
		switch value := strings.ToLower(strings.TrimSpace(c.Parameters[key])); {
		case !strings.EqualFold(strings.TrimSpace(key), "whileInUse"):
			return false, fmt.Errorf("VolumeSnapshotClass %s has the unknown parameter %.80q; the only one is whileInUse", c.Name, key)
		case value == "copy":
			copies = true
		case value != "wait" && value != "":
			return false, fmt.Errorf("VolumeSnapshotClass %s has whileInUse %.80q, which must be wait or copy", c.Name, c.Parameters[key])
		}
	}
	return copies, nil
}

// IsDefault says whether the class is for snapshots that name none.
func IsDefault(c *Class) bool { return c.Annotations[DefaultClass] == "true" }
