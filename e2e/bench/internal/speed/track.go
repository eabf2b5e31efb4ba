package speed

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// patience is far above what the slowest known provisioner takes for a burst.
const patience = 15 * time.Minute

// track is a namespace to race in, and the watches that tell when a race is over.
type track struct {
	client kubernetes.Interface
	node   string
	// namespace also names the floor's class.
	namespace string
	cache     coreinformers.Interface
	changed   chan struct{}
	// helpers counts the pods made in any other namespace, so it needs to know no provisioner.
	helpers atomic.Int64
	stop    context.CancelFunc
}

func openTrack(ctx context.Context, node string) (*track, error) {
	config, err := harness.WatchConfig()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if _, err := client.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{}); err != nil {
		return nil, fmt.Errorf("read --node: %w", err)
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	t := &track{client: client, node: node, namespace: "bench-" + rand.String(5), cache: factory.Core().V1(), changed: make(chan struct{}, 1)}

	// The floor must outlive an interrupt, to delete its volumes.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	t.stop = stop
	_, err = client.CoreV1().Namespaces().Create(ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.namespace}}, metav1.CreateOptions{})
	if err = errors.Join(err, t.watch(), t.startFloor(watching)); err != nil {
		stop()
		return nil, err
	}
	factory.Start(watching.Done())
	factory.WaitForCacheSync(ctx.Done())
	return t, nil
}

func (t *track) watch() error {
	wake := func(any) {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
	handler := cache.ResourceEventHandlerFuncs{DeleteFunc: wake, UpdateFunc: func(_, object any) { wake(object) }, AddFunc: func(object any) {
		if pod, ok := object.(*v1.Pod); ok && pod.Namespace != t.namespace {
			t.helpers.Add(1)
		}
		wake(object)
	}}
	_, podErr := t.cache.Pods().Informer().AddEventHandler(handler)
	_, claimErr := t.cache.PersistentVolumeClaims().Informer().AddEventHandler(handler)
	_, volumeErr := t.cache.PersistentVolumes().Informer().AddEventHandler(handler)
	return errors.Join(podErr, claimErr, volumeErr)
}

// await returns at the first change after which done holds.
func (t *track) await(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		select {
		case <-t.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// volumes counts the PVs of the track's claims.
func (t *track) volumes() int {
	n := 0
	for _, object := range t.cache.PersistentVolumes().Informer().GetStore().List() {
		if ref := object.(*v1.PersistentVolume).Spec.ClaimRef; ref != nil && ref.Namespace == t.namespace {
			n++
		}
	}
	return n
}

func (t *track) close(ctx context.Context) error {
	defer t.stop()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := errors.Join(
		t.client.CoreV1().Namespaces().Delete(ctx, t.namespace, metav1.DeleteOptions{}),
		t.client.StorageV1().StorageClasses().Delete(ctx, t.namespace, metav1.DeleteOptions{}),
		t.await(ctx, func() bool { return t.volumes() == 0 }),
	)
	if err != nil {
		return fmt.Errorf("remove namespace %s, its PVs and the class of that name: %w", t.namespace, err)
	}
	return nil
}
