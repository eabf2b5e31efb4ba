// Package provisioner is anynode's controller: claims in, volumes out.
// This package wires the parts together; each part is a package under internal.
package provisioner

import (
	"context"
	"fmt"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/leader"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/library"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
)

// Run runs the controller, with its helpers and its Lease in the namespace, until
// ctx ends. It then gives running helpers a few seconds to finish, and returns nil.
//
// Before its first request, Run writes to client-go's global scheme, which has no lock.
// A program that has clients of its own must not be using them at that moment.
func Run(ctx context.Context, client kubernetes.Interface, snapshots snapshotclient.SnapshotV1Interface, namespace string, options Options) error {
	if err := options.Validate(); err != nil {
		return err
	}
	// What winds down after ctx has ended still needs the caches and the probes.
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A queue with metrics wakes up twice a second, which is wasted if nobody can read them.
	if options.httpAddress != "" {
		if err := loop.RegisterMetrics(registry); err != nil {
			return err
		}
	}
	status, err := serveStatus(alive, options.httpAddress, registry)
	if err != nil {
		return err
	}
	view, err := cluster.New(client)
	if err != nil {
		return fmt.Errorf("set up the caches: %w", err)
	}
	// This writes to the scheme that the caches and the Lease will read, so it comes first.
	volumes := library.New(alive, view, options.takeover)
	// A standby fills its caches too: that proves its rights, and it takes over at once.
	view.Start(alive)
	if !view.WaitUntilFilled(ctx) {
		return nil
	}
	status.ready.Store(true)

	work := func(leading context.Context) error {
		c := &controllers{options: options, namespace: namespace, cluster: view, snapshots: snapshots, registry: registry, library: volumes}
		return c.run(leading, ctx)
	}
	if !options.leaderElect {
		return work(alive)
	}
	status.lease.Events = newRecorder(alive, client)
	return leader.Run(ctx, client, namespace, &status.lease, work)
}
