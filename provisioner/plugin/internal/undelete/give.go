package undelete

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

const (
	pollInterval = 200 * time.Millisecond
	// giveTimeout leaves a database time to shut down.
	giveTimeout = 10 * time.Minute
	// slowRemoval is how long a Terminating claim without pods may stay before the person is told why.
	slowRemoval = 10 * time.Second
	// creator is the field manager of a claim from its creation until it has its own managers back.
	creator = "kubectl-anynode-undelete"
)

// Giver binds kept PVs to claims that it makes again, or that have no volume yet.
type Giver struct {
	Client kubernetes.Interface
	// OwnerExists must be false if it cannot tell: the garbage collector deletes a claim whose owners are gone.
	OwnerExists func(ctx context.Context, namespace string, owner metav1.OwnerReference) bool
	// Note is told once of each reason for a long wait.
	Note func(string)

	waitingSince map[string]time.Time
	noted        sets.Set[string]
}

// Give carries out plans that are no exchange. The PV is bound last, so an interrupted command leaves none
// reserved for a later claim of that name, and finds where it was when it is run again.
func (g *Giver) Give(ctx context.Context, plans ...Undelete) error {
	g.waitingSince, g.noted = map[string]time.Time{}, sets.New[string]()
	for _, u := range plans {
		if u.PresentVolume != nil {
			if err := retain(ctx, g.Client, u.PresentVolume, u.Present); err != nil {
				return err
			}
		}
		if err := retain(ctx, g.Client, u.Volume, nil); err != nil {
			return err
		}
	}
	pending := slices.Clone(plans)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, giveTimeout, true, func(ctx context.Context) (_ bool, failures error) {
		pending = slices.DeleteFunc(pending, func(u Undelete) bool {
			done, err := g.advance(ctx, u)
			if !isOvertaken(err) {
				failures = errors.Join(failures, err)
			}
			return done
		})
		return len(pending) == 0, failures
	})
	if err != nil {
		return fmt.Errorf("%w. Nothing is lost; to go on, run: kubectl anynode undelete %s", err, pending[0].Volume.Name)
	}
	return nil
}

// isOvertaken holds for the errors that mean that somebody else changed the object first.
func isOvertaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// advance takes the next step towards a claim that is bound to the PV.
func (g *Giver) advance(ctx context.Context, u Undelete) (done bool, err error) {
	// The pods are read first. If the claim is still the Terminating one afterwards, none of them uses its successor.
	var pods []v1.Pod
	if u.IsTerminating() {
		if pods, err = podsHolding(ctx, g.Client, u.Present); err != nil {
			return false, err
		}
	}
	claim, err := claimOfName(ctx, g.Client, u.Volume)
	switch {
	case err != nil:
	case claim == nil:
		if claim, err = g.create(ctx, u.Claim); err == nil {
			err = g.bind(ctx, u, claim)
		}
	case u.IsTerminating() && claim.UID == u.Present.UID:
		g.noteFinalizers(claim, pods)
		err = exchange.StopPods(ctx, g.Client, pods, u.Pods)
	case claim.DeletionTimestamp != nil:
		err = fmt.Errorf("claim %s has been deleted meanwhile", claim.Name)
	case claim.Spec.VolumeName == "":
		// A workload has made it again, and it must not get a new volume.
		claim.Spec.VolumeName = u.Volume.Name
		_, err = g.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	case claim.Spec.VolumeName != u.Volume.Name:
		err = fmt.Errorf("claim %s has got PV %s meanwhile", claim.Name, claim.Spec.VolumeName)
	case claim.Status.Phase == v1.ClaimBound:
		return true, nil
	default:
		err = g.bind(ctx, u, claim)
	}
	return false, err
}

func (g *Giver) noteFinalizers(claim *v1.PersistentVolumeClaim, pods []v1.Pod) {
	key := string(claim.UID)
	if len(pods) > 0 || g.waitingSince[key].IsZero() {
		g.waitingSince[key] = time.Now()
	} else if time.Since(g.waitingSince[key]) > slowRemoval && !g.noted.Has(key) {
		g.noted.Insert(key)
		g.Note(fmt.Sprintf("Claim %s is still held by %s. Its data is safe. To see why, run: kubectl anynode explain pvc/%[1]s -n %[3]s",
			claim.Name, strings.Join(claim.Finalizers, ", "), claim.Namespace))
	}
}

func (g *Giver) create(ctx context.Context, wanted *v1.PersistentVolumeClaim) (*v1.PersistentVolumeClaim, error) {
	claim := wanted.DeepCopy()
	claim.ManagedFields = nil
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return !g.OwnerExists(ctx, claim.Namespace, owner)
	})
	return g.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{FieldManager: creator})
}

// bind takes the next step for a claim that names the PV.
func (g *Giver) bind(ctx context.Context, u Undelete, claim *v1.PersistentVolumeClaim) error {
	claims := g.Client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	pv, err := g.Client.CoreV1().PersistentVolumes().Get(ctx, u.Volume.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if volume.IsBoundTo(pv, claim) {
		// By itself, Kubernetes looks at the claim again only every 15 seconds.
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, names.Swapped, time.Now().UTC().Format(time.RFC3339))
		_, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
		return err
	}
	// A create gives every field to its own manager, whatever managers it names.
	if i := slices.IndexFunc(claim.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == creator }); i >= 0 {
		claim.ManagedFields = slices.Replace(claim.ManagedFields, i, i+1, managersOf(u.Claim)...)
		if _, err := claims.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return change(ctx, g.Client, u.Volume, func(pv *v1.PersistentVolume) error {
		pv.Spec.ClaimRef = volume.ClaimRef(claim)
		return checkAvailable(pv)
	})
}

// managersOf leaves the fields of a claim whose managers were not recorded to nobody, so that anybody may apply them.
// Some entry must remain, or the next apply would find every field taken by "before-first-apply".
func managersOf(claim *v1.PersistentVolumeClaim) []metav1.ManagedFieldsEntry {
	if len(claim.ManagedFields) > 0 {
		return claim.ManagedFields
	}
	return []metav1.ManagedFieldsEntry{{
		Manager: "kubectl-anynode", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:volumeName":{}}}`),
	}}
}
