package provisioner

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/usage"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/takeover"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// Options are the controller's settings. They are set through flags.
type Options struct {
	helper          dispatch.Settings
	deployment      string
	leaderElect     bool
	httpAddress     string
	goneGracePeriod time.Duration
	publishCapacity bool
	takeover        string
	answerIP        netip.Addr
	moves           moveOptions

	monitoringInterval time.Duration
	recreateOnNodeLoss bool
	protectNodes       bool
	snapshots          bool
}

// AddFlags binds the options to flags, and gives them their defaults.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.deployment, "deployment", "", "Name of the controller's own Deployment. It owns the helpers, so that they go when it does.")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Work only while holding the Lease, so that replicas take turns.")
	flags.StringVar(&o.httpAddress, "http-address", ":8080", "Where to serve /healthz, /readyz and /metrics. Empty serves nothing.")
	period.Var(flags, &o.goneGracePeriod, "gone-grace-period", time.Hour,
		"How long a node or disk must be gone before its Released PVs are dropped without their data.")
	flags.BoolVar(&o.publishCapacity, "publish-capacity", false,
		"Publish CSIStorageCapacity objects, so that the scheduler passes over full nodes. It heeds them only with the chart's CSIDriver.")
	flags.BoolVar(&o.recreateOnNodeLoss, "recreate-on-node-loss", false,
		"Delete the claims of a class with onNodeLoss: recreate, and their pods, once their node has been gone for the grace period.")
	flags.BoolVar(&o.protectNodes, "protect-nodes", false,
		"Annotate each node that holds data, so that cluster-autoscaler and Karpenter do not remove it. It takes the right to patch nodes.")
	flags.BoolVar(&o.snapshots, "snapshots", false, "Serve VolumeSnapshots, and make each new volume on btrfs a subvolume.")
	flags.StringVar(&o.takeover, "takeover-provisioner", "",
		"Also serve the classes and volumes of this provisioner, such as rancher.io/local-path, whenever its own controller is stopped.")
	flags.TextVar(&o.answerIP, "answer-ip", netip.Addr{},
		"The controller's own pod `IP`. Helpers then also send their answers to its UDP port 8081, which is quicker than the kubelet.")
	period.Var(flags, &o.monitoringInterval, "monitoring-interval", 0,
		"How often a helper measures the disks and volumes of each node that has volumes, such as 5m. Zero is never.")
	o.moves.addFlags(flags)
	o.helper.AddFlags(flags)
}

// Validate reports every option that is wrong.
func (o *Options) Validate() error {
	problems := []error{o.helper.Validate(), o.moves.validate()}
	if o.goneGracePeriod <= 0 {
		problems = append(problems, fmt.Errorf("--gone-grace-period %s must be positive, such as 1h", o.goneGracePeriod))
	}
	if o.monitoringInterval != 0 && o.monitoringInterval < usage.MinInterval {
		problems = append(problems, fmt.Errorf("--monitoring-interval %s must be at least %s, since each round starts a pod on each node; use 5m, or 0 for never",
			o.monitoringInterval, usage.MinInterval))
	}
	if o.takeover = strings.TrimSpace(o.takeover); o.takeover != "" {
		if err := takeover.CheckName(o.takeover); err != nil {
			problems = append(problems, fmt.Errorf("--takeover-provisioner %w", err))
		}
	}
	return errors.Join(problems...)
}
