//go:build linux

package disk

import "github.com/anynode-storage/anynode/helperpod/task"

func (n *node) assign(assign *task.Assign) error {
	v, err := n.openPlaced(&assign.Location)
	if err != nil {
		return err
	}
	defer v.close()
	if v.Claim == assign.Claim && v.Siblings == assign.Siblings {
		// The helper that wrote it may have died before it synced.
		return v.base.ledger.Sync()
	}
	v.Claim, v.Siblings = assign.Claim, assign.Siblings
	if err := v.Check(); err != nil {
		return refuse(task.Invalid, "%v", err)
	}
	return v.base.ledger.Write(v.Record)
}
