//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

var errUnreachable = errors.New("connection refused")

// apiServer adds to client-go's fake what the controller relies on: UIDs,
// conflicts and finalizers.
type apiServer struct {
	clienttesting.ObjectTracker
	mu      sync.Mutex
	version int
	// onCreate sees each new object, with the server locked.
	onCreate func(runtime.Object)
	// failsDeletes stages a server that goes away between a list and the deletes that follow.
	failsDeletes atomic.Bool
	// endedForGood are the pods that were evicted, and that nothing makes again.
	endedForGood []string
}

func newAPIServer(onCreate func(runtime.Object)) *apiServer {
	return &apiServer{ObjectTracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()), onCreate: onCreate}
}

func (s *apiServer) stamp(object metav1.Object) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
}

func (s *apiServer) Create(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.CreateOptions) error {
	meta := object.(metav1.Object)
	s.stamp(meta)
	meta.SetUID(types.UID(fmt.Sprintf("uid-%d", s.version)))
	if resource.Resource == "events" {
		// An event is named after the time, which in here stands still.
		meta.SetName(meta.GetName() + "." + meta.GetResourceVersion())
	}
	meta.SetCreationTimestamp(metav1.Now())
	if err := s.ObjectTracker.Create(resource, object, namespace); err != nil {
		return err
	}
	s.onCreate(object)
	return nil
}

func (s *apiServer) Update(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.UpdateOptions) error {
	meta := object.(metav1.Object)
	stored, err := s.Get(resource, namespace, meta.GetName())
	if err != nil {
		return err
	}
	if meta.GetResourceVersion() != stored.(metav1.Object).GetResourceVersion() {
		return apierrors.NewConflict(resource.GroupResource(), meta.GetName(), errors.New("the object has been modified"))
	}
	s.stamp(meta)
	if err := s.ObjectTracker.Update(resource, object, namespace); err != nil {
		return err
	}
	if meta.GetDeletionTimestamp() != nil && len(meta.GetFinalizers()) == 0 {
		return s.ObjectTracker.Delete(resource, namespace, meta.GetName())
	}
	return nil
}

func (s *apiServer) Patch(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	return s.Update(resource, object, namespace)
}

func (s *apiServer) Delete(resource schema.GroupVersionResource, namespace, name string, options ...metav1.DeleteOptions) error {
	object, err := s.Get(resource, namespace, name)
	if err != nil {
		return err
	}
	meta := object.(metav1.Object)
	for _, o := range options {
		if p := o.Preconditions; p != nil && (p.UID != nil && *p.UID != meta.GetUID() || p.ResourceVersion != nil && *p.ResourceVersion != meta.GetResourceVersion()) {
			return apierrors.NewConflict(resource.GroupResource(), name, errors.New("a precondition failed"))
		}
	}
	if len(meta.GetFinalizers()) == 0 {
		return s.ObjectTracker.Delete(resource, namespace, name)
	}
	if meta.GetDeletionTimestamp() != nil {
		return nil
	}
	meta.SetDeletionTimestamp(new(metav1.Now()))
	return s.Update(resource, object, namespace)
}

// connection is one process's line to the API server.
type connection struct {
	*fake.Clientset
	// writesLeft counts down to the moment that the process dies. Zero is never.
	writesLeft atomic.Int64
	dead       atomic.Bool
	// away fails every request for now.
	away atomic.Bool
	// refusesVolumes is an admission policy that lets no PV be created.
	refusesVolumes atomic.Bool
	// refusesCgroups is one that lets no pod mount the node's cgroups.
	refusesCgroups atomic.Bool
	// lag delays the watches of claims and PVs, so that the caches are behind.
	lag      atomic.Int64
	requests atomic.Int64
}

func (c *connection) isDenied(action clienttesting.Action) bool {
	if c.refusesCgroups.Load() && action.Matches("create", "pods") {
		pod, isPod := action.(clienttesting.CreateAction).GetObject().(*v1.Pod)
		return isPod && slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
			return volume.HostPath != nil && volume.HostPath.Path == task.CgroupMount().Host
		})
	}
	return c.refusesVolumes.Load() && action.Matches("create", "persistentvolumes")
}

func (s *apiServer) connect() *connection {
	c := &connection{Clientset: &fake.Clientset{}}
	react := clienttesting.ObjectReaction(s)
	c.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if c.dead.Load() || c.away.Load() || s.failsDeletes.Load() && action.GetVerb() == "delete" {
			return true, nil, errUnreachable
		}
		c.requests.Add(1)
		if c.isDenied(action) {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("denied by a policy"))
		}
		if action.GetVerb() != "get" && action.GetVerb() != "list" && c.writesLeft.Add(-1) == 0 {
			c.dead.Store(true)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if action.GetSubresource() == "eviction" {
			return true, nil, s.evict(action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction))
		}
		return react(action)
	})
	c.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		source, err := s.Watch(action.GetResource(), action.GetNamespace(), action.(clienttesting.WatchActionImpl).ListOptions)
		if err != nil {
			return true, nil, err
		}
		return true, c.relay(source, action.GetResource().Resource != "pods"), nil
	})
	return c
}

// relay sends copies: the fake starts a watch with the very objects that it stores, and informers trim what they get.
func (c *connection) relay(source watch.Interface, lags bool) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer source.Stop()
		for {
			select {
			case event := <-source.ResultChan():
				if lags {
					time.Sleep(time.Duration(c.lag.Load()))
				}
				select {
				case events <- *event.DeepCopy():
				case <-proxy.StopChan():
				}
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}
