package provisioner

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/importer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/mover"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// moveOptions are the settings of moves and imports.
type moveOptions struct {
	gracePeriod    time.Duration
	maxPause       time.Duration
	parallel       int
	bandwidthLimit resource.QuantityValue
}

func (o *moveOptions) addFlags(flags *pflag.FlagSet) {
	period.Var(flags, &o.gracePeriod, "move-grace-period", 10*time.Minute,
		"How long a moved volume must have been in use before its old copy is removed.")
	period.Var(flags, &o.maxPause, "move-max-pause", move.DefaultMaxPause, "The longest that a move may keep pods stopped, unless it is given a limit of its own.")
	flags.IntVar(&o.parallel, "move-parallel", 4, "How many workloads may leave a node at once. Replicas of one workload always go one at a time.")
	flags.Var(&o.bandwidthLimit, "move-bandwidth-limit",
		"Bytes a second, such as 50Mi, that each move copies while its pods run, and each import. By default there is no limit.")
}

func (o *moveOptions) validate() error {
	var problems []error
	if o.gracePeriod < 0 {
		problems = append(problems, fmt.Errorf("--move-grace-period %s must not be negative", o.gracePeriod))
	}
	if o.maxPause == 0 {
		problems = append(problems, errors.New("--move-max-pause is 0, and every move has a pause; give a time such as 5m"))
	}
	if o.parallel < 1 {
		problems = append(problems, fmt.Errorf("--move-parallel %d must be at least 1", o.parallel))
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
		Namespace: c.namespace, Takeover: c.options.takeover, Removal: c.removals, GracePeriod: c.options.moves.gracePeriod, MaxPause: c.options.moves.maxPause, Parallel: c.options.moves.parallel,
	}
	return errors.Join(c.add(mover.New(config, c.registry)), c.add(mover.NewUsageRecorder(config)), c.add(importer.New(c.jobs, c.filler, c.namespace)))
}
