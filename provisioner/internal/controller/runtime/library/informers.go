package library

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// deferredInformer holds the library's event handlers back until Connect.
// Otherwise the queues of a standby would grow with every claim and PV that it ever saw.
type deferredInformer struct {
	cache.SharedIndexInformer
	controller *Controller
}

// AddEventHandlerWithResyncPeriod is how the library subscribes. It ignores both results.
func (i deferredInformer) AddEventHandlerWithResyncPeriod(
	handler cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	i.controller.subscriptions = append(i.controller.subscriptions, func() error {
		_, err := i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
		return err
	})
	return nil, nil
}

// volumeInformer gives the library a guarded view of the shared PV cache.
type volumeInformer struct {
	cache.SharedInformer
	handlers *Handlers
}

func (i volumeInformer) GetStore() cache.Store {
	return volumeStore{i.SharedInformer.GetStore(), i.handlers}
}

type volumeStore struct {
	cache.Store
	handlers *Handlers
}

// Add keeps a PV that is cached already. The library adds each PV that it has just
// saved, which would hide a later state, such as Released, that the watch has brought.
func (s volumeStore) Add(object any) error {
	if _, exists, err := s.Get(object); exists || err != nil {
		return err
	}
	return s.Store.Add(object)
}

// GetByKey is the only way in which the library reads a PV, so a takeover hides PVs here.
// There is no hook before the library adds its finalizer to a PV.
func (s volumeStore) GetByKey(key string) (any, bool, error) {
	object, exists, err := s.Store.GetByKey(key)
	if old := s.handlers.Takeover; exists && old != nil && old.Hides(object.(*v1.PersistentVolume)) {
		return nil, false, nil
	}
	return object, exists, err
}
