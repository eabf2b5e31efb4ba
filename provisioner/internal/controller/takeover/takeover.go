// Package takeover serves the classes and volumes of a provisioner that anynode replaces.
//
// It wraps the controller's seams: the class resolver, the delete planner, and what
// the provisioner library sees. While the old controller runs, they all hold back.
// What anynode learns of the old provisioner is saved as soon as it is seen, in a
// ConfigMap and on each PV, because removing that provisioner may remove the originals.
package takeover

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
)

// Config is what a Takeover works with.
type Config struct {
	// Provisioner is the name to replace.
	Provisioner string
	// Namespace is anynode's own.
	Namespace string
	Cluster   *cluster.Cluster
	Events    record.EventRecorder
}

// Takeover stands in for one old provisioner.
type Takeover struct {
	Config
	dialect dialect.Dialect
	install *install
	state   atomic.Pointer[state]
	// seenBound holds the UIDs of old PVs, until their annotation says the same.
	seenBound sync.Map

	// Only the refresh uses these two.
	saved    dialect.Settings
	verdicts map[string]verdict

	refreshes *loop.Loop[struct{}]
	volumes   *loop.Loop[string]
	wakeups   *loop.Loop[cache.ObjectName]
}

// state is the result of a refresh.
type state struct {
	settings dialect.Settings
	// waiting is nil unless the old controller runs. It says how to stop it.
	waiting error
}

// CheckName says why anynode cannot replace the provisioner of this name.
func CheckName(provisioner string) error {
	_, err := dialect.For(provisioner)
	return err
}

// New returns once it knows whether the old controller runs. Its watches last until ctx ends.
func New(ctx context.Context, config Config) (t *Takeover, err error) {
	t = &Takeover{Config: config}
	t.refreshes = loop.New("takeover", func(ctx context.Context, _ struct{}) error { return t.refresh(ctx) })
	t.volumes = loop.New("taken-over volumes", t.annotate)
	t.wakeups = loop.New("takeover wakeups", t.wake)
	if t.dialect, err = dialect.For(config.Provisioner); err != nil {
		return nil, err
	}
	if t.install, err = watchInstall(ctx, config.Cluster.Client, t.dialect, t.requestRefresh); err != nil {
		return nil, err
	}
	if t.saved, err = t.loadSettings(ctx); err != nil {
		return nil, err
	}
	t.state.Store(t.observe())
	t.requestRefresh()

	classChanged := func(storageClass *storagev1.StorageClass) {
		if storageClass.Provisioner == t.Provisioner {
			t.requestRefresh()
		}
	}
	return t, errors.Join(
		loop.OnChange(t.Cluster.Classes.Informer(), classChanged),
		loop.OnDelete(t.Cluster.Classes.Informer(), classChanged),
		loop.OnChange(t.Cluster.Volumes.Informer(), t.volumeChanged),
		loop.OnDelete(t.Cluster.Volumes.Informer(), func(pv *v1.PersistentVolume) { t.seenBound.Delete(pv.UID) }),
	)
}

// Run works until ctx ends.
func (t *Takeover) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { t.refreshes.Run(ctx, 1) })
	running.Go(func() { t.volumes.Run(ctx, 2) })
	running.Go(func() { t.wakeups.Run(ctx, 2) })
	running.Wait()
}

// Resolver adds the old provisioner's classes to those of native, unless its controller runs.
func (t *Takeover) Resolver(native class.Resolver) class.Resolver {
	return func(storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) (*class.Class, error) {
		if storageClass.Provisioner != t.Provisioner {
			return native(storageClass, claim)
		}
		now := t.state.Load()
		if now.waiting != nil {
			return nil, nil //nolint:nilerr // The class is the old controller's for now, which is no fault.
		}
		return dialect.Class(t.dialect, now.settings, storageClass, claim)
	}
}
