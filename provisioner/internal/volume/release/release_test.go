package release

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func node(name string, ready v1.ConditionStatus, taints ...v1.Taint) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Spec:       v1.NodeSpec{Taints: taints},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}}},
	}
}

// pv is on node a.
func pv() *v1.PersistentVolume {
	affinity, _ := volume.Affinity(node("a", ""), []string{v1.LabelHostname})
	return volume.New(volume.Volume{Location: task.Location{Volume: "pvc-1", Base: "/mnt", Dir: "data"}, Node: "a"}, volume.Spec{Affinity: affinity})
}

func claim() *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "2"},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: "pvc-1"},
		Status:     v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound},
	}
}

func pod(nodeName string) *v1.Pod {
	source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       v1.PodSpec{NodeName: nodeName, Volumes: []v1.Volume{{VolumeSource: source}}},
	}
}

// verdict is a cluster, and a text of the refusal that is expected there, or "" for none.
type verdict struct {
	refusal string
	objects []runtime.Object
}

func given(refusal string, objects ...runtime.Object) verdict { return verdict{refusal, objects} }

func (v verdict) check(t *testing.T, err error) {
	t.Helper()
	if (err == nil) != (v.refusal == "") || err != nil && !strings.Contains(err.Error(), v.refusal) {
		t.Fatalf("got %v, want the refusal %q", err, v.refusal)
	}
}

func TestReleaseRefusesANodeThatMayBeAlive(t *testing.T) {
	relabelled := node("a", v1.ConditionTrue)
	relabelled.Labels = nil
	outOfService := v1.Taint{Key: v1.TaintNodeOutOfService}
	for name, v := range map[string]verdict{
		"deleted":                  given("", node("b", v1.ConditionTrue)),
		"down and out of service":  given("", node("a", v1.ConditionUnknown, outOfService), pod("a")),
		"ready":                    given("is alive", node("a", v1.ConditionTrue)),
		"ready and out of service": given("is alive", node("a", v1.ConditionTrue, outOfService)),
		"silent":                   given("may be alive", node("a", v1.ConditionUnknown)),
		"without its label":        given("is alive", relabelled),
		"a pod runs elsewhere":     given("node b is alive", node("b", v1.ConditionTrue), pod("b")),
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(append(v.objects, claim(), pv())...)
			// As if the plan had been shown while the node was gone.
			shown := Release{Claim: claim(), Volume: pv(), Pods: []v1.Pod{*pod("a")}}
			v.check(t, Do(t.Context(), client, shown))
			_, err := client.CoreV1().PersistentVolumeClaims("shop").Get(t.Context(), "data", metav1.GetOptions{})
			if kept := err == nil; kept != (v.refusal != "") {
				t.Errorf("claim kept: %v", kept)
			}
		})
	}
}

func TestReleaseDoesNoMoreThanWasShown(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*v1.PersistentVolume, *v1.Pod)
		refusal string
	}{
		"the pod's successor": {func(_ *v1.PersistentVolume, p *v1.Pod) { p.UID = "next" }, ""},
		"another pod":         {func(_ *v1.PersistentVolume, p *v1.Pod) { p.Name = "other" }, "pod other has come to use"},
		"a bare namesake":     {func(_ *v1.PersistentVolume, p *v1.Pod) { p.UID, p.OwnerReferences = "next", nil }, "pod db has come to use"},
		"another PV":          {func(pv *v1.PersistentVolume, _ *v1.Pod) { pv.UID = "other" }, "has changed"},
		"another policy": {
			func(pv *v1.PersistentVolume, _ *v1.Pod) {
				pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
			}, "has changed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			livePV, livePod := pv(), pod("a")
			livePod.OwnerReferences = []metav1.OwnerReference{{UID: "set", Controller: new(true)}}
			shown := Release{Claim: claim(), Volume: livePV.DeepCopy(), Pods: []v1.Pod{*livePod.DeepCopy()}}
			test.change(livePV, livePod)
			client := fake.NewClientset(claim(), livePV, livePod)
			given(test.refusal).check(t, Do(t.Context(), client, shown))
			_, err := client.CoreV1().Pods("shop").Get(t.Context(), livePod.Name, metav1.GetOptions{})
			if kept := err == nil; kept != (test.refusal != "") {
				t.Errorf("pod kept: %v", kept)
			}
		})
	}
}

func TestAllClaimsOfAPodAreDeletedBeforeThePod(t *testing.T) {
	wal, waiting := claim(), pod("")
	wal.Name = "wal"
	waiting.OwnerReferences = []metav1.OwnerReference{{UID: "operator", Controller: new(true)}}
	source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: wal.Name}}
	waiting.Spec.Volumes = append(waiting.Spec.Volumes, v1.Volume{VolumeSource: source})
	client := fake.NewClientset(claim(), wal, pv(), waiting)
	pods := []v1.Pod{*waiting}
	given("").check(t, Do(t.Context(), client, Release{Claim: claim(), Volume: pv(), Pods: pods}, Release{Claim: wal, Volume: pv(), Pods: pods}))

	var deleted []string
	for _, action := range client.Actions() {
		if action.GetVerb() == "delete" {
			deleted = append(deleted, action.GetResource().Resource)
		}
	}
	if want := []string{"persistentvolumeclaims", "pods"}; !slices.Equal(slices.Compact(slices.Clone(deleted)), want) {
		t.Errorf("deleted %v, want the order %v", deleted, want)
	}
}
