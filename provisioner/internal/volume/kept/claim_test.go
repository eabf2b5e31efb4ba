package kept

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func boundPair() (*v1.PersistentVolume, *v1.PersistentVolumeClaim) {
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: v1.PersistentVolumeSpec{
		ClaimRef: &v1.ObjectReference{Namespace: "shop", Name: "data", UID: "1"}, StorageClassName: "fast",
		Capacity: v1.ResourceList{v1.ResourceStorage: resource.MustParse("2Gi")},
	}}
	return pv, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "data", Labels: map[string]string{"app": "db"}, Annotations: map[string]string{"cnpg.io/pvcStatus": "ready"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Cluster", Name: "db", UID: "2"}},
			ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "helm", Operation: metav1.ManagedFieldsOperationApply}},
		},
		Spec: v1.PersistentVolumeClaimSpec{
			VolumeName: "pv", StorageClassName: new("fast"), DataSourceRef: &v1.TypedObjectReference{Kind: "VolumeSnapshot", Name: "seed"},
			Resources: v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}

func TestClaimComesBackAsItWasWithoutTheMarksOfItsBinding(t *testing.T) {
	pv, want := boundPair()
	claim := want.DeepCopy()
	claim.Annotations["pv.kubernetes.io/bind-completed"], claim.Annotations[names.Swapped] = "yes", "once"
	claim.ManagedFields = append(claim.ManagedFields, metav1.ManagedFieldsEntry{Manager: "kube-controller-manager", Subresource: "status"})
	RememberClaim(pv, claim)
	// The controller's cache has no managers.
	claim.ManagedFields = nil
	RememberClaim(pv, claim)
	if got := Claim(pv); !equality.Semantic.DeepEqual(got, want) || !Remembers(pv, claim) {
		t.Errorf("got %v, want %v", got, want)
	}
	if claim.Labels["tier"] = "gold"; Remembers(pv, claim) {
		t.Error("a new label is not noticed")
	}
}

func TestHugeAnnotationIsLeftOutAndTheRestIsKept(t *testing.T) {
	pv, claim := boundPair()
	claim.Annotations["huge"] = strings.Repeat("x", 200<<10)
	RememberClaim(pv, claim)
	if got := Claim(pv).Annotations; len(got) != 1 || got["cnpg.io/pvcStatus"] != "ready" {
		t.Errorf("got %d annotations", len(got))
	}
}

func TestClaimThatAnEarlierReleaseRecordedComesBack(t *testing.T) {
	pv, _ := boundPair()
	pv.Annotations = map[string]string{names.ClaimMetadata: `{"labels":{"app":"db"},"annotations":{"meta.helm.sh/release-name":"shop"}}`}
	got := Claim(pv)
	if got.Labels["app"] != "db" || got.Annotations["meta.helm.sh/release-name"] != "shop" || got.Spec.Resources.Requests.Storage().String() != "2Gi" {
		t.Errorf("got %v", got)
	}
}

func TestRetainByChoiceOutlastsBeingOfferedToPurge(t *testing.T) {
	for _, policy := range []v1.PersistentVolumeReclaimPolicy{v1.PersistentVolumeReclaimRetain, v1.PersistentVolumeReclaimDelete} {
		pv, _ := boundPair()
		pv.Spec.PersistentVolumeReclaimPolicy, pv.Status.Phase = policy, v1.VolumeReleased
		OfferToPurge(pv)
		heir, _ := boundPair()
		heir.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
		Inherit(heir, pv)
		waits := Waits(pv)
		Revive(pv)
		if !waits || pv.Spec.PersistentVolumeReclaimPolicy != policy || heir.Spec.PersistentVolumeReclaimPolicy != policy {
			t.Errorf("%s: purge takes it: %v; it ends as %v, and its heir as %v", policy, waits, pv, heir)
		}
	}
}
