package kept

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// claimMetadata is what a claim has that its PV does not tell. Earlier releases stored only the first two fields.
type claimMetadata struct {
	Labels      map[string]string       `json:"labels,omitempty"`
	Annotations map[string]string       `json:"annotations,omitempty"`
	Owners      []metav1.OwnerReference `json:"owners,omitempty"`
	// Managers say who wrote which field. Helm 4 and server-side apply refuse to change a field of another manager.
	Managers []metav1.ManagedFieldsEntry `json:"managers,omitempty"`

	// A manifest that has one of these no longer applies to a claim that lacks it, since they cannot be changed.
	DataSource    *v1.TypedLocalObjectReference `json:"dataSource,omitempty"`
	DataSourceRef *v1.TypedObjectReference      `json:"dataSourceRef,omitempty"`
	Selector      *metav1.LabelSelector         `json:"selector,omitempty"`
	Request       *resource.Quantity            `json:"request,omitempty"`
	Limits        v1.ResourceList               `json:"limits,omitempty"`
}

// maxMetadata is far above any real claim's. It keeps a claim's owner from filling the PV's annotations.
const maxMetadata = 32 << 10

func metadataOf(claim *v1.PersistentVolumeClaim) claimMetadata {
	m := claimMetadata{
		Labels: claim.Labels, Annotations: maps.Clone(claim.Annotations), Owners: claim.OwnerReferences,
		DataSource: claim.Spec.DataSource, DataSourceRef: claim.Spec.DataSourceRef, Selector: claim.Spec.Selector,
		Request: claim.Spec.Resources.Requests.Storage(), Limits: claim.Spec.Resources.Limits,
	}
	maps.DeleteFunc(m.Annotations, func(key, _ string) bool { return isOfBinding(key) })
	for _, entry := range claim.ManagedFields {
		if entry.Subresource == "" {
			entry.Time = nil
			m.Managers = append(m.Managers, entry)
		}
	}
	return m
}

// isOfBinding holds for the annotations that Kubernetes and anynode write as they bind, fill and grow one claim.
func isOfBinding(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	if domain == "volume.beta.kubernetes.io" {
		return key != v1.BetaStorageClassAnnotation
	}
	return slices.Contains([]string{"pv.kubernetes.io", "volume.kubernetes.io", "anynode.io"}, domain)
}

// remembered is empty if the PV has nothing that can be read. The data is worth having without it.
func remembered(pv *v1.PersistentVolume) (m claimMetadata) {
	_ = json.Unmarshal([]byte(pv.Annotations[names.ClaimMetadata]), &m)
	return m
}

// encode leaves out the largest annotations if need be, and returns "" if that is not enough.
func (m claimMetadata) encode() string {
	keys := slices.SortedFunc(maps.Keys(m.Annotations), func(a, b string) int {
		return cmp.Or(len(m.Annotations[b])-len(m.Annotations[a]), cmp.Compare(a, b))
	})
	// Halving bounds the work for a claim with very many.
	for drop := 0; ; drop = min(max(2*drop, 1), len(keys)) {
		for _, key := range keys[:drop] {
			delete(m.Annotations, key)
		}
		if encoded, err := json.Marshal(m); err == nil && len(encoded) <= maxMetadata {
			return string(encoded)
		}
		if drop == len(keys) {
			return ""
		}
	}
}

// RememberClaim records on the PV what Claim needs to make the claim again.
// A claim from the controller's cache has no field managers, and then those that the PV has recorded stay.
func RememberClaim(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
	m := metadataOf(claim)
	if len(m.Managers) == 0 {
		m.Managers = remembered(pv).Managers
	}
	if encoded := m.encode(); encoded != "" {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.ClaimMetadata, encoded)
	} else {
		ForgetClaim(pv)
	}
}

// Remembers says whether the PV has recorded all that the cached claim shows, and some field managers.
func Remembers(pv *v1.PersistentVolume, cached *v1.PersistentVolumeClaim) bool {
	updated := pv.DeepCopy()
	RememberClaim(updated, cached)
	return len(remembered(pv).Managers) > 0 && equality.Semantic.DeepEqual(pv.Annotations, updated.Annotations)
}

// ForgetClaim undoes RememberClaim.
func ForgetClaim(pv *v1.PersistentVolume) { delete(pv.Annotations, names.ClaimMetadata) }

// Claim returns the claim that a PV with a claimRef had, ready to be created and bound to it.
// Whoever creates it must first drop the owners that are gone, or the garbage collector deletes it again.
func Claim(pv *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	m := remembered(pv)
	request := *pv.Spec.Capacity.Storage()
	if m.Request != nil && m.Request.Sign() > 0 && m.Request.Cmp(request) <= 0 {
		request = *m.Request
	}
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name,
			Labels: m.Labels, Annotations: m.Annotations, OwnerReferences: m.Owners, ManagedFields: m.Managers,
		},
		Spec: v1.PersistentVolumeClaimSpec{
			VolumeName:       pv.Name,
			StorageClassName: &pv.Spec.StorageClassName,
			AccessModes:      pv.Spec.AccessModes,
			VolumeMode:       pv.Spec.VolumeMode,
			Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: request}, Limits: m.Limits},
			DataSource:       m.DataSource,
			DataSourceRef:    m.DataSourceRef,
			Selector:         m.Selector,
		},
	}
	if node := pv.Annotations[names.Node]; node != "" {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnSelectedNode, node)
	}
	return claim
}
