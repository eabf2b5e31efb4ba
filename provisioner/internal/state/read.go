package state

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Caches are what a view can follow.
type Caches struct {
	Nodes, Volumes, Claims, Classes cache.SharedIndexInformer
}

// View returns a view that stays as current as the caches are.
func (c Caches) View() (*View, error) {
	v := &View{}
	v.nodes.indexer, v.classes.indexer = c.Nodes.GetIndexer(), c.Classes.GetIndexer()
	v.volumes.indexer, v.claims.indexer = c.Volumes.GetIndexer(), c.Claims.GetIndexer()
	return v, errors.Join(c.Volumes.AddIndexers(volumeIndexes()), c.Claims.AddIndexers(claimIndexes()))
}

// Lists are what a view can be made from.
type Lists struct {
	Nodes   []v1.Node
	Volumes []v1.PersistentVolume
	Claims  []v1.PersistentVolumeClaim
	Classes []storagev1.StorageClass
}

// View returns a view of the listed objects themselves, in their order.
func (l Lists) View() *View {
	return &View{
		nodes: listed(l.Nodes, nil), volumes: listed(l.Volumes, volumeIndexes()),
		claims: listed(l.Claims, claimIndexes()), classes: listed(l.Classes, nil),
	}
}

func listed[T any, P interface {
	*T
	metav1.Object
}](items []T, indexes cache.Indexers) table[P] {
	t := table[P]{indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexes), position: make(map[metav1.Object]int, len(items))}
	for i := range items {
		item := P(&items[i])
		t.listed, t.position[item] = append(t.listed, item), i
		runtime.Must(t.indexer.Add(item)) // Every object has a key.
	}
	return t
}

// Read lists the claims, and then the nodes, PVs and classes. So no claim is seen Bound to a PV that is too new for the view.
func Read(ctx context.Context, client kubernetes.Interface) (*View, error) {
	claims, err := client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	lists, err := listStorage(ctx, client)
	if err != nil {
		return nil, err
	}
	lists.Claims = claims.Items
	return lists.View(), nil
}

// ReadWithoutClaims is Read for a caller who needs no claim, and so no right to list them.
func ReadWithoutClaims(ctx context.Context, client kubernetes.Interface) (*View, error) {
	lists, err := listStorage(ctx, client)
	if err != nil {
		return nil, err
	}
	return lists.View(), nil
}

func listStorage(ctx context.Context, client kubernetes.Interface) (Lists, error) {
	var nodes *v1.NodeList
	var volumes *v1.PersistentVolumeList
	var classes *storagev1.StorageClassList
	group, ctx := errgroup.WithContext(ctx)
	all := metav1.ListOptions{}
	group.Go(func() (err error) { nodes, err = client.CoreV1().Nodes().List(ctx, all); return err })
	group.Go(func() (err error) { volumes, err = client.CoreV1().PersistentVolumes().List(ctx, all); return err })
	group.Go(func() (err error) { classes, err = client.StorageV1().StorageClasses().List(ctx, all); return err })
	if err := group.Wait(); err != nil {
		return Lists{}, err
	}
	return Lists{Nodes: nodes.Items, Volumes: volumes.Items, Classes: classes.Items}, nil
}
