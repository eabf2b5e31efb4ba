package provisioner

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/importer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/mover"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// moveOptions are the settings of moves and imports.
type moveOptions struct {
	gracePeriod    time.Duration
	bandwidthLimit resource.QuantityValue
}

func (o *moveOptions) addFlags(flags *pflag.FlagSet) {
	period.Var(flags, &o.gracePeriod, "move-grace-period", 10*time.Minute,
		"How long a moved volume must have been in use before its old copy is removed.")
	flags.Var(&o.bandwidthLimit, "move-bandwidth-limit",
		"Bytes a second, such as 50Mi, that each move copies while its pods run, and each import. By default there is no limit.")
}

func (o *moveOptions) validate() error {
	var problems []error
	if o.gracePeriod < 0 {
		problems = append(problems, fmt.Errorf("--move-grace-period %s must not be negative", o.gracePeriod))
	}
	// 50m is a twentieth of a byte, and 50 is too slow to be meant.
	if limit := &o.bandwidthLimit; !limit.IsZero() && limit.Value() < 1<<10 {
		problems = append(problems, fmt.Errorf("--move-bandwidth-limit %s is in bytes a second and must be at least 1Ki, such as 50Mi", limit))
	}
	return errors.Join(problems...)
}

func (c *controllers) addMoves() error {
	config := mover.Config{
		Cluster: c.cluster, Classes: c.inventories.Classes, Filler: c.filler, Jobs: c.jobs, Events: c.events,
		Namespace: c.namespace, Takeover: c.options.takeover, Removal: c.removals, GracePeriod: c.options.moves.gracePeriod,
	}
	return errors.Join(c.add(mover.New(config, c.registry)), c.add(importer.New(c.jobs, c.filler, c.namespace)))
}
