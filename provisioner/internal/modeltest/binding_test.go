//go:build linux

package modeltest

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// addPod makes a pending pod. It tolerates no taint.
func (w *world) addPod(name string, spec v1.PodSpec, claims ...string) {
	for _, claim := range claims {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		spec.Volumes = append(spec.Volumes, v1.Volume{Name: claim, VolumeSource: source})
	}
	w.step(func() {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec, Status: v1.PodStatus{Phase: v1.PodPending}}
		_, err := w.admin.CoreV1().Pods(claimNamespace).Create(w.t.Context(), pod, metav1.CreateOptions{})
		w.must(err)
	})
}

func selecting(node string) v1.PodSpec {
	return v1.PodSpec{NodeSelector: map[string]string{v1.LabelHostname: node + ".example"}}
}

func (w *world) expectBoundOn(claim, node string, limit time.Duration) {
	w.t.Helper()
	if got := w.awaitBound(claim, limit).Annotations[names.Node]; got != node {
		w.t.Errorf("claim %s is on %s, want %s", claim, got, node)
	}
}

func TestImmediateClaimTriesEachNodeOnceUntilOneHasRoom(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addClass("eager", map[string]string{"paths": basePaths[0], "overcommit": "1"}, func(class *storagev1.StorageClass) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
		})
		w.schedulerPaused = true
		w.addClaim("data", "eager", gibibytes(15))
		w.awaitEvent("data", "none of the class's 3 nodes can take the volume. On node n1: /mnt/a/vols has 10Gi", 10*time.Second)
		if n := len(w.helpersFor("create")); n != len(nodeNames) {
			w.t.Errorf("%d helpers ran", n)
		}
		w.nodes["n2"].bays[basePaths[0]].size *= 2
		w.expectBoundOn("data", "n2", time.Minute)
	})
}

func TestPodThatNamesItsNodeIsServedWhicheverComesFirst(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.setTaints("n2", "dedicated")
		w.addClaim("early", plainClass)
		w.addPod("pinned", v1.PodSpec{NodeName: "n2", Volumes: []v1.Volume{
			{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}},
		}}, "early", "late", "immediate")
		w.addClaim("late", plainClass)
		w.addClaim("immediate", immediateClass)
		w.addClaim("pinned-scratch", plainClass)
		for _, claim := range []string{"early", "late", "immediate", "pinned-scratch"} {
			w.expectBoundOn(claim, "n2", 5*time.Second)
		}
	})
}

func TestNoNodeIsWrittenOnAClaimThatIsNotOursToPlace(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.addClass("foreign", map[string]string{}, func(class *storagev1.StorageClass) { class.Provisioner = "csi.example.test" })
		for claim, class := range map[string]string{"foreign": "foreign", "scheduled": plainClass, "nowhere": plainClass} {
			w.addClaim(claim, class)
		}
		w.addPod("a", v1.PodSpec{NodeName: "n1"}, "foreign")
		w.addPod("b", selecting("n1"), "scheduled")
		w.addPod("c", v1.PodSpec{NodeName: "missing"}, "nowhere")
		w.pass(5 * time.Second)
		for _, claim := range w.claims() {
			if node := claim.Annotations[storagehelpers.AnnSelectedNode]; node != "" || w.eventsOn(claim.Name) != "" {
				w.t.Errorf("claim %s has the node %q and the events %q", claim.Name, node, w.eventsOn(claim.Name))
			}
		}
	})
}

func TestRefusedClaimOfATiedPodStaysAndSaysWhy(t *testing.T) {
	for want, spec := range map[string]v1.PodSpec{
		"No other node will do: pod server names this node in spec.nodeName":                {NodeName: "n1"},
		"No other node will do: pod server is tied to this node by the volume of claim log": {},
	} {
		inWorld(t, 1, func(w *world) {
			w.provision("log", plainClass, on("n1"))
			w.addPod("server", spec, "data", "log")
			w.addClaim("data", poolClass, on("n1"), gibibytes(11))
			w.schedulerPaused = true
			w.awaitEvent("data", want, 5*time.Second)
			w.nodes["n1"].bays[basePaths[1]].size *= 2
			w.expectBoundOn("data", "n1", time.Minute)
		})
	}
}

func TestClaimsOfOnePodShareTheirHelperAndDoNotWaitForEver(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		claims := []string{"first", "second", "third", "forgotten"}
		for _, claim := range claims {
			w.addClaim(claim, plainClass)
		}
		w.addPod("server", selecting("n1"), claims...)
		for _, claim := range claims[:3] {
			w.editClaim(claim, on("n1"))
			time.Sleep(100 * time.Millisecond)
		}
		w.expectBoundOn("third", "n1", 2*time.Second)
		if helpers := w.helpersFor("create"); len(helpers) != 1 || len(requestOf(helpers[0]).Tasks) != 3 {
			w.t.Errorf("%d helpers ran", len(helpers))
		}
	})
}
