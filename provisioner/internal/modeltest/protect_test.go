//go:build linux

package modeltest

import (
	"maps"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func (w *world) protectNodes(moreFlags ...string) {
	w.extraFlags = append(append(w.extraFlags, "--protect-nodes"), moreFlags...)
	w.restartController()
}

func (w *world) isProtected(node string) bool {
	annotations := w.node(node).Annotations
	return annotations["karpenter.sh/do-not-disrupt"] == "true" && annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true"
}

// keepsProtected fails the test in any second in which the node is not protected, until stop is called.
func (w *world) keepsProtected(node string) (stop func()) {
	w.t.Helper()
	w.await(5*time.Second, func() error { return complain(!w.isProtected(node), "%s is not protected", node) })
	stopped := false
	w.everyTick = append(w.everyTick, func() {
		if !stopped && !w.isProtected(node) {
			w.t.Errorf("%s has lost its protection", node)
		}
	})
	return func() { stopped = true }
}

func (w *world) awaitAnnotations(node string, want map[string]string) {
	w.t.Helper()
	w.await(time.Minute, func() error {
		return complain(!maps.Equal(w.node(node).Annotations, want), "%s has the annotations %v", node, w.node(node).Annotations)
	})
}

func TestNodeIsProtectedUntilItsKeptVolumeHasExpired(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.protectNodes()
		others := map[string]string{"example.com/rack": "7"}
		w.editNode("n1", func(node *v1.Node) { node.Annotations = others })
		pv := w.provisionKept("data")
		stop := w.keepsProtected("n1")
		w.deleteClaim("data")
		w.pass(9 * time.Minute)
		stop()
		w.awaitGone(pv, 2*time.Minute)
		w.awaitAnnotations("n1", others)
		w.awaitAnnotations("n2", nil)
	})
}

func TestAnnotationsThatAnAdminSetAreLeftAlone(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.protectNodes()
		for node, value := range map[string]string{"n1": "true", "n2": "false"} {
			theirs := map[string]string{"karpenter.sh/do-not-disrupt": value}
			w.editNode(node, func(node *v1.Node) { node.Annotations = theirs })
			w.provision("data-"+node, plainClass, on(node))
			const ours = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
			w.awaitAnnotations(node, map[string]string{"karpenter.sh/do-not-disrupt": value, ours: "true", names.Protected: ours})
			w.deleteClaim("data-" + node)
			w.awaitAnnotations(node, theirs)
		}
	})
}

func TestNodeIsNotTouchedForAnEphemeralVolumeOrWithoutTheFlag(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		versions := func() [2]string { return [2]string{w.node("n1").ResourceVersion, w.node("n2").ResourceVersion} }
		before := versions()
		data := w.provision("data", plainClass, on("n2"))
		w.pass(5 * time.Second)
		w.deleteClaim("data")
		w.awaitGone(data, time.Minute)

		w.protectNodes()
		scratch := w.provision("job-scratch", plainClass, on("n1"), func(claim *v1.PersistentVolumeClaim) {
			claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "job", Controller: new(true)}}
		})
		w.pass(5 * time.Second)
		w.deleteClaim("job-scratch")
		w.awaitGone(scratch, time.Minute)
		if versions() != before {
			t.Error("a node was written")
		}
	})
}

func TestBothNodesOfAMoveAreProtectedWhileTheyHaveACopy(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.protectNodes("--move-grace-period=2m")
		a := w.startApp("db", poolClass, "n1", 1)
		stopSource := w.keepsProtected("n1")
		w.copiesPaused = true
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Copying, "")
		w.keepsProtected("n2")
		w.copiesPaused = false
		w.awaitPhase(move.Moved, "")
		w.restartController()
		w.pass(time.Minute)
		stopSource()
		w.awaitMovesEnded()
		w.awaitAnnotations("n1", nil)
	})
}

func TestNodeIsProtectedForASnapshotWhoseClaimIsGone(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.protectNodes()
		source := w.addSource()
		w.addSnapshot("nightly", "source", "")
		w.awaitSnapshot("nightly")
		stop := w.keepsProtected("n1")
		w.deleteClaim("source")
		w.awaitGone(source, time.Minute)
		w.pass(time.Minute)
		stop()
		w.deleteSnapshot("nightly")
		w.awaitAnnotations("n1", nil)
	})
}
