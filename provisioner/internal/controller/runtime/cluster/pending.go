package cluster

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

const byClaim = "claim"

// PodsAwaiting returns the pending pods that use the claim.
func (c *Cluster) PodsAwaiting(claim *v1.PersistentVolumeClaim) []*v1.Pod {
	return state.LookUp[*v1.Pod](c.PendingPods.Informer().GetIndexer(), byClaim, cache.MetaObjectToName(claim).String())
}

func claimKeysOf(pod *v1.Pod) []string {
	var keys []string
	for _, claim := range nodefit.ClaimsOf(pod) {
		keys = append(keys, claim.String())
	}
	return keys
}

// pendingPods is a source of only the pending pods that have a claim, since a batch system can leave
// tens of thousands of others pending. The API server cannot select on volumes, so they are dropped on arrival.
// A pod's volumes never change, so no pod enters or leaves the cache because of this filter.
type pendingPods struct{ all source[*v1.PodList] }

const isPending = "status.phase=" + string(v1.PodPending)

func (p pendingPods) List(ctx context.Context, options metav1.ListOptions) (*v1.PodList, error) {
	options.FieldSelector = isPending
	list, err := p.all.List(ctx, options)
	if err != nil {
		return nil, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(pod v1.Pod) bool { return !hasClaim(&pod) })
	return list, nil
}

func (p pendingPods) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = isPending
	events, err := p.all.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return newPodWatch(events), nil
}

// newPodWatch leaves out the events of pods without a claim.
// It stands in for watch.Filter, whose goroutine blocks for ever if the watch is stopped with an event unread.
func newPodWatch(all watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	filtered := watch.NewProxyWatcher(events)
	go func() {
		<-filtered.StopChan()
		all.Stop()
	}()
	go func() {
		defer close(events)
		for event := range all.ResultChan() {
			if pod, isPod := event.Object.(*v1.Pod); isPod && event.Type != watch.Bookmark && !hasClaim(pod) {
				continue
			}
			select {
			case events <- event:
			case <-filtered.StopChan():
				return
			}
		}
	}()
	return filtered
}

func hasClaim(pod *v1.Pod) bool { return len(nodefit.ClaimsOf(pod)) > 0 }
