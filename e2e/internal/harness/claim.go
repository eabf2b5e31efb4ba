package harness

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// SelectedNode is the annotation in which the scheduler names a claim's node.
const SelectedNode = "volume.kubernetes.io/selected-node"

// A ClaimEdit changes a claim before it is created.
type ClaimEdit func(*corev1.PersistentVolumeClaim)

// Claims is the client for the scenario's claims.
func (s *Scenario) Claims() typedv1.PersistentVolumeClaimInterface {
	return s.Client.CoreV1().PersistentVolumeClaims(s.Namespace)
}

// Claim creates a claim. Unedited, it asks for 1Mi, ReadWriteOnce.
func (s *Scenario) Claim(name, class string, edits ...ClaimEdit) {
	s.T.Helper()
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		},
	}
	Size("1Mi")(claim)
	for _, edit := range edits {
		edit(claim)
	}
	_, err := s.Claims().Create(s.Ctx, claim, metav1.CreateOptions{})
	s.Must(err)
}

// GetClaim reads a claim.
func (s *Scenario) GetClaim(name string) *corev1.PersistentVolumeClaim {
	s.T.Helper()
	claim, err := s.Claims().Get(s.Ctx, name, metav1.GetOptions{})
	s.Must(err)
	return claim
}

// DeleteClaim deletes a claim, and waits for nothing.
func (s *Scenario) DeleteClaim(name string) {
	s.T.Helper()
	s.Must(s.Claims().Delete(s.Ctx, name, metav1.DeleteOptions{}))
}

// On selects a claim's node as the scheduler would, which saves starting a pod.
// Nothing selects it again after the claim has been rescheduled.
func On(node string) ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, SelectedNode, node)
	}
}

// Size sets a claim's request, such as "1Gi".
func Size(quantity string) ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(quantity)}
	}
}
