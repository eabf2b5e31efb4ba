package undelete

import (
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

func TestFindTakesOnlyAVolumeThatIsSafeAndCertain(t *testing.T) {
	keep := kept.KeepUntilPurged
	elsewhere := func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.Namespace = "bank" }
	reserved := func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.UID = "" }
	for name, test := range map[string]struct {
		typed, want string
		volumes     []runtime.Object
	}{
		"kept":                      {"pvc/data", "PV a.", []runtime.Object{released("a", keep), released("b", bound)}},
		"not yet seen to be kept":   {"data", "PV a.", []runtime.Object{released("a", withPeriod)}},
		"expired":                   {"data", "on its way out", []runtime.Object{released("a", withPeriod, keep, kept.Expire)}},
		"never kept":                {"data", "on its way out", []runtime.Object{released("a")}},
		"of another namespace":      {"data", "no volume of a deleted claim", []runtime.Object{released("a", keep, elsewhere)}},
		"one of two":                {"data", "has had 2 volumes", []runtime.Object{released("a", keep), released("b", keep)}},
		"one of two, by its name":   {"b", "PV b.", []runtime.Object{released("a", keep), released("b", keep)}},
		"one of two, by its path":   {"/mnt/b/", "PV b.", []runtime.Object{released("a", keep), released("b", keep)}},
		"chosen by an earlier call": {"data", "PV b.", []runtime.Object{released("a", keep), released("b", keep, reserved)}},
	} {
		var got string
		if pv, err := Find(t.Context(), fake.NewSimpleClientset(test.volumes...), "shop", test.typed); err != nil {
			got = err.Error()
		} else {
			got = "PV " + pv.Name + "."
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// A StatefulSet makes its claim again the moment that it goes, so both PVs must be ready by then.
func TestGiveSecuresBothVolumesBeforeTheClaimGoes(t *testing.T) {
	// The second was undeleted a moment ago, so the controller is about to set it back to Delete.
	justUndeleted := func(pv *v1.PersistentVolume) { kept.KeepUntilPurged(pv); pv.Annotations[names.KeptFor] = "earlier" }
	for _, newer := range []*v1.PersistentVolume{released("newer", bound), released("newer", bound, justUndeleted)} {
		synctest.Test(t, func(t *testing.T) {
			present := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: newer.Spec.ClaimRef.UID}}
			present.Spec.VolumeName = newer.Name
			old := released("old", withPeriod)
			client := fake.NewSimpleClientset(old, newer, present)
			client.PrependReactor("delete", "persistentvolumeclaims", func(action clienttesting.Action) (bool, runtime.Object, error) {
				expectSecured(t, client.Tracker())
				// The fake binds nothing, so the next claim says Bound from the start.
				next := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "next"}}
				next.Status.Phase = v1.ClaimBound
				return true, nil, client.Tracker().Update(action.GetResource(), next, "shop")
			})
			h, err := Plan(t.Context(), client, old)
			if err == nil {
				err = Give(t.Context(), client, h)
			}
			claim, _ := client.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "data", metav1.GetOptions{})
			if err != nil || claim.UID != "next" || claim.Spec.VolumeName != "old" {
				t.Errorf("got %v and the claim %v", err, claim)
			}
		})
	}
}

func expectSecured(t *testing.T, tracker clienttesting.ObjectTracker) {
	t.Helper()
	get := func(name string) *v1.PersistentVolume {
		object, _ := tracker.Get(v1.SchemeGroupVersion.WithResource("persistentvolumes"), "", name)
		return object.(*v1.PersistentVolume)
	}
	if old := get("old"); !kept.Is(old) || old.Spec.ClaimRef.UID != "" || old.Spec.ClaimRef.Name != "data" {
		t.Errorf("the old PV is not reserved: %v", old)
	}
	if newer := get("newer"); !kept.Is(newer) || !kept.HasBegun(newer) {
		t.Errorf("the newer PV is not kept: %v", newer)
	}
}

func TestGiveChangesNothingIfTheVolumeHasExpiredSinceItWasShown(t *testing.T) {
	shown := released("old", withPeriod, kept.KeepUntilPurged)
	client := fake.NewSimpleClientset(released("old", withPeriod, kept.KeepUntilPurged, kept.Expire))
	err := Give(t.Context(), client, Handover{Volume: shown, Claim: kept.Claim(shown)})
	if err == nil || slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() != "get" }) {
		t.Errorf("got %v after %v", err, client.Actions())
	}
}
