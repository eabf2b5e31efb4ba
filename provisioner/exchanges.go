package provisioner

import (
	"github.com/anynode-storage/anynode/provisioner/internal/controller/exchanger"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
)

func (c *controllers) addExchanges() error {
	c.parts = append(c.parts, switcher.SelectedNodes{Cluster: c.cluster})
	return c.add(exchanger.New(exchanger.Config{Jobs: c.jobs, Filler: c.filler, Namespace: c.namespace, Removal: c.removals, Snapshots: c.snapshotAPI()}))
}
