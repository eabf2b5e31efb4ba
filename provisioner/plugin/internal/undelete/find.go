// Package undelete gives a volume that has lost its claim to a claim of that name, or removes it early.
package undelete

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Candidates returns the local PVs without a claim that the text may mean, oldest first.
// It is the name of a PV, its path, or the name of the claim that it had in the namespace.
func Candidates(ctx context.Context, client kubernetes.Interface, namespace, typed string) ([]v1.PersistentVolume, error) {
	list, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	name := typed
	if kind, rest, found := strings.Cut(typed, "/"); found && slices.Contains([]string{"pv", "pvc", "persistentvolume", "persistentvolumeclaim"}, kind) {
		name = rest
	}
	found := slices.DeleteFunc(list.Items, func(pv v1.PersistentVolume) bool {
		ref, dir := pv.Spec.ClaimRef, volume.PathOf(&pv)
		if ref == nil || dir == "" || pv.Status.Phase == v1.VolumeBound || volume.IsMoving(&pv) {
			return true
		}
		return pv.Name != name && dir != path.Clean(typed) && (ref.Namespace != namespace || ref.Name != name)
	})
	slices.SortFunc(found, func(a, b v1.PersistentVolume) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return found, nil
}

// Only refuses to choose among several. The newest is no safe guess: it may be the empty one that followed the mistake.
func Only(found []v1.PersistentVolume, typed string) (*v1.PersistentVolume, error) {
	if len(found) == 1 {
		return &found[0], nil
	}
	var lines strings.Builder
	for _, pv := range found {
		fmt.Fprintf(&lines, "\n  %s, made %s, at %s", pv.Name, pv.CreationTimestamp.UTC().Format("2006-01-02 15:04:05 MST"), volume.PathOf(&pv))
	}
	return nil, fmt.Errorf("%s has had %d volumes; name the one that you mean in its place:%s", typed, len(found), lines.String())
}

// Find returns the one PV that undelete may give back, as Candidates reads the text.
func Find(ctx context.Context, client kubernetes.Interface, namespace, typed string) (*v1.PersistentVolume, error) {
	found, err := Candidates(ctx, client, namespace, typed)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no volume of a deleted claim %s is left in namespace %s; list what is kept with: kubectl anynode volumes -A, "+
			"and what has lost its PV with: kubectl anynode orphans", typed, namespace)
	}
	if reserved := slices.IndexFunc(found, func(pv v1.PersistentVolume) bool { return pv.Spec.ClaimRef.UID == "" }); reserved >= 0 {
		return &found[reserved], nil // An earlier undelete chose it, and was cut short.
	}
	pv, err := Only(found, typed)
	if err != nil {
		return nil, err
	}
	switch {
	case pv.DeletionTimestamp != nil:
		return nil, fmt.Errorf("PV %s is being deleted; once it is gone, look for its data with: kubectl anynode orphans", pv.Name)
	case pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimRetain && !isAboutToBeKept(pv):
		return nil, fmt.Errorf("PV %s has reclaim policy Delete, so its data may be on its way out. To save it if that has not begun, run this "+
			`and try again: kubectl patch pv %[1]s -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, pv.Name)
	}
	return pv, nil
}

// isAboutToBeKept holds from a claim's deletion until the controller, which may be down, has seen it.
func isAboutToBeKept(pv *v1.PersistentVolume) bool {
	period, err := kept.Period(pv, nil)
	return err == nil && period > 0 && !kept.HasBegun(pv)
}
