package rescue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// Adoption says whom an orphan is for.
type Adoption struct {
	Directory Directory
	// The claim need not exist yet.
	Namespace, Claim string
	// Class may be empty if the claim exists, or one class has the orphan's base path.
	Class string
	// ReclaimPolicy is as it was typed, or empty for the class's.
	ReclaimPolicy string
}

// Policy returns the reclaim policy that was asked for, or "".
func (a Adoption) Policy() (v1.PersistentVolumeReclaimPolicy, error) {
	for _, policy := range []v1.PersistentVolumeReclaimPolicy{"", v1.PersistentVolumeReclaimRetain, v1.PersistentVolumeReclaimDelete} {
		if strings.EqualFold(a.ReclaimPolicy, string(policy)) {
			return policy, nil
		}
	}
	return "", fmt.Errorf("--reclaim-policy %q must be Retain or Delete", a.ReclaimPolicy)
}

// Plan returns the PV that makes the orphan a volume again, reserved for the claim.
func (a Adoption) Plan(ctx context.Context, client kubernetes.Interface, s *survey.Survey) (*v1.PersistentVolume, error) {
	d := a.Directory
	h, err := readHolders(ctx, client)
	if err != nil {
		return nil, err
	}
	if err := h.checkAdoptable(a); err != nil {
		return nil, err
	}
	claim, err := a.claim(ctx, client)
	if err != nil {
		return nil, err
	}
	c, err := a.class(s, claim)
	if err != nil {
		return nil, err
	}
	// A class that is not shared ties its volumes to a node, even on a share.
	d.location.Shared = d.location.Shared && (c.Shared || c.Object == nil)
	affinity, err := affinityOf(d, c, s.Nodes)
	if err != nil {
		return nil, fmt.Errorf("on node %s: %w", d.Node, err)
	}

	spec := volume.Spec{Claim: *claim.Spec.DeepCopy(), Affinity: affinity, HostPath: c.HostPath, ReclaimPolicy: v1.PersistentVolumeReclaimRetain}
	spec.Claim.Resources.Requests = v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(d.Bytes, resource.BinarySI)}
	if c.Object != nil {
		spec.ReclaimPolicy = ptr.Deref(c.Object.ReclaimPolicy, v1.PersistentVolumeReclaimDelete)
		// A replaced provisioner's mount options never had an effect.
		if c.Object.Provisioner == names.Provisioner {
			spec.MountOptions = c.Object.MountOptions
		}
	}
	policy, err := a.Policy()
	if err != nil {
		return nil, err
	}
	spec.ReclaimPolicy = cmp.Or(policy, spec.ReclaimPolicy)
	// Provisioned now, or the controller would take it for restored from a backup.
	pv := volume.New(volume.Volume{Location: d.location, Node: d.Node, ProvisionedAt: time.Now()}, spec)
	pv.APIVersion, pv.Kind = "v1", "PersistentVolume"
	pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] = names.Provisioner
	// The directory's name may be that of this claim, which the controller would take to mean that the record is right.
	if d.Namespace != a.Namespace || d.Claim != a.Claim {
		pv.Annotations[names.RecordedClaim] = cache.NewObjectName(d.Namespace, d.Claim).String()
	}
	pv.Spec.StorageClassName = c.Name
	pv.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: a.Namespace, Name: a.Claim}
	// A Lost claim binds again only by its UID. For any other, a UID would have
	// the PV released, and its data deleted, if the claim got another volume first.
	if claim.Spec.VolumeName == pv.Name {
		pv.Spec.ClaimRef.UID = claim.UID
	}
	return pv, nil
}

func affinityOf(d Directory, c survey.Class, nodes []*v1.Node) (*v1.VolumeNodeAffinity, error) {
	if d.location.Shared {
		return volume.SharedAffinity(ptr.Deref(c.Object, storagev1.StorageClass{}).AllowedTopologies), nil
	}
	return inventory.SoleAffinity(d.node, c.Class, nodes)
}

func (h holders) checkAdoptable(a Adoption) error {
	d := a.Directory
	if err := h.checkOrphan(d); err != nil {
		return err
	}
	switch claim, twins := h.claims[d.Volume], h.twinsOf(d); {
	case len(twins) > 0:
		return fmt.Errorf("PV %s has the same record as %s in another place, and a volume has one PV; to use this copy instead, "+
			"set that PV to Retain and delete it and its claim; to have both, run: kubectl anynode import", twins[0].Name, d.Path)
	case d.State != task.Filled && d.State != task.Empty:
		return fmt.Errorf("%s is %s, so there is no volume to adopt; purge it", d.Path, d.State)
	case h.view.Volume(d.Volume) != nil:
		return fmt.Errorf("PV %s exists, for another disk, and a volume cannot change its name; copy the data out of %s", d.Volume, d.Path)
	case claim != nil && (claim.Namespace != a.Namespace || claim.Name != a.Claim):
		return fmt.Errorf("claim %s/%s names this volume; adopt it for that claim, or delete that claim first", claim.Namespace, claim.Name)
	}
	return nil
}

// claim returns the claim or, until it exists, a stand-in that any usual claim can bind in place of.
func (a Adoption) claim(ctx context.Context, client kubernetes.Interface) (*v1.PersistentVolumeClaim, error) {
	claim, err := client.CoreV1().PersistentVolumeClaims(a.Namespace).Get(ctx, a.Claim, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		modes := []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce, v1.ReadOnlyMany, v1.ReadWriteMany}
		return &v1.PersistentVolumeClaim{Spec: v1.PersistentVolumeClaimSpec{AccessModes: modes}}, nil
	case err != nil:
		return nil, err
	case claim.DeletionTimestamp != nil:
		return nil, fmt.Errorf("claim %s/%s is being deleted, and would take the volume along; wait until it is gone", a.Namespace, a.Claim)
	case claim.Spec.VolumeName != "" && claim.Spec.VolumeName != a.Directory.Volume:
		return nil, fmt.Errorf("claim %s/%s already has PV %s; name another with --claim, or delete this one first",
			a.Namespace, a.Claim, claim.Spec.VolumeName)
	case claim.Spec.Resources.Requests.Storage().Value() > a.Directory.Bytes:
		return nil, fmt.Errorf("claim %s/%s asks for %s, and the volume has %s; create the claim with that size, and grow it later",
			a.Namespace, a.Claim, claim.Spec.Resources.Requests.Storage(), resource.NewQuantity(a.Directory.Bytes, resource.BinarySI))
	}
	return claim, nil
}

// class has no Object if there is no such StorageClass, or the orphan has none.
func (a Adoption) class(s *survey.Survey, claim *v1.PersistentVolumeClaim) (survey.Class, error) {
	name := cmp.Or(storagehelpers.GetPersistentVolumeClaimClass(claim), a.Class)
	if a.Class != "" && a.Class != name {
		return survey.Class{}, fmt.Errorf("the claim has class %s; leave out --class", name)
	}
	candidates := s.ClassesAt(a.Directory.node, a.Directory.location.Base)
	if name != "" {
		candidates = slices.DeleteFunc(slices.Clone(s.Classes), func(c survey.Class) bool { return c.Name != name })
	}
	switch len(candidates) {
	case 0:
		return survey.Class{Class: class.Default(name)}, nil
	case 1:
		return candidates[0], nil
	}
	return survey.Class{}, fmt.Errorf("classes %s and %s both use %s; choose with --class", candidates[0].Name, candidates[1].Name, a.Directory.location.Base)
}
