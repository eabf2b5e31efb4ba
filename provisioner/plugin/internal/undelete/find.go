// Package undelete gives a volume that has lost its claim to a claim of that name, or removes it early.
package undelete

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Name reads a name as kubectl prints it, such as pvc/data. A path stays as it is.
func Name(typed string) string {
	kind, name, found := strings.Cut(typed, "/")
	if found && slices.Contains([]string{"pv", "pvc", "persistentvolume", "persistentvolumeclaim"}, kind) {
		return name
	}
	return typed
}

// Meant returns the local PVs that the text may mean, oldest first.
// It is the name of a PV, its path, or the name of the claim that it has or had in the namespace.
func Meant(ctx context.Context, client kubernetes.Interface, namespace, typed string) ([]v1.PersistentVolume, error) {
	list, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	name := Name(typed)
	found := slices.DeleteFunc(list.Items, func(pv v1.PersistentVolume) bool {
		ref, dir := pv.Spec.ClaimRef, volume.PathOf(&pv)
		if ref == nil || dir == "" {
			return true
		}
		isOfClaim := ref.Namespace == namespace && ref.Name == name
		return !isOfClaim && pv.Name != name && dir != path.Clean(typed)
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

// claimOfName returns the claim that now has the name in the PV's claimRef, or nil.
func claimOfName(ctx context.Context, client kubernetes.Interface, pv *v1.PersistentVolume) (*v1.PersistentVolumeClaim, error) {
	claim, err := client.CoreV1().PersistentVolumeClaims(pv.Spec.ClaimRef.Namespace).Get(ctx, pv.Spec.ClaimRef.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return claim, nil
}

// isLosing says whether the PV is bound to this claim, which is Terminating.
func isLosing(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	return volume.IsBoundTo(pv, claim) && claim.DeletionTimestamp != nil
}

// Find returns the one PV that undelete may give back, as Meant reads the text: one whose claim is gone, or Terminating.
func Find(ctx context.Context, client kubernetes.Interface, namespace, typed string) (*v1.PersistentVolume, error) {
	meant, err := Meant(ctx, client, namespace, typed)
	if err != nil {
		return nil, err
	}
	var found []v1.PersistentVolume
	var losing string
	for _, pv := range meant {
		claim, err := claimOfName(ctx, client, &pv)
		switch {
		case err != nil:
			return nil, err
		case isLosing(&pv, claim):
			losing, found = pv.Name, append(found, pv)
		case volume.IsBoundTo(&pv, claim):
		case wasChosen(&pv, claim):
			return &pv, checkAvailable(&pv)
		default:
			found = append(found, pv)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no volume of a deleted claim %s is left in namespace %s; list what is kept with: kubectl anynode volumes -A, "+
			"and what has lost its PV with: kubectl anynode orphans", typed, namespace)
	}
	pv, err := Only(found, typed)
	if err != nil {
		return nil, err
	}
	if pv.Name == losing {
		return pv, exchange.CheckFree(pv, "")
	}
	return pv, checkAvailable(pv)
}

// wasChosen holds for a PV that an undelete, which was cut short, has begun to give to this claim or has reserved for its name.
func wasChosen(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	isNamed := claim != nil && claim.Spec.VolumeName == pv.Name
	return isNamed || pv.Spec.ClaimRef.UID == ""
}

func checkAvailable(pv *v1.PersistentVolume) error {
	if err := kept.CheckSafe(pv); err != nil {
		return err
	}
	return exchange.CheckFree(pv, "")
}
