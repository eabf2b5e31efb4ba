package explain

import (
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

func TestHandWrittenPVs(t *testing.T) {
	check(t, []situation{
		{"two claims are not sent to one PV", func(s stage) {
			s.pv("x", "manual", "a").Spec.Capacity = size("1G")
			s.pv("y", "manual", "a").Spec.Capacity = size("1G")
			s.claim("c", "manual")
			s.claim("d", "manual")
		}, []Cause{VolumeMismatch}, []string{`"1Gi"}}}' x y`}},
		{"one PV too few", func(s stage) {
			s.pv("x", "manual", "a")
			s.claim("c", "manual")
			s.claim("d", "manual")
		}, []Cause{NoVolume, NoPodYet}, nil},
		{"another claim's data is not offered", func(s stage) {
			provisioned := s.pv("x", "manual", "a")
			provisioned.Annotations[storagehelpers.AnnDynamicallyProvisioned] = "example.com/other"
			provisioned.Status.Phase, provisioned.Spec.ClaimRef = v1.VolumeReleased, &v1.ObjectReference{Name: "other", UID: "gone"}
			s.pv("y", "manual", "a").Spec.ClaimRef = &v1.ObjectReference{Name: "reserved"}
			s.claim("c", "manual")
		}, []Cause{NoVolume}, nil},
		{"a PV of a node that is gone is not moved to its neighbour", func(s stage) {
			s.node("worker1")
			s.node("worker2")
			s.pv("x", "manual", "worker3")
			s.claim("c", "manual")
		}, []Cause{VolumeMismatch}, []string{"hostname=worker3, and there is none", "!replace"}},
		{"a PV that would take its data along is not made anew", func(s stage) {
			s.node("worker")
			s.pv("x", "manual", "Worker").Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
			s.claim("c", "manual")
		}, []Cause{VolumeMismatch}, []string{"!replace"}},
	})
}

func pick[T any](r *rand.Rand, usual, other T) T {
	if r.IntN(5) == 0 {
		return other
	}
	return usual
}

func TestMismatchesAgreeWithTheScheduler(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		s := newStage()
		s.node("a")
		claim, pv := s.claim("c", "manual"), s.pv("x", pick(r, "manual", "other"), pick(r, "a", "b"))
		claim.Spec.Selector = pick(r, nil, &metav1.LabelSelector{MatchLabels: map[string]string{"disk": "ssd"}})
		pv.Labels = pick(r, nil, map[string]string{"disk": "ssd"})
		pv.Spec.Capacity = size(pick(r, pick(r, "1Gi", "2Gi"), "1G"))
		pv.Spec.VolumeMode = pick(r, nil, new(v1.PersistentVolumeBlock))
		pv.Spec.ClaimRef = pick(r, nil, &v1.ObjectReference{Namespace: "shop", Name: "c", UID: pick(r, claim.UID, "old")})
		// For a reserved PV, Kubernetes checks the access modes outside of FindMatchingVolume.
		if pv.Spec.ClaimRef == nil {
			pv.Spec.AccessModes[0] = pick(r, v1.ReadWriteOnce, v1.ReadOnlyMany)
		}

		w := newWorld(s.Snapshot)
		match, err := storagehelpers.FindMatchingVolume(claim, []*v1.PersistentVolume{pv}, w.nodes[0], nil, true, true)
		if wrong := w.mismatches(claim, pv, w.nodes); err != nil || (len(wrong) == 0) != (match != nil) {
			t.Fatalf("mismatches are %v, and the scheduler matches=%v (%v) for\n%v\n%v", wrong, match != nil, err, claim, pv)
		}
	}
}
