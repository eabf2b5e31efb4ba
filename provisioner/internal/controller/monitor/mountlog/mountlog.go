// Package mountlog keeps the history of mounts current, from the answers of helpers that run anyway, and stores it.
package mountlog

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// Config says where the history is stored, and who owns it for garbage collection.
type Config struct {
	Namespace string
	Owners    []metav1.OwnerReference
	// GracePeriod is how long a deleted node is remembered, since it may join again without its disks.
	GracePeriod time.Duration
}

// Log writes only when a node's mounts have changed.
type Log struct {
	config  Config
	cluster *cluster.Cluster
	api     corev1.ConfigMapInterface
	loop    *loop.Loop[change]
}

type change struct {
	node string
	// graceEnded says that the node was gone a grace period ago.
	graceEnded bool
}

// New fills the cluster's history, so it must return before any volume is made.
func New(ctx context.Context, c *cluster.Cluster, dispatcher *dispatch.Dispatcher, config Config) (*Log, error) {
	l := &Log{config: config, cluster: c, api: c.Client.CoreV1().ConfigMaps(config.Namespace)}
	l.loop = loop.New("mounts", l.save)
	if err := c.Mounts.Load(ctx, l.api); err != nil {
		return nil, err
	}
	c.Mounts.NoteVolumes(c.AllVolumes())
	for _, node := range c.Mounts.Nodes() {
		if c.Node(node) == nil {
			l.forgetLater(node)
		}
	}
	dispatcher.Observe(func(report dispatch.Report) {
		if c.Mounts.Note(report.Node, report.Disks) {
			l.loop.Add(change{node: report.Node})
		}
	})
	c.Shares.Learn(dispatcher)
	return l, loop.OnDelete(c.Nodes.Informer(), func(node *v1.Node) {
		c.Shares.Forget(node.Name)
		dispatcher.Forget(node.Name)
		l.forgetLater(node.Name)
	})
}

// Run works until ctx ends. With one worker, no older state can overwrite a newer one.
func (l *Log) Run(ctx context.Context) { l.loop.Run(ctx, 1) }

func (l *Log) forgetLater(node string) {
	l.loop.AddAfter(change{node: node, graceEnded: true}, l.config.GracePeriod)
}

func (l *Log) save(ctx context.Context, c change) error {
	if c.graceEnded && l.cluster.Node(c.node) == nil {
		l.cluster.Mounts.Forget(c.node)
	}
	return l.cluster.Mounts.Save(ctx, l.api, c.node, l.config.Owners)
}
