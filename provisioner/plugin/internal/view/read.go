package view

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

type reader func(context.Context) error

// Read reads a namespace, or all for "", and what lies outside namespaces.
// A part that the user may not list is no error: it is named in Unseen.
func Read(ctx context.Context, client kubernetes.Interface, namespace, installNamespace string) (*View, error) {
	s := &View{Taken: time.Now(), Namespace: namespace}
	core, apps, batch := client.CoreV1(), client.AppsV1(), client.BatchV1()
	err := s.read(ctx, map[Part]reader{
		Install: func(ctx context.Context) (err error) {
			s.Install, err = install.Find(ctx, client, installNamespace)
			return err
		},
		Nodes:          list(&s.Nodes, core.Nodes().List, ""),
		Classes:        list(&s.Classes, client.StorageV1().StorageClasses().List, ""),
		Volumes:        list(&s.Volumes, core.PersistentVolumes().List, ""),
		Claims:         list(&s.Claims, core.PersistentVolumeClaims(namespace).List, ""),
		Pods:           list(&s.Pods, core.Pods(namespace).List, ""),
		Events:         list(&s.Events, core.Events(namespace).List, ""),
		"deployments":  list(&s.Deployments, apps.Deployments(namespace).List, ""),
		"replicasets":  list(&s.ReplicaSets, apps.ReplicaSets(namespace).List, ""),
		"statefulsets": list(&s.StatefulSets, apps.StatefulSets(namespace).List, ""),
		"daemonsets":   list(&s.DaemonSets, apps.DaemonSets(namespace).List, ""),
		"jobs":         list(&s.Jobs, batch.Jobs(namespace).List, ""),
		"cronjobs":     list(&s.CronJobs, batch.CronJobs(namespace).List, ""),
	}, s.beyondNamespace(client))
	if err != nil {
		return nil, err
	}
	if namespace == metav1.NamespaceAll {
		s.PendingPods = s.Pods
	}
	err = s.read(ctx, s.onDemand(client))
	slices.Sort(s.Unseen)
	return s, err
}

// onDemand reads what only some of the objects that were found call for.
func (s *View) onDemand(client kubernetes.Interface) map[Part]reader {
	readers := map[Part]reader{}
	if slices.ContainsFunc(s.StatefulSets, belongsToTenant) {
		readers["tenants"] = s.tenants(client)
	}
	if slices.ContainsFunc(s.Pods, lacksStorage) {
		readers[Capacities] = list(&s.Capacities, client.StorageV1().CSIStorageCapacities(metav1.NamespaceAll).List, "")
	}
	if controller := s.Install.Deployment; controller != nil && controller.Status.ReadyReplicas == 0 {
		readers["events of anynode's controller"] = list(&s.LeaseEvents, client.CoreV1().Events(controller.Namespace).List, "reason="+names.ReasonLeaseDenied)
	}
	return readers
}

func lacksStorage(pod v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return strings.Contains(c.Message, LacksStorage) })
}

// beyondNamespace reads what a list of all namespaces would have held.
func (s *View) beyondNamespace(client kubernetes.Interface) map[Part]reader {
	if s.Namespace == metav1.NamespaceAll {
		return nil
	}
	core := client.CoreV1()
	return map[Part]reader{
		"pods of other namespaces":    list(&s.PendingPods, core.Pods(metav1.NamespaceAll).List, "status.phase=Pending"),
		"events of persistentvolumes": list(&s.VolumeEvents, core.Events(metav1.NamespaceDefault).List, "involvedObject.kind=PersistentVolume"),
		NodeEvents:                    list(&s.NodeEvents, core.Events(metav1.NamespaceDefault).List, "involvedObject.kind=Node,source="+names.Provisioner),
	}
}

func (s *View) read(ctx context.Context, sets ...map[Part]reader) error {
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	for _, readers := range sets {
		for part, read := range readers {
			group.Go(func() error {
				err := read(ctx)
				if apierrors.IsForbidden(err) {
					mu.Lock()
					defer mu.Unlock()
					s.Unseen = append(s.Unseen, part)
				} else if err != nil {
					return fmt.Errorf("read %s: %w", part, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func list[T any, L runtime.Object](into *[]T, call func(context.Context, metav1.ListOptions) (L, error), fieldSelector string) reader {
	return func(ctx context.Context) error {
		answer, err := call(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
		if err != nil {
			return err
		}
		items, err := meta.GetItemsPtr(answer)
		if err == nil {
			*into = *items.(*[]T)
		}
		return err
	}
}

func belongsToTenant(set appsv1.StatefulSet) bool {
	owner := metav1.GetControllerOfNoCopy(&set)
	return owner != nil && owner.APIVersion == TenantVersion
}

func (s *View) tenants(client kubernetes.Interface) reader {
	return func(ctx context.Context) error {
		body, err := client.Discovery().RESTClient().Get().AbsPath("/apis", TenantVersion).Namespace(s.Namespace).Resource("tenants").
			SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		return json.Unmarshal(body, &struct{ Items *[]Tenant }{&s.Tenants})
	}
}
