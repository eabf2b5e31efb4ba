package provisioner

import "github.com/anynode-storage/anynode/provisioner/internal/controller/exchanger"

func (c *controllers) addExchanges() error {
	return c.add(exchanger.New(exchanger.Config{Jobs: c.jobs, Filler: c.filler, Namespace: c.namespace, Removal: c.removals, Snapshots: c.snapshotAPI()}))
}
