//go:build linux

package disk

import (
	"fmt"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// explainOccupied leads a claim to its own earlier volume, if that is what has its directory.
// The volume has no PV, or the controller would not have asked.
func (c *creation) explainOccupied(b *base, err error) error {
	for record := range b.ledger.Records() {
		hasTheDir := record.Dir == c.Dir || record.Dir == c.privateDir()
		if hasTheDir && record.Claim == c.Claim && record.Volume != c.Volume {
			return refuse(task.Occupied, "%s holds this claim's earlier volume, which has lost its PV", b.dir.Path(record.Dir)).
				advise(fmt.Sprintf("to get its data back, run: kubectl anynode adopt %s, or to start empty: kubectl anynode purge %[1]s", record.Volume))
		}
	}
	return err
}
