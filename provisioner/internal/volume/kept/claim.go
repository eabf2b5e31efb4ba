package kept

import (
	"encoding/json"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// claimMetadata is what a claim has that its PV does not tell.
type claimMetadata struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are only Helm's, without which it refuses the claim when its release is installed again.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// maxMetadata is far above any real claim's. It keeps a claim's owner from filling the PV's annotations.
const maxMetadata = 16 << 10

// RememberClaim records on the PV what Claim needs to make the claim again.
func RememberClaim(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
	metadata := claimMetadata{Labels: claim.Labels, Annotations: maps.Clone(claim.Annotations)}
	maps.DeleteFunc(metadata.Annotations, isNotHelms)
	encoded, _ := json.Marshal(metadata) // Maps of strings cannot fail.
	if len(metadata.Labels)+len(metadata.Annotations) == 0 || len(encoded) > maxMetadata {
		delete(pv.Annotations, names.ClaimMetadata)
		return
	}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.ClaimMetadata, string(encoded))
}

func isNotHelms(key, _ string) bool { return !strings.HasPrefix(key, "meta.helm.sh/") }

// Claim returns the claim that a PV with a claimRef had, ready to be created and bound to it.
// It has no owner, which is likely gone and would take it along, and no data source.
func Claim(pv *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	var metadata claimMetadata
	_ = json.Unmarshal([]byte(pv.Annotations[names.ClaimMetadata]), &metadata) // The data is worth having without the labels.
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name, Labels: metadata.Labels, Annotations: metadata.Annotations,
		},
		Spec: v1.PersistentVolumeClaimSpec{
			VolumeName:       pv.Name,
			StorageClassName: &pv.Spec.StorageClassName,
			AccessModes:      pv.Spec.AccessModes,
			VolumeMode:       pv.Spec.VolumeMode,
			Resources:        v1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		},
	}
}
