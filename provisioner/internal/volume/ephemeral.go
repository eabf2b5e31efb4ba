package volume

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsEphemeral says whether the claim is that of a pod's ephemeral volume, which is named POD-VOLUME.
// A StatefulSet that deletes claims on a scale-down also makes the pod their owner, but they hold data, and are named TEMPLATE-POD.
func IsEphemeral(claim *v1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || owner.APIVersion != "v1" || owner.Kind != "Pod" {
		return false
	}
	return strings.HasPrefix(claim.Name, owner.Name+"-") && !strings.HasSuffix(claim.Name, "-"+owner.Name)
}
