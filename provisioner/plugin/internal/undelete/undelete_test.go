package undelete

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

type edit = func(*v1.PersistentVolume)

// released is a PV of the deleted claim shop/data, with policy Delete.
func released(name string, edits ...edit) *v1.PersistentVolume {
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1.PersistentVolumeStatus{Phase: v1.VolumeReleased}}
	pv.Spec.Local, pv.Spec.PersistentVolumeReclaimPolicy = &v1.LocalVolumeSource{Path: "/mnt/" + name}, v1.PersistentVolumeReclaimDelete
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: "shop", Name: "data", UID: types.UID("claim of " + name)}
	for _, e := range edits {
		e(pv)
	}
	return pv
}

func bound(pv *v1.PersistentVolume) { pv.Status.Phase = v1.VolumeBound }

func withPeriod(pv *v1.PersistentVolume) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeepDeleted, "1d")
}

func claimOf(pvName string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: types.UID("claim of " + pvName)},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: pvName},
	}
}

func terminating(claim *v1.PersistentVolumeClaim) *v1.PersistentVolumeClaim {
	claim.DeletionTimestamp = new(metav1.Now())
	return claim
}

func TestFindTakesOnlyAVolumeThatIsSafeAndCertain(t *testing.T) {
	keep := kept.KeepUntilPurged
	elsewhere := func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.Namespace = "bank" }
	reserved := func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.UID = "" }
	held := func(pv *v1.PersistentVolume) { pv.Annotations[names.Moving] = "job" }
	madeAgain := claimOf("b")
	madeAgain.UID = "next"
	for name, test := range map[string]struct {
		typed, want string
		objects     []runtime.Object
	}{
		"kept":                         {"pvc/data", "PV a.", []runtime.Object{released("a", keep), released("b", bound), claimOf("b")}},
		"not yet seen to be kept":      {"data", "PV a.", []runtime.Object{released("a", withPeriod)}},
		"of a Terminating claim":       {"data", "PV a.", []runtime.Object{released("a", bound), terminating(claimOf("a"))}},
		"in use":                       {"a", "no volume of a deleted claim", []runtime.Object{released("a", bound), claimOf("a")}},
		"expired":                      {"data", "on its way out", []runtime.Object{released("a", withPeriod, keep, kept.Expire)}},
		"never kept":                   {"data", "on its way out", []runtime.Object{released("a")}},
		"held by a job":                {"data", "is held by", []runtime.Object{released("a", keep, held)}},
		"of another namespace":         {"data", "no volume of a deleted claim", []runtime.Object{released("a", keep, elsewhere)}},
		"one of two":                   {"data", "has had 2 volumes", []runtime.Object{released("a", keep), released("b", keep)}},
		"one of two, by its name":      {"b", "PV b.", []runtime.Object{released("a", keep), released("b", keep)}},
		"one of two, by its path":      {"/mnt/b/", "PV b.", []runtime.Object{released("a", keep), released("b", keep)}},
		"chosen by an earlier call":    {"data", "PV b.", []runtime.Object{released("a", keep), released("b", keep), madeAgain}},
		"reserved by the last release": {"data", "PV b.", []runtime.Object{released("a", keep), released("b", keep, reserved)}},
	} {
		var got string
		if pv, err := Find(t.Context(), fake.NewSimpleClientset(test.objects...), "shop", test.typed); err != nil {
			got = err.Error()
		} else {
			got = "PV " + pv.Name + "."
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func giver(client *fake.Clientset) *Giver {
	return &Giver{Client: client, OwnerExists: func(context.Context, string, metav1.OwnerReference) bool { return false }, Note: func(string) {}}
}

// A StatefulSet makes its claim again the moment that it goes, and the last pod lets it go.
func TestGiveRetainsBothVolumesBeforeATerminatingClaimLosesItsPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: v1.PodSpec{NodeName: "n1", Volumes: []v1.Volume{{
			VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}},
		}}}}
		old := released("old", withPeriod)
		client := fake.NewSimpleClientset(old, released("newer", bound), terminating(claimOf("newer")), pod)
		client.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			for _, name := range []string{"old", "newer"} {
				if pv, _ := client.Tracker().Get(v1.SchemeGroupVersion.WithResource("persistentvolumes"), "", name); !kept.Is(pv.(*v1.PersistentVolume)) {
					t.Errorf("PV %s is not kept", name)
				}
			}
			// The fake binds nothing, so the next claim says Bound from the start.
			next := claimOf("")
			next.UID, next.Status.Phase = "next", v1.ClaimBound
			return false, nil, client.Tracker().Update(v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), next, "shop")
		})
		u, err := Plan(t.Context(), client, old)
		if err == nil {
			err = giver(client).Give(t.Context(), u)
		}
		claim, _ := client.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "data", metav1.GetOptions{})
		if err != nil || claim.UID != "next" || claim.Spec.VolumeName != "old" {
			t.Errorf("got %v and the claim %v", err, claim)
		}
	})
}

func TestGiveChangesNothingIfTheVolumeHasExpiredSinceItWasShown(t *testing.T) {
	shown := released("old", withPeriod, kept.KeepUntilPurged)
	client := fake.NewSimpleClientset(released("old", withPeriod, kept.KeepUntilPurged, kept.Expire))
	err := giver(client).Give(t.Context(), Undelete{Volume: shown, Claim: kept.Claim(shown)})
	if err == nil || slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() != "get" }) {
		t.Errorf("got %v after %v", err, client.Actions())
	}
}
